//! Codex ignores `OPENAI_BASE_URL`, so we override its settings with `-c`.

use std::path::Path;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Context, Plan};
use crate::{
    cli::run::context::{McpServer, members, overlay},
    domain::{dialect::Dialect, provider::BaseUrl},
    server::proxy::CODEX_PATH,
};

const OVERRIDE_FLAGS: &[&str] = &["-c", "--config"];

/// The variable in which Codex finds the key of the provider that we define.
const KEY_VARIABLE: &str = "CODEX_PIXGATE_KEY";

type Overrides = Vec<(String, Value)>;

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    // Other users of the machine can read a command line, and Codex takes its base URL in no other way.
    plan.routes.leave_out_token();
    let settings = settings(context);
    let mut overrides = chosen_provider(context, &settings, plan)?;

    let openai = match settings["openai_base_url"].as_str().filter(|url| !url.is_empty()) {
        Some(base_url) => plan.reroute("openai_base_url", base_url),
        None => Some(openai_url(context, &settings, plan, !overrides.is_empty())?),
    };
    overrides.extend(openai.map(|url| ("openai_base_url".to_owned(), json!(url))));

    // Every provider is rerouted, because a resumed session keeps its own. A name with a dot cannot be written in `-c`.
    for (name, provider) in members(&settings["model_providers"]).filter(|(name, _)| !name.contains(['.', '='])) {
        let key = format!("model_providers.{name}.base_url");
        let url = provider["base_url"].as_str().and_then(|base_url| plan.reroute(&key, base_url));
        overrides.extend(url.map(|url| (key, json!(url))));
    }

    if let Some(catalogue) = catalogue_with_images(context, &settings) {
        let path = plan.add_file(context, "models.json", catalogue.to_string());
        overrides.push(("model_catalog_json".to_owned(), json!(path)));
    }

    if let Some(McpServer { command, args, variables }) = &context.mcp {
        let server = [("command", json!(command)), ("args", json!(args)), ("env_vars", json!(variables))];
        overrides.extend(server.map(|(key, value)| (format!("mcp_servers.{}.{key}", McpServer::NAME), value)));
    }

    // Our overrides go after the user's, because the last one wins. JSON strings and arrays are also valid TOML.
    let position = context.flags(OVERRIDE_FLAGS).last().map_or(0, |flag| flag.span.end);
    let args = overrides.into_iter().flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]);
    plan.insert_args(position, args);
    Ok(())
}

/// Defines and selects a provider for the upstream, if that needs a key of its own. Codex sends no login to such a
/// provider, and does not try WebSocket there.
fn chosen_provider(context: &Context, settings: &Value, plan: &mut Plan) -> anyhow::Result<Overrides> {
    let Some(chosen) = plan.routes.chosen() else { return Ok(Vec::new()) };
    let users_url = match settings["model_provider"].as_str().filter(|name| *name != "openai") {
        // A built-in provider, such as Bedrock, has no base URL here.
        Some(name) => Some(settings["model_providers"][name]["base_url"].as_str().unwrap_or_default()),
        None => settings["openai_base_url"].as_str().filter(|url| !url.is_empty()),
    };
    if users_url.is_some_and(|url| !plan.routes.overrules(url)) {
        return Ok(Vec::new());
    }
    plan.routes.require_dialect("Codex", Dialect::Responses)?;

    let login = login(context);
    let own_key = context.var("CODEX_API_KEY").or(login["OPENAI_API_KEY"].as_str()).filter(|_| users_url.is_none());
    // Codex does not read `OPENAI_API_KEY`, and would send its ChatGPT login to OpenAI's API.
    let lacks_openai_key = chosen.takes_keys_of("openai") && own_key.is_none() && plan.routes.can_supply_key();
    if users_url.is_none() && !plan.routes.replaces_login("openai", None) && !lacks_openai_key {
        return Ok(Vec::new());
    }
    if let Some(key) = own_key {
        plan.routes.offer_key(key);
    }
    let route = plan.routes.keyed()?;
    plan.set(KEY_VARIABLE, route.key);

    let id = format!("pixgate-{}", chosen.name.replace('.', "-"));
    let fields = [("name", &*chosen.name), ("base_url", &format!("{}/v1", route.url)), ("env_key", KEY_VARIABLE)];
    let mut overrides = fields.map(|(field, value)| (format!("model_providers.{id}.{field}"), json!(value))).to_vec();
    overrides.push(("model_provider".to_owned(), json!(id)));
    let has_model = !context.flags(&["-m", "--model"]).is_empty()
        || context.flags(OVERRIDE_FLAGS).iter().any(|flag| flag.value.starts_with("model="))
        || (users_url.is_none() && settings["model"].as_str().is_some_and(|model| !model.starts_with("gpt-")));
    if !has_model && !lacks_openai_key {
        overrides.extend(plan.usual_model("--model").map(|model| ("model".to_owned(), json!(model))));
    }
    Ok(overrides)
}

/// Returns the base URL for Codex's built-in provider, which a resumed session may use even if another is selected.
fn openai_url(context: &Context, settings: &Value, plan: &mut Plan, has_provider: bool) -> anyhow::Result<String> {
    let is_replaced = !has_provider && !plan.routes.replaces_login("openai", None);
    if is_replaced && let Some(url) = plan.routes.upstream() {
        let is_backend = plan.routes.destination("codex").is_some_and(|upstream| upstream.url.path() == CODEX_PATH);
        return Ok(url + if is_backend { CODEX_PATH } else { "/v1" });
    }
    let has_key = context.var("CODEX_API_KEY").is_some() || login(context)["OPENAI_API_KEY"].is_string();
    if !has_provider && !has_key && settings["model_provider"].as_str().is_none_or(|name| name == "openai") {
        require_usual_backend(context, settings, plan)?;
    }
    // The login may be in a keyring, so only the request itself shows whether it uses ChatGPT or an API key.
    Ok(plan.routes.openai_or_chatgpt() + CODEX_PATH)
}

/// Fails if `chatgpt_base_url` keeps a login's turns on another backend, while we would send them to chatgpt.com.
fn require_usual_backend(context: &Context, settings: &Value, plan: &Plan) -> anyhow::Result<()> {
    let requirements = context.text("/etc/codex/requirements.toml").unwrap_or_default();
    let requirements: Value = toml::from_str(&requirements).unwrap_or_default();
    let backend = requirements["chatgpt_base_url"].as_str().or(settings["chatgpt_base_url"].as_str());
    let Some(backend) = backend.and_then(|url| url.parse::<BaseUrl>().ok()) else { return Ok(()) };
    let Some(ours) = plan.routes.destination("codex") else { return Ok(()) };
    ensure!(
        ours.url.same_origin(&backend) || ours.url.authority() != "chatgpt.com",
        "chatgpt_base_url keeps Codex on {}, so it was not started. Set upstreams.codex.url in pixgate's config to \
         https://{0}{CODEX_PATH}",
        backend.authority()
    );
    Ok(())
}

fn login(context: &Context) -> Value {
    context.json(context.folder("CODEX_HOME", ".codex").join("auth.json"))
}

/// Merges the layers of config that can name a provider. Codex does not allow that in a project's own file.
fn settings(context: &Context) -> Value {
    let home = context.folder("CODEX_HOME", ".codex");
    let mut files = vec![Path::new("/etc/codex/config.toml").to_owned()];
    if !context.has_switch(&["--ignore-user-config"]) {
        files.push(home.join("config.toml"));
    }
    if let Some(profile) = context.flags(&["-p", "--profile"]).last() {
        files.push(home.join(format!("{}.config.toml", profile.value)));
    }

    let mut settings = Value::Null;
    for text in files.iter().filter_map(|file| context.text(file)) {
        overlay(&mut settings, toml::from_str(&text).unwrap_or_default());
    }
    for (key, value) in context.flags(OVERRIDE_FLAGS).iter().filter_map(|flag| flag.value.split_once('=')) {
        let parsed = toml::from_str::<Value>(&format!("value={value}")).map(|mut table| table["value"].take());
        let value = parsed.unwrap_or_else(|_| json!(value.trim().trim_matches(['"', '\''])));
        overlay(&mut settings, key.trim().rsplit('.').fold(value, |inner, name| json!({ name: inner })));
    }
    settings
}

/// Returns a copy of the user's model catalogue in which every model accepts images, or `None` if no change is needed.
/// Codex strips the images for any other model.
fn catalogue_with_images(context: &Context, settings: &Value) -> Option<Value> {
    let path = settings["model_catalog_json"].as_str()?;
    let mut catalogue = match path.strip_prefix("~/") {
        Some(path) => context.json(context.home.join(path)),
        None => context.json(context.folder("CODEX_HOME", ".codex").join(path)),
    };
    let mut changed = false;
    for model in catalogue.get_mut("models")?.as_array_mut()? {
        let inputs = model.get_mut("input_modalities").and_then(Value::as_array_mut);
        if let Some(inputs) = inputs
            && !inputs.contains(&json!("image"))
        {
            inputs.push(json!("image"));
            changed = true;
        }
    }
    changed.then_some(catalogue)
}
