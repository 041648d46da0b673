//! OpenClaw reads no base URL from the environment, but a variable names its config file. So we give it a copy with our
//! changes.

use std::{env, path::Path};

use serde_json::{Value, json};

use super::{Context, Plan};
use crate::{
    cli::run::context::{members, overlay},
    domain::dialect::Dialect,
};

const CONFIG_PATH: &str = "OPENCLAW_CONFIG_PATH";
const INCLUDE_ROOTS: &str = "OPENCLAW_INCLUDE_ROOTS";
const INCLUDE: &str = "$include";

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    plan.decline_mcp(context, "add `pixgate mcp` to its settings");
    if context.has_switch(&["--dev"]) || !context.flags(&["--profile", "--config"]).is_empty() {
        return plan
            .go_direct("OpenClaw", &format!("a flag chooses its config; name that file in {CONFIG_PATH} instead"));
    }
    let usual = || context.folder("OPENCLAW_STATE_DIR", ".openclaw").join("openclaw.json");
    let file = context.var(CONFIG_PATH).map_or_else(usual, |path| context.cwd.join(path));
    let mut config = if context.text(&file).is_some() { context.json(&file) } else { json!({}) };
    let includes_providers =
        [&config, &config["models"], &config["models"]["providers"]].map(|it| !it[INCLUDE].is_null());
    if !config.is_object() || includes_providers.contains(&true) {
        return plan.go_direct("OpenClaw", "its config cannot be read, or takes its providers from another file");
    }

    keep_destinations(&mut config, plan);
    add_chosen_provider(context, &mut config, plan)?;
    let folder = file.parent().unwrap_or(&context.cwd);
    make_includes_absolute(&mut config, folder);
    let path = plan.add_file(context, "openclaw.json", config.to_string());
    plan.set(CONFIG_PATH, path);
    // A change to the copy would be lost.
    plan.set("OPENCLAW_CONFIG_READONLY", "1");
    let roots = env::split_paths(context.var(INCLUDE_ROOTS).unwrap_or_default()).filter(|root| root.is_absolute());
    plan.set(INCLUDE_ROOTS, env::join_paths(roots.chain([folder.to_owned()]))?.to_string_lossy());
    Ok(())
}

/// Puts pixgate before each provider that has a base URL, and declares that its models take images.
fn keep_destinations(config: &mut Value, plan: &mut Plan) {
    let providers = config.pointer_mut("/models/providers").and_then(Value::as_object_mut);
    for (id, provider) in providers.into_iter().flatten() {
        let setting = format!("the baseUrl of OpenClaw's provider {id:?}");
        let Some(url) = provider["baseUrl"].as_str().and_then(|url| plan.reroute(&setting, url)) else { continue };
        provider["baseUrl"] = url.into();
        let models = provider.get_mut("models").and_then(Value::as_array_mut).into_iter().flatten();
        for model in models.filter(|model| model["baseUrl"].is_null()).filter_map(Value::as_object_mut) {
            if let Some(inputs) = model.entry("input").or_insert(json!(["text"])).as_array_mut()
                && !inputs.contains(&json!("image"))
            {
                inputs.push(json!("image"));
            }
        }
    }
}

/// Defines the chosen provider under its own name unless the config does, and selects it unless a flag names a model.
fn add_chosen_provider(context: &Context, config: &mut Value, plan: &mut Plan) -> anyhow::Result<()> {
    let Some(chosen) = plan.routes.chosen() else { return Ok(()) };
    let id = chosen.name.as_str();
    let flag = context.flags(&["--model"]).pop().map(|flag| flag.value);
    let default = &config["agents"]["defaults"]["model"];
    let selected = flag.or(default["primary"].as_str()).or(default.as_str());
    let mut model = selected.and_then(|model| model.strip_prefix(id)?.strip_prefix('/')).map(str::to_owned);
    if model.is_none() && flag.is_none() {
        model = plan.selecting_model(&format!("--model {id}/NAME"))?.map(str::to_owned);
        let primary = model.as_ref().map(|model| json!({ "primary": format!("{id}/{model}") }));
        overlay(
            config,
            primary.map(|model| json!({ "agents": { "defaults": { "model": model } } })).unwrap_or_default(),
        );
    }
    let is_defined = members(&config["models"]["providers"]).any(|(name, it)| name == id && it["baseUrl"].is_string());
    let Some(model) = model.filter(|_| !is_defined) else { return Ok(()) };

    plan.routes.require_dialect("OpenClaw", Dialect::Chat)?;
    let route = plan.routes.keyed()?;
    let models = json!([{ "id": model, "name": model, "input": ["text", "image"] }]);
    let provider =
        json!({ "baseUrl": route.url + "/v1", "apiKey": route.key, "api": "openai-completions", "models": models });
    overlay(config, json!({ "models": { "providers": { id: provider } } }));
    Ok(())
}

/// An included file's path is relative to the config, whose copy is elsewhere.
fn make_includes_absolute(value: &mut Value, folder: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| make_includes_absolute(item, folder)),
        Value::Object(members) => {
            for (key, value) in members {
                let paths = match value {
                    _ if key != INCLUDE => {
                        make_includes_absolute(value, folder);
                        continue;
                    }
                    Value::Array(paths) => &mut paths[..],
                    path => std::slice::from_mut(path),
                };
                for path in paths {
                    if let Value::String(path) = path {
                        *path = folder.join(&path).display().to_string();
                    }
                }
            }
        }
        _ => {}
    }
}
