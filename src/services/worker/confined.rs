//! The child's side of [`super::program`]: a process that confines itself for one job, which is given as its argument.
//!
//! Caps and a sandbox pass to a program that replaces the process. Applying them between `fork` and `exec` would take
//! unsafe code.

use std::{
    ffi::OsString,
    io::{self, BufReader, Write},
    process,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Caps,
    child::{lower_priority_and_disable_core_dumps, unless_it_panics, write_answer},
    frame,
};
use crate::{
    domain::recording::{FrameList, RecordingProblem, Selection, Time},
    media::recording::{self, Source},
};

/// The name of the hidden subcommand.
pub const COMMAND: &str = "confined";

/// Shells have this exit code for a program that cannot be run.
pub(super) const COULD_NOT_START: i32 = 126;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub task: Task,
    pub caps: Caps,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Program {
        path: OsString,
        arguments: Vec<OsString>,
        file: Option<OsString>,
    },
    /// Reads a recording from standard input, and writes a [`FramesAnswer`] now and then.
    Frames {
        source: Source,
        selection: Selection,
    },
}

#[derive(Serialize, Deserialize)]
pub enum FramesAnswer {
    Reached(Time),
    /// This is the last answer. Its blobs are the frames' images in base64.
    Done(Result<FrameList, RecordingProblem>),
}

/// `limit_memory` makes any allocation past a total abort the process.
pub fn run(job: &str, limit_memory: fn(usize)) -> io::Result<()> {
    let Job { task, caps } = serde_json::from_str(job)?;
    lower_priority_and_disable_core_dumps();
    #[cfg(unix)]
    set_limit(rustix::process::Resource::Cpu, caps.processor_time.as_secs_f64().ceil() as u64);
    match task {
        Task::Program { path, arguments, file } => {
            let error = become_program(path, arguments, file, caps);
            writeln!(io::stderr(), "it could not be started: {error}")?;
            process::exit(COULD_NOT_START)
        }
        Task::Frames { source, selection } => {
            #[cfg(target_os = "linux")]
            super::sandbox::enter_without_files();
            limit_memory(caps.memory_bytes);
            write_frames(source, selection)
        }
    }
}

#[cfg(unix)]
fn become_program(path: OsString, arguments: Vec<OsString>, file: Option<OsString>, caps: Caps) -> io::Error {
    // Only Linux counts every allocation towards this limit, and only it has the sandbox.
    #[cfg(target_os = "linux")]
    {
        set_limit(rustix::process::Resource::Data, caps.memory_bytes as u64);
        super::sandbox::enter_for_program(path.as_ref(), file.map(Into::into));
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, caps);
    std::os::unix::process::CommandExt::exec(process::Command::new(path).args(arguments))
}

#[cfg(not(unix))]
fn become_program(_: OsString, _: Vec<OsString>, _: Option<OsString>, _: Caps) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// This fails only if the limit is lower already.
#[cfg(unix)]
fn set_limit(resource: rustix::process::Resource, limit: u64) {
    let _ =
        rustix::process::setrlimit(resource, rustix::process::Rlimit { current: Some(limit), maximum: Some(limit) });
}

fn write_frames(source: Source, selection: Selection) -> io::Result<()> {
    let report = |time| {
        // Nobody is left to want the frames.
        if write_answer(&frame::pack(&FramesAnswer::Reached(time), &[])).is_err() {
            process::exit(1);
        }
    };
    write_answer(&last_answer(|| recording::frames(BufReader::new(io::stdin().lock()), source, selection, report)))
}

/// A panic proves nothing about the file, so it gives a problem that is not stored.
fn last_answer(choose: impl FnOnce() -> Result<(FrameList, Vec<Bytes>), RecordingProblem>) -> Bytes {
    match unless_it_panics(choose).unwrap_or(Err(RecordingProblem::Unprocessed)) {
        Ok((list, images)) => frame::pack(&FramesAnswer::Done(Ok(list)), &images),
        Err(problem) => frame::pack(&FramesAnswer::Done(Err(problem)), &[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_not_blamed_on_the_file() {
        let answer = frame::unpack(last_answer(|| panic!("a fault in the chooser")));
        assert!(matches!(answer, Some((FramesAnswer::Done(Err(RecordingProblem::Unprocessed)), _))));
    }
}
