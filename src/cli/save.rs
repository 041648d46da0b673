//! `pixgate save`.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail, ensure};

use super::{log::Log, setup};
use crate::{
    domain::{
        attachment::{PasteToken, Payload},
        digest::Handle,
    },
    services::{
        originals,
        store::{Location, Namespace, Store},
    },
};

/// Writes a stored original to a file
///
/// With it, an agent can use what was pasted or attached. The file has the bytes that pixgate received.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pixgate save img_5d41402abc4b2a76 assets/logo.png")]
pub struct Args {
    /// The handle from one of pixgate's notes, or a token from `paste` or `attach`
    handle: String,

    /// The file to write
    path: PathBuf,

    /// Replaces the file if it exists
    #[arg(short, long)]
    force: bool,
}

pub async fn run(args: Args, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let config = setup::configure(config_file, &[], Log::Command)?.config;
    ensure!(
        config.store_location()? != Location::Memory,
        "the store is `memory`, so only the running proxy has its originals; set `store` to a folder or a redis:// URL"
    );
    let payload = load(&setup::store(&config)?, args.handle.trim()).await?;
    if let Some(page) = payload.page() {
        bail!("that is page {} of a document, whose handle is {}", page.number, page.document.handle().for_document());
    }
    let (file, _) = payload.decode().map_err(|_| anyhow!("the original did not arrive as valid base64"))?;
    let path = args.path.display();
    match write(&args.path, &file, args.force) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{path} exists; name a new file, or replace it with --force")
        }
        written => written.with_context(|| format!("cannot write {path}"))?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn load(store: &Store, name: &str) -> anyhow::Result<Payload> {
    if let Some((_, token)) = PasteToken::find_all(name.as_bytes()).next() {
        let text = store.get(Namespace::Attachments.key(token.key())).await;
        return Ok(Payload::new(text.context("this store has no attachment with that token")?, None));
    }
    let handle = Handle::parse(name).context("expected a handle such as img_5d41402abc4b2a76, or a whole token")?;
    let original = originals::load(store, handle, None).await.with_context(|| {
        format!("this store has no original for {handle}; vision.keep_originals says how long the proxy keeps one")
    })?;
    Ok(original.payload)
}

/// The file appears whole or not at all, so a full disk does not destroy what it was to replace.
fn write(path: &Path, bytes: &[u8], may_replace: bool) -> io::Result<()> {
    let folder = std::path::absolute(path)?.parent().ok_or(io::ErrorKind::IsADirectory)?.to_owned();
    // Unlike a temporary file, it gets the permissions of any new file.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    if may_replace { file.persist(path) } else { file.persist_noclobber(path) }?;
    Ok(())
}
