//! `pixgate serve`.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Notify, oneshot};
use tracing::info;

use super::{
    log,
    log::Log,
    log_file::LogFile,
    reload::Reloader,
    setup,
    signals::{Signal, Signals},
    socket::{listen, reachable},
};
use crate::{
    config::{Config, Loaded, LogFormat},
    server::proxy::CODEX_PATH,
};

/// Stop signals within this time count as one. A signal to a process group arrives twice if a launcher, such as npm's,
/// also passes it on.
const REPEAT_WINDOW: Duration = Duration::from_millis(500);

/// Runs the proxy
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  pixgate serve --upstream deepseek\n  pixgate serve --upstream localhost:8080 --listen 7510\n  OPENAI_BASE_URL=http://127.0.0.1:7494/v1 python my_agent.py"
)]
pub struct Args {
    #[command(flatten)]
    pub flags: Flags,

    /// The service has its log written to this file.
    #[arg(long, hide = true)]
    pub log_file: Option<PathBuf>,
}

/// The flags that override the config's keys of the same names.
#[derive(clap::Args)]
pub struct Flags {
    /// The port, or the address and port, to listen on [default: 127.0.0.1:7494]
    #[arg(long, alias = "port", value_name = "ADDR")]
    listen: Option<String>,

    /// The provider, by name or by its SDK's base URL [default: chosen by the request's key or /NAME/]
    #[arg(long, value_name = "NAME|URL")]
    upstream: Option<String>,

    /// The provider whose formats and limits apply to the upstream [default: recognised by its host or its answers]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

impl Flags {
    pub fn by_key(&self) -> [(&'static str, &Option<String>); 3] {
        [("listen", &self.listen), ("upstream", &self.upstream), ("profile", &self.profile)]
    }

    pub fn are_given(&self) -> bool {
        self.by_key().iter().any(|(_, value)| value.is_some())
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            listen: self.listen.or(other.listen),
            upstream: self.upstream.or(other.upstream),
            profile: self.profile.or(other.profile),
        }
    }
}

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let log = args.log_file.map(LogFile::at).transpose()?.map_or(Log::Service, Log::File);
    let Loaded { config, sources, .. } = setup::configure(file, &args.flags.by_key(), log)?;
    let mut signals = Signals::new()?;
    let listener = listen(config.address()?)?;
    let address = listener.local_addr()?;
    let proxy = setup::proxy(&config, config.routing()?, address)?;
    raise_descriptor_limit();
    // The warnings about the config are to come before the banner.
    log::flush();
    let config_file = sources.describe_file();
    match config.log_format {
        LogFormat::Text => _ = io::stderr().write_all(banner(&config, &config_file, address)?.as_bytes()),
        LogFormat::Json => info!(config = config_file, "listening on http://{address}"),
    }

    let reload = Arc::new(Notify::new());
    tokio::spawn(
        Reloader { proxy: proxy.clone(), config, sources, can_reroute: true, problem: Default::default() }
            .watch(reload.clone()),
    );
    let mut next_stop_signal = async || {
        while signals.next().await == Signal::Reload {
            reload.notify_one();
        }
    };
    let (stop, stopped) = oneshot::channel();
    let second_signal = async {
        next_stop_signal().await;
        info!("stopping once open streams have ended; a second signal stops at once");
        let _ = stop.send(());
        let first = Instant::now();
        next_stop_signal().await;
        while first.elapsed() < REPEAT_WINDOW {
            next_stop_signal().await;
        }
    };
    tokio::select! {
        () = proxy.serve(listener, async { _ = stopped.await }) => Ok(ExitCode::SUCCESS),
        () = second_signal => Ok(ExitCode::FAILURE),
    }
}

fn banner(config: &Config, config_file: &str, address: SocketAddr) -> anyhow::Result<String> {
    // The banner goes to the log, so it shows a placeholder for the token.
    let key = if config.access.token.is_some() { "/_pixgate/key/TOKEN" } else { "" };
    let base = format!("http://{}{key}", reachable(address));
    let router = config.router()?;
    let destination = match &router.default {
        Some(upstream) => format!("{} (profile {})", upstream.url, upstream.provider.name),
        None => "the provider that the key belongs to".to_owned(),
    };
    let codex_path = if router.default.is_some() { "/v1" } else { CODEX_PATH };
    let mut lines = vec![
        format!("pixgate {} is listening on http://{address}", env!("CARGO_PKG_VERSION")),
        format!("  OPENAI_BASE_URL={base}/v1"),
        format!("  ANTHROPIC_BASE_URL={base}"),
        format!("  GOOGLE_GEMINI_BASE_URL={base}"),
        format!("Codex ignores these. In its config.toml, set openai_base_url = \"{base}{codex_path}\""),
        format!("Requests go to {destination}."),
    ];
    if !router.named.is_empty() {
        lines.push(format!(
            "Or name one, as in {base}/NAME/v1: {}.",
            router.named.into_keys().collect::<Vec<_>>().join(", ")
        ));
    }
    if config.access.token.is_none() && !address.ip().to_canonical().is_loopback() {
        lines.push(
            "Anyone who can reach this address can use the proxy. The inspector is closed until access.token is set."
                .to_owned(),
        );
    } else {
        lines.push(format!("Inspector: {base}/_pixgate/"));
    }
    lines.push(format!("Config: {config_file}"));
    lines.push(format!("Store: {}\n", config.store_location()?));
    Ok(lines.join("\n"))
}

/// Raises the limit on open files. Every stream uses two, and the usual soft limit is 1024, or 256 on macOS.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        /// macOS grants at most this many, even if the hard limit is unlimited.
        const OPEN_MAX: u64 = 10_240;
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: limit.maximum.or(limit.current.max(Some(OPEN_MAX))), ..limit },
        );
    }
}
