//! The `vision_analyze` tool. It loads a file, and returns an image's pixels or, in text mode, its description.

use std::{io, sync::Arc, time::Duration};

use rmcp::model::ContentBlock;
use tokio::{task::spawn_blocking, time::sleep};
use tracing::warn;

use super::{
    AllowedFolders,
    arguments::{Arguments, ImageSource},
    error::ToolError,
};
use crate::{
    domain::{
        attachment::{Base64Image, Original, Payload, Recipe, Region},
        digest::Handle,
        document::FileKind,
        note,
        note::AnalyzeMarker,
        policy::{DocumentSettings, Mode},
    },
    pipeline::Settings,
    services::{
        Services,
        describe::VisionModel,
        originals,
        render::{import, import::Drawn},
    },
};

/// The pause before each attempt to find a handle. The proxy stores originals in the background, so a fast model can
/// ask for one before it has been written.
const LOOKUP_PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1000)];

pub struct Analyzer {
    pub services: Arc<Services>,
    pub settings: Arc<Settings>,
    pub folders: AllowedFolders,
    pub mode: Mode,
    /// The recipe for a whole image. Each call adds its own region.
    pub recipe: Recipe,
    pub documents: DocumentSettings,
    pub keeps_originals: bool,
    /// Whether the proxy can have written to this store, which is false for `store: memory`.
    pub shares_store: bool,
}

impl Analyzer {
    pub(super) async fn analyze(&self, arguments: Arguments) -> Result<Vec<ContentBlock>, ToolError> {
        let Arguments { image, question, region, .. } = arguments.clone();
        let is_stored = matches!(image, ImageSource::Handle(_));
        let names_document = matches!(image, ImageSource::Handle(handle) if handle == handle.for_document());
        let original = self.load(image).await?;
        let kind = import::kind(&original);
        let content = if let Some(content) = self.show_recording(&original, kind, &arguments).await? {
            content
        } else if names_document || matches!(kind, FileKind::Pdf | FileKind::Document) {
            self.read_document(&original, is_stored, &arguments).await?
        } else {
            self.show_image(&original, region, &question).await?
        };
        if !is_stored {
            self.keep(&original).await;
        }
        Ok(content)
    }

    /// Stores `original`, so that a later call can name it by its handle.
    pub(super) async fn keep(&self, original: &Original) {
        if self.keeps_originals {
            originals::add(&self.services.store, original).await;
        }
    }

    pub(super) async fn show_image(
        &self,
        original: &Original,
        region: Option<Region>,
        question: &str,
    ) -> Result<Vec<ContentBlock>, ToolError> {
        let handle = original.digest.handle();
        let vision_model = if self.mode == Mode::Text {
            self.services.describer.vision_model(&self.settings.describer, None).await
        } else {
            None
        };
        let recipe = vision_model.as_ref().map_or_else(|| self.recipe.clone(), VisionModel::recipe);
        let recipe = Recipe { region, reencode: true, ..recipe };

        let drawn = import::draw(&self.services.renderer, original, &recipe).await?;
        let region = region.and_then(|region| region.within(drawn.source.size));
        let mut content = vec![ContentBlock::text(AnalyzeMarker::line(handle, drawn.source.size, region))];
        if self.mode == Mode::Text {
            content.push(ContentBlock::text(self.describe(vision_model, original, &recipe, question).await?));
        } else {
            content.extend(drawn.images.iter().map(image_block));
            content.extend(resize_note(handle, &drawn, region).map(ContentBlock::text));
        }
        Ok(content)
    }

    async fn load(&self, source: ImageSource) -> Result<Original, ToolError> {
        match source {
            ImageSource::Handle(handle) => self.load_stored(handle).await,
            ImageSource::DataUrl(url) => Ok(Original::new(Payload::new(url.into(), None))),
            ImageSource::HttpUrl(url) => {
                Ok(import::original(&self.settings.fetcher.fetch(&url).await.map_err(ToolError::FetchFailed)?, None))
            }
            ImageSource::File(path) => {
                let folders = self.folders.clone();
                let read = spawn_blocking(move || Ok(import::original(&folders.read(&path)?, Some(&path))));
                read.await.map_err(|error| ToolError::Unreadable(io::Error::from(error)))?
            }
        }
    }

    async fn load_stored(&self, handle: Handle) -> Result<Original, ToolError> {
        for pause in LOOKUP_PAUSES {
            sleep(pause).await;
            if let Some(original) = originals::load(&self.services.store, handle, None).await {
                return Ok(original);
            }
            if !(self.keeps_originals && self.shares_store) {
                return Err(ToolError::NoOriginals);
            }
        }
        Err(ToolError::UnknownHandle(handle))
    }

    /// Returns the vision model's answer to `question`. If there is none, it returns the text that OCR finds.
    async fn describe(
        &self,
        vision_model: Option<VisionModel>,
        original: &Original,
        recipe: &Recipe,
        question: &str,
    ) -> Result<String, ToolError> {
        let describer = &self.services.describer;
        let handle = original.digest.handle();
        let mut failure = None;
        if let Some(vision_model) = vision_model {
            match describer.answer(&vision_model, original, recipe, question).await {
                Ok(answer) => return Ok(note::described(handle, &answer, None)),
                Err(error) => {
                    warn!("{vision_model} could not describe {handle}: {error}");
                    failure = Some(error);
                }
            }
        }
        let text = describer.read_text(original, recipe.region).await.ok_or(ToolError::NoDescription(failure))?;
        Ok(note::recognized(handle, &text))
    }
}

fn image_block(image: &Base64Image) -> ContentBlock {
    ContentBlock::image(String::from_utf8_lossy(&image.base64), image.format.mime())
}

/// Returns a note on how the images were scaled or tiled, or `None` if they were not.
fn resize_note(handle: Handle, drawn: &Drawn, region: Option<Region>) -> Option<String> {
    let sizes: Vec<_> = drawn.images.iter().map(|image| image.size).collect();
    match region {
        Some(region) => note::zoomed(handle, region.size(), &sizes),
        None => note::redrawn(handle, drawn.source, &sizes, drawn.undrawn_text.as_deref()),
    }
}
