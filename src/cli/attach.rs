//! `pixgate attach`, and the [`Attacher`] that it shares with `pixgate paste`.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail};
use url::Url;

use super::{log::Log, prepare_recording, setup};
use crate::{
    cli::clipboard,
    config::Config,
    domain::{
        attachment::{ImageInfo, Original, PasteToken},
        document::{DocumentProblem, FileKind, Unit},
        note::{OmitReason, file_reason},
    },
    media,
    services::{
        render::{Renderer, import},
        store::{Location, Namespace, Store},
        worker::Pool,
    },
};

/// Stores images, documents or recordings, and prints a token for each
///
/// Put a token into a message to any agent that runs through pixgate, and the model gets the file in a form that it
/// takes. The proxy must use the same store. A token goes on working when its file is gone.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  pixgate attach diagram.svg fees.xlsx bug.mp4\n  dot -Tpng graph.dot | pixgate attach -"
)]
pub struct Args {
    /// The files, as paths or file:// URLs; - is standard input, as is no file at all in a pipe
    files: Vec<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Also put the tokens on the clipboard
    #[arg(short, long)]
    copy: bool,
}

pub enum Input {
    File(PathBuf),
    Stdin,
    Clipboard(Vec<u8>),
}

pub async fn run(args: Args, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let attacher = Attacher::new(config_file)?;
    let mut inputs: Vec<_> = args.files.into_iter().map(Input::from_argument).collect();
    if inputs.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a file, or use `pixgate paste` for the clipboard");
        }
        inputs.push(Input::Stdin);
    }
    attacher.attach_all(inputs, args.output).await
}

/// Checks that pixgate can read a file, and stores it under a new random token.
pub struct Attacher {
    store: Store,
    renderer: Renderer,
    config: Config,
}

impl Attacher {
    pub fn new(config_file: Option<&Path>) -> anyhow::Result<Self> {
        let config = setup::configure(config_file, &[], Log::Command)?.config;
        if config.store_location()? == Location::Memory {
            bail!(
                "the store is `memory`, so the proxy could never find an attachment; \
                 set `store` to a folder or a redis:// URL, here and for the proxy"
            );
        }
        // We render only to check that the file decodes. The proxy's recipe depends on the model, so our result is of
        // no use to it and stays out of the real store.
        let scratch = Store::new(&Location::Memory, setup::retention(&config))?;
        let renderer = Renderer::new(scratch, Pool::new(1, config.workers().1));
        Ok(Self { store: setup::store(&config)?, renderer, config })
    }

    /// Prints one token a line on standard output, and nothing else there. An input that fails does not stop the
    /// others.
    pub async fn attach_all(&self, inputs: Vec<Input>, output: OutputArgs) -> anyhow::Result<ExitCode> {
        let mut tokens = Vec::new();
        let mut code = ExitCode::SUCCESS;
        let mut stderr = io::stderr();
        for input in inputs {
            let name = input.name();
            match self.attach(input).await {
                Ok((token, summary)) => {
                    if stderr.is_terminal() {
                        writeln!(stderr, "{name}: {summary}")?;
                    }
                    writeln!(io::stdout(), "{token}")?;
                    tokens.push(token.to_string());
                }
                Err(error) => {
                    code = ExitCode::FAILURE;
                    writeln!(stderr, "pixgate: {name}: {error:#}")?;
                }
            }
        }
        if output.copy && !tokens.is_empty() {
            clipboard::write(&tokens.join(" ")).await.context("the token works, but was not copied")?;
        }
        Ok(code)
    }

    /// Returns the token, and a few words on what the file is.
    async fn attach(&self, input: Input) -> anyhow::Result<(PasteToken, String)> {
        let name = input.name();
        let original = input.read()?;
        let summary = self.check(&original, &name).await?;
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| anyhow!("no random numbers for a token: {error}"))?;
        let token = PasteToken(u128::from_ne_bytes(random));
        let stored = self.store.set(Namespace::Attachments.key(token.key()), Some(original.payload.whole().clone()));
        stored.await.context("cannot write to the store")?;
        Ok((token, summary))
    }

    async fn check(&self, original: &Original, name: &str) -> anyhow::Result<String> {
        match import::kind(original) {
            FileKind::Image => self.check_image(original).await,
            FileKind::Audio(_) => prepare_recording::sound_or_video(&self.config, original, name, false).await,
            FileKind::Video(_) => prepare_recording::sound_or_video(&self.config, original, name, true).await,
            kind => match import::convert(&self.renderer, original).await {
                Ok(conversion) => {
                    let extension = conversion.overview.document_type.extension();
                    Ok(match conversion.overview.unit {
                        Unit::Part => extension.to_owned(),
                        unit => format!("{extension}, {} {}(s)", conversion.page_count(), unit.name()),
                    })
                }
                // Some image formats can be told only by the whole file.
                Err(OmitReason::BadDocument(DocumentProblem::UnknownType)) if kind == FileKind::Unknown => {
                    self.check_image(original).await.context("it is no document that pixgate reads")
                }
                Err(reason) => bail!(file_reason(&reason)),
            },
        }
    }

    async fn check_image(&self, original: &Original) -> anyhow::Result<String> {
        if media::recording::may_be_screen_recording(&original.payload)
            && let Some(size) = media::size_in_header(&original.payload)
            && let Some(frames) = prepare_recording::gif(&self.config, original).await?
        {
            return Ok(format!("{size} gif, {frames}"));
        }
        let drawn = import::draw(&self.renderer, original, &setup::generic_recipe(&self.config))
            .await
            .map_err(|reason| anyhow!(reason))?;
        let ImageInfo { format, size, .. } = drawn.source;
        Ok(format!("{size} {}", format.subtype()))
    }
}

impl Input {
    /// Some terminals type a `file:` URL for a file that is dropped on them.
    fn from_argument(argument: PathBuf) -> Self {
        match argument.to_str() {
            Some("-") => Self::Stdin,
            Some(url) if url.starts_with("file://") => {
                Self::File(Url::parse(url).ok().and_then(|url| url.to_file_path().ok()).unwrap_or(argument))
            }
            _ => Self::File(argument),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string().replace(char::is_control, "?"),
            Self::Stdin => "standard input".to_owned(),
            Self::Clipboard(_) => "the clipboard".to_owned(),
        }
    }

    fn read(self) -> io::Result<Original> {
        Ok(match self {
            Self::File(path) => import::original(&import::read(File::open(&path)?)?, Some(&path)),
            Self::Stdin => import::original(&import::read(io::stdin())?, None),
            Self::Clipboard(file) => import::original(&file, None),
        })
    }
}
