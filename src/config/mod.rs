//! Reads and checks the settings. Flags override `PIXGATE_*` variables, which override the file. `config.example.yaml`
//! explains every key.

mod as_typed;
mod auxiliary;
mod changes;
mod check;
mod environment;
mod keys;
mod load;
mod location;
mod resolve;
mod spelling;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

pub use changes::Changes;
pub use load::{ConfigFile, Loaded, Sources, state_folder};
pub use resolve::with_profile;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{
        dialect::Dialect,
        policy::{DocumentSettings, ImageSettings, Mode, ModelOverride},
        provider::LimitOverrides,
        recording::RecordingSettings,
        recovery::RecoverySettings,
    },
    server::proxy::AccessSettings,
    services::{http::FetchSettings, store::Quotas},
    util::duration::ConfigDuration,
};

const DEFAULT_PORT: u16 = 7494;

/// The settings, in the shape of the config file. This type holds secrets, so it does not implement `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub listen: String,
    /// The name or the URL of the upstream that gets every request whose path names no other.
    pub upstream: Option<String>,
    /// The name of the provider whose formats and limits apply to `upstream`.
    pub profile: Option<String>,
    pub upstreams: BTreeMap<String, UpstreamSettings>,
    pub websocket: bool,
    pub ca_file: Option<PathBuf>,
    pub models: BTreeMap<String, ModelOverride>,
    pub agent: Agent,
    pub auxiliary: Auxiliary,
    pub vision: ImageSettings,
    pub recovery: RecoverySettings,
    pub documents: DocumentSettings,
    pub recordings: RecordingSettings,
    pub fetch: FetchSettings,
    pub analyze: Analyze,
    pub access: AccessSettings,
    pub limits: ServerLimits,
    pub store: Option<String>,
    pub quotas: Quotas,
    pub log_format: LogFormat,
}

/// One entry of `upstreams`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UpstreamSettings {
    /// The URL may be left out if the entry overrides a built-in upstream.
    pub url: Option<String>,
    pub profile: Option<String>,
    pub enabled: Option<bool>,
    pub websocket: Option<bool>,
    pub limits: LimitOverrides,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub image_input_mode: Mode,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Auxiliary {
    pub vision: AuxiliaryVision,
    pub transcription: AuxiliaryTranscription,
}

/// The model that describes images for text-only models. The keys are spelled as in Hermes Agent.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuxiliaryVision {
    pub provider: String,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api: Option<Dialect>,
    pub api_key: Option<String>,
    pub api_key_env: Option<String>,
    pub timeout: ConfigDuration,
    pub max_images: usize,
}

/// The server that transcribes sound for models that do not hear.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuxiliaryTranscription {
    pub provider: String,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub api_key_env: Option<String>,
    pub timeout: ConfigDuration,
}

/// The settings of the `vision_analyze` tool.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Analyze {
    /// The folders that the tool may read, in addition to the working directory.
    pub allowed_folders: Vec<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerLimits {
    pub max_request_bytes: usize,
    pub max_buffered_bytes: usize,
    pub client_timeout: ConfigDuration,
    pub shutdown_timeout: ConfigDuration,
    pub workers: Option<NonZeroUsize>,
    pub image_time: ConfigDuration,
    pub image_memory_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: format!("127.0.0.1:{DEFAULT_PORT}"),
            upstream: None,
            profile: None,
            upstreams: BTreeMap::new(),
            websocket: true,
            ca_file: None,
            models: BTreeMap::new(),
            agent: Agent::default(),
            auxiliary: Auxiliary::default(),
            vision: ImageSettings::default(),
            recovery: RecoverySettings::default(),
            documents: DocumentSettings::default(),
            recordings: RecordingSettings::default(),
            fetch: FetchSettings::default(),
            analyze: Analyze::default(),
            access: AccessSettings::default(),
            limits: ServerLimits::default(),
            store: None,
            quotas: Quotas::default(),
            log_format: LogFormat::Text,
        }
    }
}

impl Default for AuxiliaryVision {
    fn default() -> Self {
        Self {
            provider: "auto".to_owned(),
            model: None,
            base_url: None,
            api: None,
            api_key: None,
            api_key_env: None,
            // Gemini CLI gives up after 60 s, so this leaves time for rendering and OCR.
            timeout: ConfigDuration::seconds(45),
            max_images: 24,
        }
    }
}

impl Default for AuxiliaryTranscription {
    fn default() -> Self {
        let AuxiliaryVision { provider, timeout, .. } = AuxiliaryVision::default();
        Self { provider, model: None, base_url: None, api_key: None, api_key_env: None, timeout }
    }
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            max_request_bytes: 512 << 20,
            max_buffered_bytes: 1 << 30,
            client_timeout: ConfigDuration::seconds(120),
            shutdown_timeout: ConfigDuration::seconds(120),
            workers: None,
            image_time: ConfigDuration::seconds(6),
            image_memory_bytes: 1536 << 20,
        }
    }
}

/// A problem with one setting. The message never quotes a value that could be a secret.
#[derive(Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// The setting's dotted path, such as `vision.max_tiles`.
    pub key: String,
    pub problem: String,
}

impl ConfigError {
    fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }
}

impl std::fmt::Display for ConfigError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.key.escape_debug(), self.problem)
    }
}

impl std::error::Error for ConfigError {}

#[cfg(test)]
mod tests;
