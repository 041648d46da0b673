//! `pixgate paste`.

use std::{path::Path, process::ExitCode};

use super::attach::{Attacher, Input, OutputArgs};
use crate::cli::{clipboard, clipboard::Content};

/// Stores the clipboard's image or copied files, and prints a token for each
///
/// Put the token into a message to any agent that runs through pixgate, and the model gets the file. The
/// clipboard may also hold the files' paths or file:// URIs. The proxy must use the same store.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pixgate paste --copy\n  codex exec \"What is wrong in $(pixgate paste)?\"")]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let attacher = Attacher::new(config_file)?;
    let inputs = match clipboard::read().await? {
        Content::Image(file) => vec![Input::Clipboard(file)],
        Content::Files(paths) => paths.into_iter().map(Input::File).collect(),
    };
    attacher.attach_all(inputs, args.output).await
}
