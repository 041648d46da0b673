//! Sorts unknown config keys. A misspelling of one of ours is an error, but a key of Hermes Agent is ignored, so that
//! its config files work unchanged.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{ConfigError, UpstreamSettings, keys::keys};
use crate::{
    domain::{policy::ModelOverride, provider::LimitOverrides},
    util::typo::nearest,
};

/// Hermes has these sections too, so they may hold keys that we do not know. The empty name is the top level.
const SHARED_SECTIONS: [&str; 5] = ["", "agent", "auxiliary", "auxiliary.vision", "vision"];

/// These keys of Hermes would otherwise be taken for misspelled or misplaced keys of ours.
const HERMES_KEYS: [&str; 7] =
    ["model", "provider", "api_key", "version", "timeout", "auxiliary.vision.api_mode", "agent.timeout"];

/// A `token` in one of these sections was meant for pixgate. In any other, it may belong to a chat platform of Hermes.
const TOKEN_SECTIONS: [&str; 11] =
    ["", "access", "agent", "auth", "authentication", "auxiliary", "pixgate", "proxy", "security", "server", "vision"];

/// Fails if the access token is anywhere but at `access.token`, since the proxy would then run without it.
pub fn reject_misplaced_token(settings: &Map<String, Value>) -> Result<(), ConfigError> {
    match misplaced_token(settings, "") {
        Some(key) => Err(ConfigError::new(key, "the access token goes under `access:`, as an indented `token:`")),
        None => Ok(()),
    }
}

fn misplaced_token(settings: &Map<String, Value>, section: &str) -> Option<String> {
    let section_name = section.rsplit('.').next().unwrap_or_default().to_lowercase();
    settings.iter().find_map(|(name, value)| {
        let key = if section.is_empty() { name.clone() } else { format!("{section}.{name}") };
        if let Value::Object(inner) = value {
            return misplaced_token(inner, &key);
        }
        let letters = name.to_lowercase().replace(['_', '-', '.', ' '], "");
        let is_token = ["token", "accesstoken", "authtoken", "pixgatetoken"].contains(&letters.as_str());
        let is_misplaced = is_token && section != "access" && TOKEN_SECTIONS.contains(&section_name.as_str());
        (is_misplaced && !value.is_null() && value != "").then_some(key)
    })
}

/// Fails if one of the `unknown` keys looks like a mistake. Otherwise it returns them all, and they can be ignored.
pub fn reject_misspellings(unknown: Vec<String>) -> Result<Vec<String>, ConfigError> {
    let keys: Vec<_> = keys().into_iter().map(|(key, _)| key).collect();
    for key in unknown.iter().filter(|key| !HERMES_KEYS.contains(&key.as_str())) {
        let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
        let valid = names_in_section(section, &keys);
        let same_name = keys.iter().find(|known| name.contains('_') && known.rsplit('.').next() == Some(name));
        let elsewhere = likely_place(key, same_name);
        let problem = match (nearest(name, &valid), elsewhere) {
            (Some(meant), _) => format!("there is no such key; did you mean {meant}?"),
            (None, _) if keys.contains(key) => "write a dotted key as sections, each on its own line".to_owned(),
            (None, _) if key == "port" => "set listen instead, as in listen: 127.0.0.1:7494".to_owned(),
            (None, Some(right)) => format!("this key is in the wrong section; it is {right}"),
            (None, None) if SHARED_SECTIONS.contains(&section) => continue,
            (None, None) => format!("there is no such key; the keys here are {}", valid.join(", ")),
        };
        return Err(ConfigError::new(key, problem));
    }
    Ok(unknown)
}

/// Says where a key belongs that has no effect where it is. `same_name` is a key of that name in another section.
fn likely_place(key: &str, same_name: Option<&String>) -> Option<String> {
    match key.split_once('.') {
        None if key == "base_url" => Some("upstream".to_owned()),
        _ if same_name.is_some() => same_name.cloned(),
        None if fields(ModelOverride::default()).iter().any(|field| field == key) => Some(format!("models.NAME.{key}")),
        Some(("vision", "provider" | "model")) => Some(format!("auxiliary.{key}")),
        _ => None,
    }
}

/// Returns the names that are valid directly inside `section`.
fn names_in_section(section: &str, keys: &[String]) -> Vec<String> {
    match section.split_once('.') {
        Some(("models", _)) => fields(ModelOverride::default()),
        Some(("upstreams", rest)) if rest.ends_with(".limits") => fields(LimitOverrides::default()),
        Some(("upstreams", _)) => fields(UpstreamSettings::default()),
        _ => {
            let prefix = if section.is_empty() { String::new() } else { format!("{section}.") };
            let mut names: Vec<_> =
                keys.iter().filter_map(|key| Some(key.strip_prefix(&prefix)?.split('.').next()?.to_owned())).collect();
            names.dedup();
            names
        }
    }
}

fn fields(section: impl Serialize) -> Vec<String> {
    let section = serde_json::to_value(section).unwrap_or_default();
    section.as_object().map(|fields| fields.keys().cloned().collect()).unwrap_or_default()
}
