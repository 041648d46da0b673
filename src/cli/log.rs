//! The log: readable lines, or JSON.

use std::{
    env,
    fmt::Debug,
    fs::File,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use tracing::{Level, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{self, format, writer::BoxMakeWriter},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::config::LogFormat;

/// How many lines are kept for a reader of the log who has stopped. Further ones are lost.
const MAX_BACKLOG: usize = 4096;

/// How long a line is waited for, unless an earlier one is still waiting.
const LINE_TIMEOUT: Duration = Duration::from_millis(200);

/// Where the log goes.
pub enum Log {
    /// Standard error, with times.
    Service,
    /// Standard error, without times.
    Command,
    File(File),
}

impl Log {
    pub fn start(self, format: LogFormat) {
        // RUST_LOG sets pixgate's own level only: libraries log URLs and headers, which hold keys.
        let asked = env::var("RUST_LOG")
            .ok()
            .filter(|directives| !directives.is_empty())
            .and_then(|directives| directives.parse::<Targets>().ok());
        let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
        let level = asked
            .map_or(Some(Level::INFO), |asked| levels.into_iter().find(|level| asked.would_enable("pixgate", level)));
        let filter = Targets::new().with_target("pixgate", LevelFilter::from(level));

        let timed = !matches!(self, Self::Command);
        let writer = match self {
            Self::Service => BoxMakeWriter::new(Arc::new(UnblockingStderr::start())),
            Self::Command => BoxMakeWriter::new(io::stderr),
            Self::File(file) => BoxMakeWriter::new(Arc::new(file)),
        };
        let lines = fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
        let lines = match format {
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
            LogFormat::Text if timed => lines.fmt_fields(format::debug_fn(message)).boxed(),
            LogFormat::Text => lines.fmt_fields(format::debug_fn(message)).without_time().boxed(),
        };
        let _ = tracing_subscriber::registry().with(filter).with(lines).try_init();
    }
}

/// The other fields repeat the message for programs. No text that it quotes may start a line or drive the terminal.
fn message(line: &mut format::Writer<'_>, field: &Field, value: &dyn Debug) -> std::fmt::Result {
    if field.name() == "message" {
        line.write_str(&format!("{value:?}").replace(char::is_control, " "))
    } else {
        Ok(())
    }
}

/// Ctrl-S or a stalled log driver blocks standard error, and must not block requests.
struct UnblockingStderr {
    /// Each comes with a sender that is dropped when it is written.
    lines: SyncSender<(Vec<u8>, SyncSender<()>)>,
    backlog: Arc<AtomicUsize>,
}

impl UnblockingStderr {
    fn start() -> Self {
        let (lines, queued) = mpsc::sync_channel(MAX_BACKLOG);
        let this = Self { lines, backlog: Arc::default() };
        let backlog = this.backlog.clone();
        thread::spawn(move || {
            for (line, _pending) in queued {
                let _ = io::stderr().write_all(&line);
                backlog.fetch_sub(1, SeqCst);
            }
        });
        this
    }
}

impl Write for &UnblockingStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (pending, written) = mpsc::sync_channel(0);
        let is_keeping_up = self.backlog.fetch_add(1, SeqCst) == 0;
        if self.lines.try_send((line.to_vec(), pending)).is_err() {
            self.backlog.fetch_sub(1, SeqCst);
        } else if is_keeping_up {
            let _ = written.recv_timeout(LINE_TIMEOUT);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
