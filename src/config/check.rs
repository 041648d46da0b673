//! Checks the config while it is loaded, when an error can still be traced to its line.

use std::path::Path;

use super::{
    Config, ConfigError,
    auxiliary::Server,
    resolve::{is_url_safe, provider},
};

impl Config {
    pub(super) fn check(&self, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
        self.address()?;
        self.router()?;
        self.check_paths()?;
        self.store_location()?;
        self.auxiliary_servers().iter().try_for_each(|server| check_server(server, warnings))?;
        if self.upstream.is_none()
            && let Some(profile) = &self.profile
        {
            provider("profile", profile)?;
            warnings.push("profile has no effect, since upstream is not set".to_owned());
        }
        if let Some(token) = &self.access.token
            && !token.bytes().all(is_url_safe)
        {
            return Err(ConfigError::new(
                "access.token",
                "it has to fit in a URL, so use only letters, digits, - and _",
            ));
        }
        self.check_timeouts()
    }

    fn check_paths(&self) -> Result<(), ConfigError> {
        let store = self.store.iter().map(|store| ("store", Path::new(store)));
        let ca_file = self.ca_file.iter().map(|file| ("ca_file", file.as_path()));
        let folders = self.analyze.allowed_folders.iter().map(|folder| ("analyze.allowed_folders", folder.as_path()));
        for (key, path) in store.chain(ca_file).chain(folders) {
            let path = path.to_string_lossy();
            // In double quotes, YAML reads the \t of C:\temp as a tab.
            if path.contains(char::is_control) {
                return Err(ConfigError::new(key, "put a Windows path in single quotes"));
            }
            if path.starts_with(['$', '%']) {
                return Err(ConfigError::new(key, "variables are not expanded here, but ~ is"));
            }
        }
        Ok(())
    }

    fn check_timeouts(&self) -> Result<(), ConfigError> {
        for (key, timeout) in [
            ("auxiliary.vision.timeout", self.auxiliary.vision.timeout),
            ("auxiliary.transcription.timeout", self.auxiliary.transcription.timeout),
            ("fetch.timeout", self.fetch.timeout),
            ("limits.client_timeout", self.limits.client_timeout),
            ("limits.image_time", self.limits.image_time),
        ] {
            if timeout.0.is_zero() {
                return Err(ConfigError::new(key, "expected a time above 0"));
            }
        }
        Ok(())
    }
}

fn check_server(server: &Server<'_>, warnings: &mut Vec<String>) -> Result<(), ConfigError> {
    let Server { section, provider, .. } = server;
    if server.upstream()?.is_none() {
        if !provider.eq_ignore_ascii_case("auto") {
            warnings.push(format!("{section}.provider: {provider} is a provider of Hermes, and counts as auto"));
        }
    } else if let (None, Some(name)) = (server.key(), server.key_variables().first()) {
        // People put the key itself in `api_key_env`, so the value is shown only if it looks like a variable's name.
        let is_name = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        let shown = if is_name { format!(": {name}") } else { String::new() };
        warnings.push(format!("the variable that should hold the key of {section} is not set{shown}"));
    }
    Ok(())
}
