//! The log: readable lines, or JSON.

use std::{env, fmt::Debug, fs::File, io, sync::Arc};

use tracing::{Level, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    fmt::{self, format, writer::BoxMakeWriter},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::config::LogFormat;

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
            Self::Service | Self::Command => BoxMakeWriter::new(io::stderr),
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
