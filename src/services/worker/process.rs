//! One worker process, as the proxy sees it.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::{COMMAND, Job, OUT_OF_TIME};
use crate::domain::digest::Digest;

const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// A worker that has closed its pipes is given this long to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// A worker handles strangers' files, so it gets no keys. It needs these variables to load and to find the user's fonts.
const INHERITED_VARIABLES: [&str; 7] =
    ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "FONTCONFIG_FILE", "LD_LIBRARY_PATH", "SYSTEMROOT", "USERPROFILE"];

/// By default glibc returns each large buffer to the system at once, and the next one has to be faulted in page by page.
/// These settings keep buffers for reuse, on huge pages. Other C libraries ignore them.
const GLIBC_TUNABLES: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.trim_threshold=0x4000000";

/// Dropping a worker kills its process.
pub(super) struct Worker {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// The digest of the document that the worker has open.
    pub document: Option<Digest>,
}

impl Worker {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(own_binary()?);
        command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        // A closed pipe discards the output, because a minimal container may have no /dev/null.
        command.stderr(Stdio::piped());
        command.env_clear().envs(INHERITED_VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("GLIBC_TUNABLES", GLIBC_TUNABLES);
        // In the proxy's process group, Ctrl-C would end the worker before the requests that it serves have finished.
        #[cfg(unix)]
        command.process_group(0).arg0("pixgate");

        let mut process = command.spawn()?;
        drop(process.stderr.take());
        let input = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        // With room for a whole image in each pipe, the two processes need not take turns every 64 KiB.
        #[cfg(target_os = "linux")]
        {
            let _ = rustix::pipe::fcntl_setpipe_size(&input, 1 << 20);
            let _ = rustix::pipe::fcntl_setpipe_size(&output, 256 << 10);
        }
        Ok(Self { process, input, output: BufReader::new(output), document: None })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    pub async fn send(&mut self, job: &Job, file: &[u8]) -> io::Result<()> {
        for piece in [&serde_json::to_vec(job)?, file] {
            self.input.write_u64(piece.len() as u64).await?;
            self.input.write_all(piece).await?;
        }
        self.input.flush().await
    }

    pub async fn receive(&mut self) -> io::Result<Bytes> {
        read_answer(&mut self.output).await
    }

    /// How a worker that has stopped answering ended, if it has ended.
    pub async fn exit_status(&mut self) -> Option<ExitStatus> {
        timeout(EXIT_TIMEOUT, self.process.wait()).await.ok()?.ok()
    }
}

pub async fn read_answer(output: &mut BufReader<ChildStdout>) -> io::Result<Bytes> {
    let len = output.read_u64().await?;
    if len > MAX_ANSWER_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut answer = vec![0; len as usize];
    output.read_exact(&mut answer).await?;
    Ok(answer.into())
}

/// Whether a worker ran out of processor time, memory or stack. Rust aborts the process in the last two cases.
pub(super) fn hit_a_cap(status: ExitStatus) -> bool {
    #[cfg(unix)]
    let aborted =
        std::os::unix::process::ExitStatusExt::signal(&status) == Some(rustix::process::Signal::ABORT.as_raw());
    #[cfg(not(unix))]
    let aborted = {
        const FAST_FAIL_AND_STACK_OVERFLOW: [u32; 2] = [0xC000_0409, 0xC000_00FD];
        status.code().is_some_and(|code| FAST_FAIL_AND_STACK_OVERFLOW.contains(&code.cast_unsigned()))
    };
    aborted || status.code() == Some(OUT_OF_TIME)
}

pub(super) fn own_binary() -> io::Result<PathBuf> {
    // This path still names the running binary after an upgrade has replaced its file. Under Wine it names Wine.
    let running = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && running.exists() {
        return Ok(running.to_owned());
    }
    env::current_exe().or_else(|error| env::args_os().next().map(PathBuf::from).ok_or(error))
}
