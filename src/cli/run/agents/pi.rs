//! pi reads no base URL from the environment, so we load an extension (`pi.js`) that changes its models' URLs for this
//! run.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{Context, Plan};
use crate::{
    cli::run::context::{McpServer, members},
    domain::{dialect::Dialect, json::quote},
};

const EXTENSION: &str = include_str!("pi.js");

/// Each row has the base URL of some of pi's built-in models, pi's name for the provider, ours, and the path that pi
/// expects in a base URL.
const PROVIDERS: [(&str, &str, &str, &str); 10] = [
    ("https://chatgpt.com/backend-api", "openai-codex", "codex", "/backend-api"),
    ("https://api.openai.com/v1", "openai", "openai", "/v1"),
    ("https://api.anthropic.com", "anthropic", "anthropic", ""),
    ("https://generativelanguage.googleapis.com/v1beta", "google", "gemini", "/v1beta"),
    ("https://openrouter.ai/api/v1", "openrouter", "openrouter", "/v1"),
    ("https://openrouter.ai/api", "openrouter", "openrouter", ""),
    ("https://api.deepseek.com", "deepseek", "deepseek", ""),
    ("https://api.groq.com/openai/v1", "groq", "groq", "/v1"),
    ("https://api.x.ai/v1", "xai", "xai", "/v1"),
    ("https://api.mistral.ai", "mistral", "mistral", ""),
];

/// The name of the provider that we define for any other upstream.
const OURS: &str = "pixgate";

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    let mut routes = BTreeMap::new();
    for (base_url, _, provider, suffix) in PROVIDERS {
        routes.insert(base_url, plan.routes.provider(provider).map(|url| url + suffix));
    }

    let folder = match context.flags(&["--agent-dir"]).pop() {
        Some(flag) => flag.value.into(),
        None => context.folder("PI_CODING_AGENT_DIR", ".pi/agent"),
    };
    let models = context.json(folder.join("models.json"));
    for (name, provider) in members(&models["providers"]) {
        let entries = provider["models"].as_array().into_iter().flatten().chain([provider]);
        for base_url in entries.filter_map(|entry| entry["baseUrl"].as_str()) {
            routes.insert(base_url, plan.reroute(&format!("a baseUrl of pi's provider {name:?}"), base_url));
        }
    }

    let (mut args, provider) = select_chosen_provider(context, &folder, &models["providers"], plan)?;
    let settings = json!({ "routes": routes, "provider": provider, "server": context.mcp.as_ref().map(mcp_server) });
    let extension = EXTENSION.replacen(r#""SETTINGS""#, &quote(&settings.to_string()), 1);
    args.extend(["--extension".to_owned(), plan.add_file(context, "pixgate.js", extension)]);
    // The flags go last, because pi accepts a subcommand only as its first argument.
    plan.insert_args(context.options().len(), args);
    Ok(())
}

/// Returns the flags that select the chosen provider, and its definition if pi has none. A provider that the command
/// line names stays selected.
fn select_chosen_provider(
    context: &Context,
    folder: &Path,
    own: &Value,
    plan: &mut Plan,
) -> anyhow::Result<(Vec<String>, Value)> {
    let Some(chosen) = plan.routes.chosen().filter(|chosen| chosen.url.is_some()) else {
        return Ok(Default::default());
    };
    let named = context.flags(&["--model"]).pop().map(|flag| flag.value);
    let is_provider = |name: &str| own[name].is_object() || PROVIDERS.iter().any(|(_, pis, ..)| *pis == name);
    // The names of OpenRouter's own models start with their maker's.
    let has_prefix = named.and_then(|model| model.split_once('/')).is_some_and(|(prefix, _)| is_provider(prefix));
    if !context.flags(&["--provider"]).is_empty() || (has_prefix && chosen.name != "openrouter") {
        return Ok(Default::default());
    }
    let pis_name = PROVIDERS.iter().find(|(_, _, ours, _)| *ours == chosen.name).map(|(_, name, ..)| *name);
    let is_default = context.json(folder.join("settings.json"))["defaultProvider"] == pis_name.unwrap_or(&chosen.name);
    let model = if named.is_some() || is_default { named } else { plan.selecting_model("--model")? };
    let Some(model) = model else { return Ok(Default::default()) };
    let flags = |provider: &str| ["--provider", provider, "--model", model].map(str::to_owned).to_vec();
    if let Some(name) = pis_name {
        return Ok((flags(name), Value::Null));
    }

    plan.routes.require_dialect("pi", Dialect::Chat)?;
    let route = plan.routes.keyed()?;
    // These are the figures that pi assumes for a model in `models.json`.
    let model = json!({
        "id": model, "name": model, "reasoning": false, "input": ["text", "image"], "contextWindow": 128_000,
        "maxTokens": 16_384, "cost": { "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0 },
    });
    let config =
        json!({ "baseUrl": route.url + "/v1", "apiKey": route.key, "api": "openai-completions", "models": [model] });
    Ok((flags(OURS), json!({ "name": OURS, "config": config })))
}

fn mcp_server(McpServer { command, args, variables }: &McpServer) -> Value {
    let env: BTreeMap<_, _> = variables.iter().map(|name| (name, format!("${{{name}}}"))).collect();
    json!({ "name": McpServer::NAME, "config": { "command": command, "args": args, "env": env, "exposure": "direct" } })
}
