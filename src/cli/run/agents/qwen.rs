//! Qwen Code puts the system's settings on top of the user's, and a variable names that file. So we give it a copy with
//! our changes.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{Context, Plan};
use crate::{
    cli::run::context::{McpServer, members, overlay},
    domain::dialect::Dialect,
};

const SYSTEM_SETTINGS: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
const SYSTEM_DEFAULTS: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";

const USUAL_SYSTEM_SETTINGS: &str = if cfg!(windows) {
    r"C:\ProgramData\qwen-code\settings.json"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};

const BASE_URLS: [&str; 2] = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"];

/// Qwen Code 0.24.4 sends these models more than images, by their names. A declaration would take that away.
const MULTIMODAL: [&str; 11] = [
    "*gemini*",
    "*claude*",
    "*omni*",
    "*qwen*-vl*",
    "*qwen3.?-plus*",
    "*qwen3.8-flash*",
    "*qwen3.6-35b*",
    "coder-model",
    "*minimax-m3*",
    "*kimi-k2.*",
    "*kimi-k3*",
];

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    let system_file = PathBuf::from(context.var(SYSTEM_SETTINGS).unwrap_or(USUAL_SYSTEM_SETTINGS));
    let defaults_file =
        context.var(SYSTEM_DEFAULTS).map_or_else(|| system_file.with_file_name("system-defaults.json"), PathBuf::from);
    let home = context.folder("QWEN_HOME", ".qwen");
    let system = context.json(&system_file);
    let project = if context.cwd == context.home { Value::Null } else { context.json(".qwen/settings.json") };
    if sets_provider(&system) || (system.is_null() && context.text(&system_file).is_some()) {
        return plan.go_direct("Qwen Code", "the system's settings choose its provider, or cannot be read");
    }
    let mut settings = context.json(&defaults_file);
    overlay(&mut settings, context.json(home.join("settings.json")));

    let mut layer = json!({});
    let mut model = context.flags(&["-m", "--model"]).pop().map(|flag| flag.value.to_owned());
    let urls: Vec<_> =
        model_urls(&settings).map(str::to_owned).chain(users_url(BASE_URLS[0], context, &settings, &home)).collect();
    if plan.routes.chosen().is_some() && urls.iter().all(|url| plan.routes.overrules(url)) {
        // A key beside a base URL is that URL's.
        if let Some(key) = context.var("OPENAI_API_KEY").filter(|_| urls.is_empty()) {
            plan.routes.offer_key(key);
        }
        layer = point_at_chosen_provider(context, &mut model, plan)?;
    } else if sets_provider(&project) || !context.flags(&["--openai-base-url"]).is_empty() {
        return plan.go_direct("Qwen Code", "the project's settings or a flag choose its provider");
    } else {
        keep_destinations(context, &settings, &home, &mut layer, plan);
    }

    keep_dashscope_features(&layer, plan);

    let variables = ["OPENAI_MODEL", "QWEN_MODEL"].map(|name| context.var(name));
    let usual = [project["model"]["name"].as_str(), settings["model"]["name"].as_str()].into_iter().chain(variables);
    let model = model.as_deref().or(usual.flatten().next()).unwrap_or_default();
    if plan.env.keys().any(|name| BASE_URLS.contains(&name.as_str())) && !is_multimodal(model) {
        overlay(&mut layer, json!({ "model": with_images() }));
    }
    if let Some(McpServer { command, args, .. }) = &context.mcp {
        overlay(&mut layer, json!({ "mcpServers": { McpServer::NAME: { "command": command, "args": args } } }));
    }

    // What the administrator has set stays in force.
    overlay(&mut layer, system);
    let path = plan.add_file(context, "settings.json", layer.to_string());
    plan.set(SYSTEM_SETTINGS, path);
    plan.set(SYSTEM_DEFAULTS, defaults_file.display().to_string());
    Ok(())
}

fn sets_provider(settings: &Value) -> bool {
    !settings["modelProviders"].is_null() || !settings["security"]["auth"].is_null()
}

fn point_at_chosen_provider(context: &Context, model: &mut Option<String>, plan: &mut Plan) -> anyhow::Result<Value> {
    plan.routes.require_dialect("Qwen Code", Dialect::Chat)?;
    let route = plan.routes.keyed()?;
    plan.set(BASE_URLS[0], route.url + "/v1");
    plan.set("OPENAI_API_KEY", route.key);
    let mut layer = json!({ "security": { "auth": { "selectedType": "openai" } }, "modelProviders": { "openai": [] } });
    if model.is_none() {
        *model = context.var("OPENAI_MODEL").or_else(|| plan.usual_model("--model")).map(str::to_owned);
        overlay(&mut layer, model.as_ref().map(|name| json!({ "model": { "name": name } })).unwrap_or_default());
    }
    Ok(layer)
}

/// Puts pixgate before each base URL that the user has set. Without one, only a gateway takes Qwen Code's requests.
fn keep_destinations(context: &Context, settings: &Value, home: &Path, layer: &mut Value, plan: &mut Plan) {
    for variable in BASE_URLS {
        let mut in_project =
            context.cwd.ancestors().take_while(|folder| *folder != context.home).flat_map(dotenv_files);
        let file = in_project.find(|file| context.dotenv(file, variable).is_some());
        let url = match (file.filter(|_| context.var(variable).is_none()), users_url(variable, context, settings, home))
        {
            (Some(file), _) => {
                plan.notices.push(super::set_by_project(variable, &file));
                None
            }
            (None, Some(base_url)) => plan.reroute(variable, &base_url),
            (None, None) if variable == BASE_URLS[0] => plan.routes.upstream().map(|url| url + "/v1"),
            (None, None) => None,
        };
        if let Some(url) = url {
            plan.set(variable, url);
        }
    }

    let mut providers = settings["modelProviders"].clone();
    let lists = providers.as_object_mut().into_iter().flat_map(|providers| providers.values_mut());
    for model in lists.filter_map(Value::as_array_mut).flatten() {
        let Some(url) = model["baseUrl"].as_str().and_then(|url| plan.reroute("a baseUrl in modelProviders", url))
        else {
            continue;
        };
        // The selected model is told from others of its name by its URL.
        if model["baseUrl"] == settings["model"]["baseUrl"] {
            overlay(layer, json!({ "model": { "baseUrl": url } }));
        }
        model["baseUrl"] = url.into();
        if !is_multimodal(model["id"].as_str().unwrap_or_default()) {
            overlay(model, with_images());
        }
    }
    if providers.is_object() {
        overlay(layer, json!({ "modelProviders": providers }));
    }
}

/// Qwen Code uses DashScope's prompt cache and web search only at its hosts, and at the one URL in this variable.
fn keep_dashscope_features(layer: &Value, plan: &mut Plan) {
    let selected = layer["model"]["baseUrl"].as_str().into_iter().chain(plan.env.get(BASE_URLS[0]).map(String::as_str));
    // A route's name holds the host.
    let url = selected
        .chain(model_urls(layer))
        .find(|url| url.ends_with(".aliyuncs.com") || url.ends_with(".aliyuncs.com/v1"));
    if let Some(url) = url.map(str::to_owned) {
        plan.set("DASHSCOPE_PROXY_BASE_URL", url);
    }
}

fn model_urls(settings: &Value) -> impl Iterator<Item = &str> {
    let models = members(&settings["modelProviders"]).filter_map(|(_, models)| models.as_array()).flatten();
    models.filter_map(|model| model["baseUrl"].as_str())
}

fn users_url(variable: &str, context: &Context, settings: &Value, home: &Path) -> Option<String> {
    let in_file =
        || [home.join(".env"), context.home.join(".env")].iter().find_map(|file| context.dotenv(file, variable));
    let auth = &settings["security"]["auth"];
    let is_selected = (auth["selectedType"] == "anthropic") == (variable == BASE_URLS[1]);
    let in_settings = settings["env"][variable].as_str().or(auth["baseUrl"].as_str().filter(|_| is_selected));
    context.var(variable).map(str::to_owned).or_else(in_file).or(in_settings.map(str::to_owned))
}

fn dotenv_files(folder: &Path) -> [PathBuf; 2] {
    [folder.join(".qwen/.env"), folder.join(".env")]
}

fn is_multimodal(model: &str) -> bool {
    MULTIMODAL.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(model))
}

fn with_images() -> Value {
    json!({ "generationConfig": { "modalities": { "image": true } } })
}
