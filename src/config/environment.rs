//! Reads settings from environment variables: `vision.max_tiles` is `PIXGATE_VISION_MAX_TILES`.

use anyhow::anyhow;
use serde_json::Value;

use super::keys::keys;
use crate::util::{typo, yaml::Yaml};

const PREFIX: &str = "PIXGATE_";

/// A variable is parsed as the type of its setting's default. These numbers default to null, so they have to be listed.
const OPTIONAL_NUMBERS: [&str; 5] = [
    "vision.embed_target_bytes",
    "vision.max_edge_pixels",
    "vision.max_calls_per_image",
    "vision.replay_recent_images",
    "limits.workers",
];

/// A setting that a variable or a flag gives, and that replaces the file's value.
pub struct Override {
    pub key: String,
    /// The name of the variable or flag, for error messages.
    pub origin: String,
    pub value: Value,
}

pub fn overrides(variables: &[(String, String)], warnings: &mut Vec<String>) -> anyhow::Result<Vec<Override>> {
    let keys = keys();
    let names: Vec<_> = keys.iter().map(|(key, _)| variable_name(key)).collect();
    let mut overrides = Vec::new();
    for (name, text) in variables {
        if !name.starts_with(PREFIX) || text.is_empty() {
            continue;
        }
        if let Some(index) = names.iter().position(|known| known == name) {
            let (key, default) = &keys[index];
            let value = parse(key, default, text).map_err(|problem| anyhow!("{name}, {problem}"))?;
            overrides.push(Override { key: key.clone(), origin: name.clone(), value });
        } else if let Some(meant) = typo::nearest(name, &names) {
            // Only likely typos get a warning, because Kubernetes sets PIXGATE_PORT and others for a service named pixgate.
            warnings.push(format!("{name} is no setting; did you mean {meant}?"));
        }
    }
    Ok(overrides)
}

fn variable_name(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "_").to_uppercase())
}

fn parse(key: &str, default: &Value, text: &str) -> Result<Value, String> {
    match default {
        Value::String(_) => Ok(text.into()),
        Value::Null if !OPTIONAL_NUMBERS.contains(&key) => Ok(text.into()),
        Value::Array(_) if !text.starts_with('[') => Ok(text.split(',').map(str::trim).collect()),
        _ => Yaml::parse(text).map(|yaml| yaml.value),
    }
}
