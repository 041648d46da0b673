//! Runs the installed programs, ffmpeg and tesseract, and the process that takes frames from a recording.
//!
//! Each starts as this binary, which puts itself under the caps and into the sandbox. See [`super::confined`].

use std::{
    env,
    ffi::OsString,
    fmt, io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, copy, sink},
    process::{Child, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};

use super::{
    Caps,
    confined::{COMMAND, COULD_NOT_START, Job, Task},
    process::{hit_a_cap, own_binary},
};
use crate::{domain::recording::Selection, media::recording::Source};

/// A program gets no keys. It needs these variables to start, also through a wrapper script, and to find its models.
const INHERITED_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "TESSDATA_PREFIX", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT"];

/// Libraries that these programs link would otherwise start a thread, with its own memory, for each core.
const ONE_THREAD: [(&str, &str); 2] = [("OMP_THREAD_LIMIT", "1"), ("OPENBLAS_NUM_THREADS", "1")];

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_COMPLAINT_BYTES: u64 = 300;

/// A program on `PATH`.
#[derive(Clone)]
pub struct Program(PathBuf);

/// Dropping this kills the process.
pub struct Running {
    process: Child,
    /// The first line of its standard error.
    complaint: JoinHandle<String>,
    caps: Caps,
    pub input: Option<ChildStdin>,
    pub output: ChildStdout,
}

#[derive(Debug)]
pub enum ProgramError {
    /// It ran, and ended with an error of its own.
    Failed(String),
    /// It used up its processor time or memory, or wrote too much.
    TooCostly,
    /// It could not be started, was stopped from outside, or was too slow on a busy machine.
    Transient(String),
}

impl Program {
    pub fn find(name: &str) -> Option<Self> {
        which::which(name).ok().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where there is a sandbox, the program can read only `file` and its own installation, and can write nothing.
    pub fn start(&self, arguments: Vec<OsString>, file: Option<&Path>, caps: Caps) -> Result<Running, ProgramError> {
        // Windows cannot replace a process by another, and killing ours would leave the program running.
        if cfg!(not(unix)) {
            return Running::start(Command::new(&self.0).args(arguments), Stdio::piped(), caps);
        }
        let task = Task::Program { path: self.0.clone().into(), arguments, file: file.map(Into::into) };
        start_confined(&Job { task, caps }, Stdio::piped())
    }
}

/// Starts the process that takes frames from what `input` gives.
pub fn start_frames(source: Source, selection: Selection, input: Stdio, caps: Caps) -> Result<Running, ProgramError> {
    start_confined(&Job { task: Task::Frames { source, selection }, caps }, input)
}

fn start_confined(job: &Job, input: Stdio) -> Result<Running, ProgramError> {
    let json = serde_json::to_string(job).map_err(io::Error::from)?;
    Running::start(Command::new(own_binary()?).args([COMMAND, &json]), input, job.caps)
}

impl Running {
    fn start(command: &mut Command, input: Stdio, caps: Caps) -> Result<Self, ProgramError> {
        command.env_clear().envs(INHERITED_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.envs(ONE_THREAD).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        // In the proxy's process group, Ctrl-C would end the program before the request that it serves has finished.
        #[cfg(unix)]
        command.process_group(0);
        let mut process = command.spawn()?;
        let (output, errors) = process.stdout.take().zip(process.stderr.take()).ok_or(io::Error::other("no pipes"))?;
        // With the default of 64 KiB, ffmpeg and its reader would take turns fifty times for each frame.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&output, 1 << 20);
        Ok(Self { input: process.stdin.take(), output, complaint: tokio::spawn(first_line(errors)), process, caps })
    }

    /// Gives the program `input`, and returns all that it writes, also if it fails.
    pub async fn communicate(mut self, input: &[u8], caps: Caps) -> (Vec<u8>, Result<(), ProgramError>) {
        let mut output = Vec::new();
        let run = async {
            let pipe = self.input.take();
            // The pipe is closed when it has been written, which tells the program that its input is complete.
            let write = async move { pipe?.write_all(input).await.ok() };
            let mut limited = (&mut self.output).take(MAX_OUTPUT_BYTES);
            if tokio::join!(write, limited.read_to_end(&mut output)).1? as u64 == MAX_OUTPUT_BYTES {
                return Err(ProgramError::TooCostly);
            }
            self.split().1.wait().await
        };
        let result = within(caps, run).await;
        (output, result)
    }

    pub fn split(self) -> (ChildStdout, Ending) {
        (self.output, Ending { process: self.process, complaint: self.complaint, caps: self.caps })
    }
}

/// A running process without its pipes. Dropping this kills it.
pub struct Ending {
    process: Child,
    complaint: JoinHandle<String>,
    caps: Caps,
}

impl Ending {
    pub async fn wait(mut self) -> Result<(), ProgramError> {
        // Its standard error closes as it ends, and its time can be read only until it has been waited for.
        let complaint = self.complaint.await.unwrap_or_default();
        let used = self.process.id().and_then(processor_time);
        // The kernel measures the cap more coarsely than the time that it reports.
        let was_near_cap = used.is_some_and(|used| used >= self.caps.processor_time / 2);
        let status = self.process.wait().await?;
        if status.success() {
            return Ok(());
        }
        let message = format!("{status}: {complaint}");
        Err(match status.code() {
            _ if hit_a_cap(status) || was_killed(status) && was_near_cap => ProgramError::TooCostly,
            // 127 is the loader's code for a missing library, and 255 is ffmpeg's after a signal.
            None | Some(COULD_NOT_START | 127 | 255) => ProgramError::Transient(message),
            Some(_) => ProgramError::Failed(message),
        })
    }
}

/// Gives up on `work` when it has taken far longer than its processor time.
pub async fn within<T>(caps: Caps, work: impl Future<Output = Result<T, ProgramError>>) -> Result<T, ProgramError> {
    let too_slow = |_| Err(ProgramError::Transient("it took too long and was stopped".to_owned()));
    timeout(caps.wall_clock_time(), work).await.unwrap_or_else(too_slow)
}

/// Only Linux gives this. It counts user and system time in hundredths of a second.
fn processor_time(process: u32) -> Option<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|hundredths| Some(Duration::from_millis(hundredths.parse::<u64>().ok()? * 10))).sum()
}

/// Linux ends a process with SIGKILL when its processor time has run out, but so may a user or a lack of memory.
fn was_killed(status: ExitStatus) -> bool {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status) == Some(rustix::process::Signal::KILL.as_raw());
    #[cfg(not(unix))]
    return status.code().is_none();
}

/// Reads the stream to its end, since a program stops when that pipe is full.
async fn first_line(mut errors: impl AsyncRead + Unpin) -> String {
    let mut start = Vec::new();
    let _ = (&mut errors).take(MAX_COMPLAINT_BYTES).read_to_end(&mut start).await;
    let _ = copy(&mut errors, &mut sink()).await;
    String::from_utf8_lossy(&start).lines().next().unwrap_or_default().replace(char::is_control, " ")
}

impl From<io::Error> for ProgramError {
    fn from(error: io::Error) -> Self {
        Self::Transient(error.to_string())
    }
}

impl fmt::Display for ProgramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(message) | Self::Transient(message) => f.write_str(message),
            Self::TooCostly => f.write_str("it used up its processor time or memory"),
        }
    }
}
