//! Reads the config file, applies variables and flags on top of it, and traces each error to its line or variable.

use std::{
    collections::HashMap,
    env, fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, anyhow, bail};
use etcetera::BaseStrategy;
use regex_lite::Regex;
use serde_json::{Map, Value};

use super::{
    Config, ConfigError, as_typed,
    environment::{self, Override},
    spelling,
};
use crate::util::{text, yaml::Yaml};

/// Where settings come from, apart from the defaults.
#[derive(Clone, Default)]
pub struct Sources {
    pub file: Option<ConfigFile>,
    pub variables: Vec<(String, String)>,
    /// The command-line flags, as pairs of config key and value. A flag has the same name as its key.
    pub flags: Vec<(&'static str, String)>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
}

pub struct Loaded {
    pub config: Config,
    pub sources: Sources,
    /// The caller logs these, because the log cannot start until the config has been read.
    pub warnings: Vec<String>,
}

impl ConfigFile {
    /// Reads the file at `path`. Without a path, it reads the default file if that exists.
    pub fn read(path: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let default = || default_files().into_iter().find(|file| file.exists());
        let Some(path) = path.map(Path::to_owned).or_else(default) else { return Ok(None) };
        let bytes = fs::read(&path).with_context(|| format!("cannot read the config {}", path.display()))?;
        Ok(Some(Self { path, text: text::decode(&bytes).into_owned() }))
    }
}

impl Sources {
    /// Collects the process's variables and [reads](ConfigFile::read) the config file.
    pub fn gather(path: Option<&Path>) -> anyhow::Result<Self> {
        let variables =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(Self { file: ConfigFile::read(path)?, variables: variables.collect(), flags: Vec::new() })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| file.path.as_path())
    }

    /// Names the config file for the user, or else says where one would be read.
    pub fn describe_file(&self) -> String {
        match (self.path(), default_files().first()) {
            (Some(path), _) => path.display().to_string(),
            (None, Some(default)) => {
                let near_miss = ["yml", "yaml.txt"].into_iter().find(|end| default.with_extension(end).exists());
                let hint =
                    near_miss.map(|end| format!("; config.{end} is not read until you rename it")).unwrap_or_default();
                format!("no file at {}, so the defaults apply{hint}", default.display())
            }
            (None, None) => "no file, so the defaults apply".to_owned(),
        }
    }

    pub fn load(self) -> anyhow::Result<Loaded> {
        let name = self.path().map(|path| path.display().to_string()).unwrap_or_default();
        let text = self.file.as_ref().map_or("", |file| &file.text);
        let Yaml { value, lines } = Yaml::parse(text).map_err(|problem| anyhow!("{name}, {problem}"))?;
        let mut settings = match value {
            Value::Object(settings) => settings,
            Value::Null => Map::new(),
            _ => bail!("{name}, line 1: expected settings in the form `key: value`"),
        };
        let mut origins: HashMap<_, _> =
            lines.into_iter().map(|(key, line)| (key, format!("{name}, line {line}"))).collect();

        let mut warnings = Vec::new();
        let mut overrides = environment::overrides(&self.variables, &mut warnings)?;
        for (key, value) in &self.flags {
            overrides.push(Override { key: key.to_string(), origin: format!("--{key}"), value: value.as_str().into() });
        }
        for Override { key, origin, value } in overrides {
            set(&mut settings, &key, value);
            origins.retain(|other, _| !other.starts_with(&format!("{key}.")));
            origins.insert(key, origin);
        }
        let config = deserialize_config(settings, &mut warnings).map_err(|error| with_origin(&error, &origins))?;
        Ok(Loaded { config, sources: self, warnings })
    }
}

fn deserialize_config(mut settings: Map<String, Value>, warnings: &mut Vec<String>) -> Result<Config, ConfigError> {
    check_spaces(&settings, "")?;
    check_colons(&settings, "")?;
    spelling::reject_misplaced_token(&settings)?;
    drop_blanks(&mut settings);
    flatten_models(&mut settings);
    quote_ports(&mut settings);
    coerce_replay(&mut settings, warnings);

    let (config, unknown) = deserialize(settings.into())?;
    let ignored = spelling::reject_misspellings(unknown)?;
    if !ignored.is_empty() {
        warnings.push(format!(
            "pixgate has no use for these config keys, and ignores them: {}",
            ignored.join(", ").escape_debug()
        ));
    }
    config.check(warnings)?;
    Ok(config)
}

/// Returns the config, and the keys that it has no place for. Each further attempt follows a change to one value, and a
/// value changes only once.
fn deserialize(mut settings: Value) -> Result<(Config, Vec<String>), ConfigError> {
    loop {
        let mut unknown = Vec::new();
        let mut collect = |path: serde_ignored::Path<'_>| unknown.push(path.to_string().replace(".?", ""));
        let error = match serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&settings, &mut collect)) {
            Ok(config) => return Ok((config, unknown)),
            Err(error) => error,
        };
        if !as_typed::reinterpret(&mut settings, error.path()) {
            let key = error.path().to_string();
            let problem = in_plain_words(&without_secrets(&key, &error.into_inner().to_string()));
            let hint = if key.ends_with("_bytes") { ", or a size such as 300kB or 1MiB" } else { "" };
            return Err(ConfigError::new(key, problem + hint));
        }
    }
}

/// Prefixes `error` with the line or variable that set its key, or else with that of the nearest enclosing section.
fn with_origin(error: &ConfigError, origins: &HashMap<String, String>) -> anyhow::Error {
    let key = &error.key;
    let sections = key.rmatch_indices(['.', '[']).map(|(at, _)| &key[..at]);
    match [key.as_str()].into_iter().chain(sections).find_map(|key| origins.get(key)) {
        // The message starts with the key, which is also the flag's name.
        Some(origin) if origin.starts_with("--") => anyhow!("--{error}"),
        Some(origin) => anyhow!("{origin}: {error}"),
        None => anyhow!("{error}"),
    }
}

/// Removes the quoted value from a serde error if it could be an API key that was put under the wrong setting.
fn without_secrets(key: &str, problem: &str) -> String {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)^(invalid \w+: [\w ]+?|unknown variant) ["`](.*)["`], expected"#)
            .expect("the pattern is valid")
    });
    const LONGEST_HARMLESS: usize = 12;
    let Some(found) = QUOTED.captures(problem) else { return problem.to_owned() };
    let section_has_secrets = key.starts_with("access") || key.starts_with("auxiliary");
    if section_has_secrets || found[2].len() > LONGEST_HARMLESS {
        QUOTED.replace(problem, "$1, expected").into_owned()
    } else {
        problem.to_owned()
    }
}

/// Replaces the Rust types in a serde error with words that the author of a config file knows.
fn in_plain_words(problem: &str) -> String {
    const TYPES: [(&str, &str); 8] = [
        ("a nonzero u32", "a whole number above 0"),
        ("a nonzero usize", "a whole number above 0"),
        ("i64", "a whole number"),
        ("a string", "text, which needs quotes if it looks like a number"),
        ("usize", "a whole number, 0 or more"),
        ("u64", "a whole number, 0 or more"),
        ("u32", "a whole number, 0 or more"),
        ("u8", "a whole number, 0 or more"),
    ];
    if problem == "invalid type: map, expected a string" {
        return "expected one value on the same line, not a section".to_owned();
    }
    for (name, words) in TYPES {
        if let Some(start) = problem.strip_suffix(name) {
            return format!("{start}{words}");
        }
    }
    if let Some((start, _)) = problem.split_once("expected struct ") {
        return format!("{start}expected a section of indented keys");
    }
    problem.replace("a boolean", "true or false").replace("a sequence", "a list such as [a, b]")
}

/// Sets a dotted key, and creates the sections that lead to it.
fn set(settings: &mut Map<String, Value>, key: &str, value: Value) {
    let Some((section, rest)) = key.split_once('.') else {
        settings.insert(key.to_owned(), value);
        return;
    };
    let mut inner = settings.remove(section).and_then(|inner| inner.as_object().cloned()).unwrap_or_default();
    set(&mut inner, rest, value);
    settings.insert(section.to_owned(), inner.into());
}

/// Catches text that was copied from a web page. YAML reads a no-break space as part of the key, so a line that is
/// indented with them only seems to be in its section.
fn check_spaces(settings: &Map<String, Value>, section: &str) -> Result<(), ConfigError> {
    let is_odd_space = |c: char| {
        (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
    };
    for (key, value) in settings {
        if key.starts_with(is_odd_space) || key.ends_with(is_odd_space) {
            let problem = "this line has a no-break or invisible space; type it again with ordinary spaces";
            return Err(ConfigError::new(format!("{section}{key}"), problem));
        }
        if let Value::Object(inner) = value {
            check_spaces(inner, &format!("{section}{key}."))?;
        }
    }
    Ok(())
}

/// Catches a missing space: YAML reads `{token:abc}` as one key without a value. Only a model's name may have a colon.
fn check_colons(settings: &Map<String, Value>, section: &str) -> Result<(), ConfigError> {
    for (key, value) in settings {
        if let Value::Object(inner) = value {
            check_colons(inner, &format!("{section}{key}."))?;
        } else if value.is_null()
            && section != "models."
            && let Some((name, _)) = key.split_once(':')
        {
            return Err(ConfigError::new(format!("{section}{name}"), "put a space after the colon"));
        }
    }
    Ok(())
}

/// Removes empty sections, nulls and empty strings, so that their defaults apply. Hermes writes `""` for an unset key.
fn drop_blanks(settings: &mut Map<String, Value>) {
    settings.retain(|_, value| !value.is_null() && value.as_str() != Some(""));
    settings.values_mut().filter_map(Value::as_object_mut).for_each(drop_blanks);
}

/// Lets a model's entry nest its keys under `agent` or `vision`, as the top level does.
fn flatten_models(settings: &mut Map<String, Value>) {
    for entry in model_entries(settings) {
        for section in ["agent", "vision"] {
            if let Some(keys) = entry.get(section).and_then(Value::as_object).cloned() {
                entry.remove(section);
                entry.extend(keys);
            }
        }
    }
}

/// Turns a bare port, which YAML reads as a number, into the text that these keys hold.
fn quote_ports(settings: &mut Map<String, Value>) {
    for (key, value) in settings {
        match value {
            Value::Number(port) if ["listen", "upstream", "url", "base_url"].contains(&key.as_str()) => {
                *value = port.to_string().into();
            }
            Value::Object(section) => quote_ports(section),
            _ => {}
        }
    }
}

/// Replaces an invalid `replay_recent_images` with 0 and warns, as Hermes does.
fn coerce_replay(settings: &mut Map<String, Value>, warnings: &mut Vec<String>) {
    let mut coerce = |section: &mut Map<String, Value>| {
        let Some(value) = section.get_mut("replay_recent_images") else { return };
        let count = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
        if count.is_none() {
            warnings.push("replay_recent_images is not a whole number of 0 or more, so it counts as 0".to_owned());
        }
        *value = count.unwrap_or(0).min(u32::MAX.into()).into();
    };
    model_entries(settings).for_each(&mut coerce);
    if let Some(vision) = settings.get_mut("vision").and_then(Value::as_object_mut) {
        coerce(vision);
    }
}

fn model_entries(settings: &mut Map<String, Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    let models = settings.get_mut("models").and_then(Value::as_object_mut);
    models.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut)
}

/// Returns the places where the config file may be. macOS has two: `~/Library/Application Support` and `~/.config`.
fn default_files() -> Vec<PathBuf> {
    let native = etcetera::base_strategy::choose_native_strategy()
        .map(|folders| if cfg!(target_os = "macos") { folders.data_dir() } else { folders.config_dir() });
    let usual = etcetera::choose_base_strategy().map(|folders| folders.config_dir());
    [native, usual].into_iter().flatten().map(|folder| folder.join("pixgate").join("config.yaml")).collect()
}

/// Returns the store's default folder, or `None` if the user has no home folder.
pub fn state_folder() -> Option<PathBuf> {
    let folders = etcetera::base_strategy::choose_native_strategy().ok()?;
    // On Windows the cache folder is in the local profile, so the store is not copied to other machines.
    let fallback = if cfg!(windows) { folders.cache_dir() } else { folders.data_dir() };
    Some(folders.state_dir().unwrap_or(fallback).join("pixgate"))
}
