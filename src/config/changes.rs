//! Compares a saved config with the one that is running, and decides which changes can take effect without a restart.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Config;

/// A change in one of these sections can change the bytes that an attachment is sent as.
const SECTIONS_THAT_SHAPE_REQUESTS: [&str; 9] =
    ["upstream", "upstreams", "profile", "models", "agent", "vision", "documents", "recordings", "fetch"];

/// The store reads this key when it opens, to know how long to keep files. Each request reads it too.
const KEEP_ORIGINALS: &str = "vision.keep_originals";

/// The lists hold keys and never values, which may be secrets.
pub struct Changes {
    /// The config to run with from now on.
    pub config: Config,
    pub applied: Vec<String>,
    pub needs_restart: Vec<String>,
    pub may_miss_prompt_caches: bool,
}

impl Changes {
    /// `can_reroute` is false if the routes and the token have been given to an agent, and so must stay.
    pub fn between(running: &Config, saved: Config, can_reroute: bool) -> Self {
        let old = running.clone();
        let mut config = Config {
            listen: old.listen,
            ca_file: old.ca_file,
            analyze: old.analyze,
            limits: old.limits,
            store: old.store,
            quotas: old.quotas,
            log_format: old.log_format,
            ..saved.clone()
        };
        // A file that is half saved lacks its last settings. Without these, the defaults would open the proxy or send
        // requests and images elsewhere.
        config.access.token = config.access.token.or_else(|| old.access.token.clone());
        config.upstream = config.upstream.or_else(|| old.upstream.clone());
        for (name, upstream) in &old.upstreams {
            config.upstreams.entry(name.clone()).or_insert_with(|| upstream.clone());
        }
        if running.describer_server().is_named() && !saved.describer_server().is_named() {
            config.auxiliary.vision = old.auxiliary.vision;
        }
        if running.transcriber_server().is_named() && !saved.transcriber_server().is_named() {
            config.auxiliary.transcription = old.auxiliary.transcription;
        }
        // The saved rules were written for the new address, and may be too weak for the one that is still open.
        if !can_reroute || saved.listen != running.listen {
            config.access = old.access;
        }
        if !can_reroute {
            config.upstream = old.upstream;
            config.profile = old.profile;
            config.websocket = old.websocket;
            config.upstreams.extend(old.upstreams);
        }

        let applied = differing_keys(running, &config);
        let mut needs_restart = differing_keys(&config, &saved);
        if config.policy().keep_originals() != running.policy().keep_originals() {
            needs_restart.push(KEEP_ORIGINALS.to_owned());
        }
        let may_miss_prompt_caches = applied.iter().any(|key| {
            let section = key.split('.').next().unwrap_or_default();
            SECTIONS_THAT_SHAPE_REQUESTS.contains(&section) && key != KEEP_ORIGINALS
        });
        Self { config, applied, needs_restart, may_miss_prompt_caches }
    }
}

fn differing_keys(old: &Config, new: &Config) -> Vec<String> {
    let mut keys = Vec::new();
    collect_differences("", &json!(old), &json!(new), &mut keys);
    keys
}

fn collect_differences(key: &str, old: &Value, new: &Value, keys: &mut Vec<String>) {
    if let (Value::Object(old_section), Value::Object(new_section)) = (old, new) {
        let names: BTreeSet<_> = old_section.keys().chain(new_section.keys()).collect();
        for name in names {
            let inner = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            collect_differences(&inner, &old[name], &new[name], keys);
        }
    } else if old != new {
        keys.push(key.to_owned());
    }
}
