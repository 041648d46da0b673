//! The log of every run, in the state folder.

use std::{
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
};

use crate::config::state_folder;

/// A log that has outgrown this is set aside when the next run starts.
const MAX_BYTES: u64 = 4 << 20;

/// The log and its path. A home that cannot be written to costs the log, not the run.
pub fn open() -> io::Result<(Option<PathBuf>, File)> {
    match state_folder().map(|folder| open_in(&folder)) {
        Some(Ok((path, file))) => Ok((Some(path), file)),
        _ => Ok((None, tempfile::tempfile()?)),
    }
}

fn open_in(folder: &Path) -> io::Result<(PathBuf, File)> {
    let (mut folders, mut options) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        options.mode(0o600);
    }
    folders.recursive(true).create(folder)?;
    let path = folder.join("run.log");
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_BYTES) {
        // Another run may have done so just now.
        let _ = fs::rename(&path, folder.join("run.old.log"));
    }
    let file = options.create(true).append(true).open(&path)?;
    Ok((path, file))
}
