//! Watches the config file, and applies what is saved to the running proxy.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::setup;
use crate::{
    config::{Changes, Config, ConfigFile, Loaded, Sources},
    server::proxy::Proxy,
};

/// The file is polled rather than watched, because Kubernetes replaces a ConfigMap behind a symbolic link.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// An editor may empty or remove the file before it writes the new text. So a change counts once it has lasted this long.
const SETTLE_TIME: Duration = Duration::from_millis(300);

pub struct Reloader {
    pub proxy: Arc<Proxy>,
    /// The config that is in effect.
    pub config: Config,
    /// The variables and flags go on overriding the file.
    pub sources: Sources,
    /// It is false for `pixgate run`, whose agent has been given its routes and its token.
    pub can_reroute: bool,
    /// Tells why the file as it was last saved is not in effect.
    pub problem: watch::Sender<Option<String>>,
}

/// The file, if there is one, or the reason why it cannot be read.
type Reading = Result<Option<ConfigFile>, String>;

impl Reloader {
    /// Reloads when the file changes, and whenever `requested` is notified. It never returns.
    pub async fn watch(mut self, requested: Arc<Notify>) {
        let mut last_seen = read(self.path()).await;
        // A config from a pipe cannot be read again. Its error is the starting state, so that it is not logged.
        if last_seen.is_ok() {
            last_seen = Ok(self.sources.file.clone());
        }
        loop {
            let is_requested = timeout(POLL_INTERVAL, requested.notified()).await.is_ok();
            let reading = read(self.path()).await;
            if reading == last_seen && !is_requested {
                continue;
            }
            sleep(SETTLE_TIME).await;
            if read(self.path()).await != reading {
                continue;
            }
            let problem = self.apply(reading.clone()).await.err();
            let problem = problem
                .map(|error| format!("the config was not reloaded, and the previous one stays in effect: {error:#}"));
            if let Some(problem) = &problem {
                warn!("{problem}");
            }
            self.problem.send_replace(problem);
            last_seen = reading;
        }
    }

    fn path(&self) -> Option<PathBuf> {
        self.sources.path().map(PathBuf::from)
    }

    async fn apply(&mut self, reading: Reading) -> anyhow::Result<()> {
        let sources = Sources { file: reading.map_err(|problem| anyhow!(problem))?, ..self.sources.clone() };
        // A shell's `>` or a full disk can leave the file empty for long, and the defaults have no access token.
        let is_blank = |sources: &Sources| sources.file.as_ref().is_none_or(|file| file.text.trim().is_empty());
        ensure!(
            is_blank(&self.sources) || !is_blank(&sources),
            "the file is empty; write {{}} in it to get the defaults"
        );
        // Loading may look up the name in `listen`.
        let Loaded { config, sources, warnings } = spawn_blocking(|| sources.load()).await??;
        let changes = Changes::between(&self.config, config, self.can_reroute);
        let routing = changes.config.routing()?;
        self.proxy.replace_settings(setup::settings(&changes.config, self.proxy.services())?);
        if self.can_reroute {
            self.proxy.replace_routing(routing);
        }

        for warning in warnings {
            warn!("{warning}");
        }
        log_changes(&changes, &sources.describe_file());
        self.config = changes.config;
        self.sources = sources;
        Ok(())
    }
}

async fn read(path: Option<PathBuf>) -> Reading {
    let read = move || {
        if let Some(path) = &path {
            ensure!(path.is_file(), "{} is gone, or is no regular file", path.display());
        }
        ConfigFile::read(path.as_deref())
    };
    spawn_blocking(read).await.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
}

fn log_changes(changes: &Changes, file: &str) {
    if changes.applied.is_empty() {
        info!("config reloaded ({file}): no running setting changed; flags and PIXGATE_* variables beat the file");
    } else {
        info!("config reloaded ({file}): changed {}", changes.applied.join(", "));
    }
    if changes.may_miss_prompt_caches {
        info!(
            "attachments may now be sent differently, so a conversation that has some may miss its prompt cache once"
        );
    }
    if !changes.needs_restart.is_empty() {
        warn!("these changes to the config need a restart: {}", changes.needs_restart.join(", "));
    }
}
