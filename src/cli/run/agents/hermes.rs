//! Hermes has a base URL variable for each provider. Setting one can change which provider it picks and which key it
//! sends, so we set only the variable of the provider that the user chose.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Context, Plan};
use crate::{cli::run::context::overlay, domain::dialect::Dialect, util::yaml::Yaml};

/// Each row has Hermes's name for a provider, its variable, our name for it, and the path that Hermes expects in a base
/// URL.
const PROVIDERS: [(&str, &str, &str, &str); 6] = [
    ("openai-api", "OPENAI_BASE_URL", "openai", "/v1"),
    ("anthropic", "ANTHROPIC_BASE_URL", "anthropic", ""),
    ("openrouter", "OPENROUTER_BASE_URL", "openrouter", "/v1"),
    ("deepseek", "DEEPSEEK_BASE_URL", "deepseek", "/v1"),
    ("xai", "XAI_BASE_URL", "xai", "/v1"),
    ("custom", "CUSTOM_BASE_URL", "custom", "/v1"),
];

/// The name of the provider that we define for any other upstream.
const OURS: &str = "pixgate";

/// Hermes puts the config in this folder on top of the user's. It is the only way to change a setting for one run.
const MANAGED_FOLDER: &str = "HERMES_MANAGED_DIR";

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    plan.decline_mcp(context, "Hermes has a vision_analyze of its own");
    let home = home(context);
    let config = context.text(home.join("config.yaml")).and_then(|text| Yaml::parse(&text).ok()).unwrap_or_default();
    let config = config.value;
    let usual = context.flags(&["--provider"]).pop().map(|flag| flag.value);
    let usual = usual.or(config["model"]["provider"].as_str()).or(context.var("HERMES_INFERENCE_PROVIDER"));

    let mut layer = Value::Null;
    let provider = choose_provider(context, usual, plan)?;
    if provider == Some(OURS) {
        plan.routes.require_dialect("Hermes", Dialect::Chat)?;
        let route = plan.routes.keyed()?;
        layer = json!({ "providers": { OURS: { "base_url": route.url + "/v1", "api_key": route.key } } });
        // Without any provider in its config, Hermes starts its first-run questions.
        if config["model"]["provider"].as_str().is_none_or(str::is_empty) {
            layer["model"] = json!({ "provider": OURS });
        }
    } else if let Err(cause) = set_base_url(context, &home, provider, &config["model"], plan) {
        return plan.go_direct("Hermes", &cause);
    }
    if !has_chosen_who_sees(&config) {
        overlay(&mut layer, json!({ "model": { "supports_vision": true } }));
    }

    if !is_managed(context) && !layer.is_null() {
        plan.add_file(context, "config.yaml", layer.to_string());
        plan.set(MANAGED_FOLDER, context.scratch.display().to_string());
    } else if !layer.is_null() {
        ensure!(
            provider != Some(OURS),
            "an administrator manages Hermes's config, so pixgate cannot add a provider to it"
        );
        plan.notices.push("Hermes withholds images from a text-only model; set model.supports_vision: true".to_owned());
    }
    Ok(())
}

fn home(context: &Context) -> PathBuf {
    let mut home = context.folder("HERMES_HOME", ".hermes");
    let active = context.text(home.join("active_profile"));
    let profile = context.flags(&["-p", "--profile"]).pop().map(|flag| flag.value).or(active.as_deref().map(str::trim));
    if let Some(profile) = profile.filter(|name| !["", "default"].contains(name)) {
        home.extend(["profiles", profile]);
    }
    home
}

/// Returns the provider that Hermes will use, and makes that the upstream if the upstream is a known provider.
fn choose_provider<'a>(context: &Context, usual: Option<&'a str>, plan: &mut Plan) -> anyhow::Result<Option<&'a str>> {
    let Some(chosen) = plan.routes.chosen().filter(|chosen| chosen.url.is_some()) else { return Ok(usual) };
    let name = PROVIDERS.iter().find(|(_, _, ours, _)| *ours == chosen.name).map_or(OURS, |(name, ..)| name);
    if usual == Some(name) || (usual == Some("custom") && !plan.routes.has_flag()) {
        return Ok(usual);
    }
    let is_chat =
        context.options().first().is_none_or(|first| first == "chat" || first.to_string_lossy().starts_with('-'));
    ensure!(is_chat, "only `hermes chat` can be given another provider for one run; choose it in Hermes's config");
    let mut args = vec![format!("--provider={name}")];
    if context.flags(&["-m", "--model"]).is_empty() {
        args.extend(plan.usual_model("--model").map(|model| format!("--model={model}")));
    }
    plan.insert_args(context.options().len(), args);
    Ok(Some(name))
}

fn set_base_url(
    context: &Context,
    home: &Path,
    chosen: Option<&str>,
    model: &Value,
    plan: &mut Plan,
) -> Result<(), String> {
    let Some(&(name, variable, provider, suffix)) = PROVIDERS.iter().find(|(name, ..)| Some(*name) == chosen) else {
        let names = PROVIDERS.map(|(name, ..)| name).join(", ");
        return Err(format!("it can be pointed at pixgate for one run only with a --provider of {names}"));
    };
    if context.dotenv(home.join(".env"), variable).is_some() {
        return Err(format!("{variable} in {} beats the environment; export it instead", home.join(".env").display()));
    }
    let configured = model["base_url"].as_str().filter(|url| !url.is_empty() && model["provider"] == name);
    let users_url = match name {
        "anthropic" if configured.is_some() => return Err("model.base_url in its config beats the environment".into()),
        "openrouter" => context.var(variable),
        _ => context.var(variable).or(configured),
    };
    if name == "custom" && model["api_key"].is_null() && users_url.is_some_and(|url| url.starts_with("https:")) {
        return Err("it picks a custom provider's key by the host; set model.api_key in its config".into());
    }

    let url = match users_url {
        Some(base_url) => plan.reroute(variable, base_url),
        None => plan.routes.sole_provider(provider).map(|url| url + suffix),
    };
    if let Some(url) = url {
        plan.set(variable, url);
    }
    Ok(())
}

/// Whether the user has said if the model sees, or has given Hermes a describer, which may have been chosen for privacy.
fn has_chosen_who_sees(config: &Value) -> bool {
    let is_set = |key| config["auxiliary"]["vision"][key].as_str().is_some_and(|value| !["", "auto"].contains(&value));
    !config["model"]["supports_vision"].is_null() || ["provider", "model", "base_url"].into_iter().any(is_set)
}

/// Our folder would take the place of an administrator's.
fn is_managed(context: &Context) -> bool {
    let folder = Path::new(context.var(MANAGED_FOLDER).unwrap_or("/etc/hermes"));
    ["config.yaml", ".env"].iter().any(|name| context.text(folder.join(name)).is_some())
}
