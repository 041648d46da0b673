//! `vision_analyze`: finds the image, and answers with its pixels or, in text mode, with words.

use std::{io, sync::Arc, time::Duration};

use rmcp::model::ContentBlock;
use tokio::{task::spawn_blocking, time::sleep};
use tracing::warn;

use super::{
    Folders,
    arguments::{Address, Arguments},
    mistake::Mistake,
};
use crate::{
    describe::Eye,
    digest::Handle,
    import::{self, Drawn},
    note::{self, View},
    picture::{Embed, Original, Payload, Recipe, Region},
    plan::Mode,
    rewrite::Rewriter,
    store::Shelf,
};

/// The proxy stores an original in the background, and a quick model can ask for it first.
const HANDLE_PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1000)];

pub struct Analyzer {
    pub rewriter: Arc<Rewriter>,
    pub folders: Folders,
    pub mode: Mode,
    /// The budget, without a region.
    pub recipe: Recipe,
    pub keeps_originals: bool,
    /// Whether the store can hold what the proxy saw.
    pub shares_store: bool,
}

impl Analyzer {
    pub(super) async fn analyze(&self, arguments: Arguments) -> Result<Vec<ContentBlock>, Mistake> {
        let Arguments { image, question, region } = arguments;
        let is_stored = matches!(image, Address::Handle(_));
        let original = self.find(image).await?;
        let handle = original.digest.handle();
        let eye = if self.mode == Mode::Text { self.rewriter.describer.eye(None).await } else { None };
        let recipe = eye.as_ref().map_or_else(|| self.recipe.clone(), Eye::recipe);
        let recipe = Recipe { region, reencode: true, ..recipe };

        let drawn = import::draw(&self.rewriter.renderer, &original, &recipe).await?;
        if self.keeps_originals && !is_stored {
            self.rewriter.store.add(Shelf::Originals.key(handle.key()), original.payload.whole().clone()).await;
        }

        let region = region.and_then(|region| region.within(drawn.source.size));
        let mut content = vec![ContentBlock::text(View::line(handle, drawn.source.size, region))];
        if self.mode == Mode::Text {
            content.push(ContentBlock::text(self.tell(eye, &original, &recipe, &question).await?));
        } else {
            content.extend(drawn.pictures.iter().map(picture));
            content.extend(caption(handle, &drawn, region).map(ContentBlock::text));
        }
        Ok(content)
    }

    async fn find(&self, address: Address) -> Result<Original, Mistake> {
        match address {
            Address::Handle(handle) => self.recall(handle).await,
            Address::Data(url) => Ok(Original::new(Payload::new(url.into(), None))),
            Address::Web(url) => {
                Ok(import::original(&self.rewriter.fetcher.fetch(&url).await.map_err(Mistake::Unfetchable)?, None))
            }
            Address::File(path) => {
                let folders = self.folders.clone();
                let read = spawn_blocking(move || Ok(import::original(&folders.read(&path)?, Some(&path))));
                read.await.map_err(|error| Mistake::Unreadable(io::Error::from(error)))?
            }
        }
    }

    async fn recall(&self, handle: Handle) -> Result<Original, Mistake> {
        for pause in HANDLE_PAUSES {
            sleep(pause).await;
            if let Some(text) = self.rewriter.store.get(Shelf::Originals.key(handle.key())).await {
                return Ok(Original::new(Payload::new(text, None)));
            }
            if !(self.keeps_originals && self.shares_store) {
                return Err(Mistake::NoOriginals);
            }
        }
        Err(Mistake::UnknownHandle(handle))
    }

    /// The vision model's answer, or else what OCR reads.
    async fn tell(
        &self,
        eye: Option<Eye>,
        original: &Original,
        recipe: &Recipe,
        question: &str,
    ) -> Result<String, Mistake> {
        let (describer, handle) = (&self.rewriter.describer, original.digest.handle());
        let mut failure = None;
        if let Some(eye) = eye {
            match describer.answer(&eye, original, recipe, question).await {
                Ok(answer) => return Ok(note::described(handle, &answer)),
                Err(error) => warn!("{eye} could not describe {handle}: {}", failure.insert(error)),
            }
        }
        let text = describer.read_text(original, recipe.region).await.ok_or(Mistake::Undescribed(failure))?;
        Ok(note::recognized(handle, &text))
    }
}

fn picture(embed: &Embed) -> ContentBlock {
    ContentBlock::image(String::from_utf8_lossy(&embed.base64), embed.format.mime())
}

/// How the pictures differ from what was asked for, if they do.
fn caption(handle: Handle, drawn: &Drawn, region: Option<Region>) -> Option<String> {
    let sizes: Vec<_> = drawn.pictures.iter().map(|picture| picture.size).collect();
    match region {
        Some(region) => note::zoomed(handle, region.size(), &sizes),
        None => note::redrawn(handle, drawn.source, &sizes, drawn.undrawn_text.as_deref()),
    }
}
