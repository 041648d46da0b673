//! OpenCode merges `OPENCODE_CONFIG_CONTENT` over its config files. Kilo is a fork of it with names of its own.

mod provider;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use self::provider::{BUILTINS, Declaration, Provider};
use super::{Context, Plan};
use crate::{
    cli::run::context::{McpServer, members, overlay, parse_json},
    domain::dialect::Dialect,
};

const MODEL_FLAGS: &[&str] = &["-m", "--model"];

/// All the declarations go into one variable, which Windows limits to 32,767 characters.
const MAX_DECLARED_MODELS: usize = 200;

/// The names that differ between OpenCode and its fork.
struct Program {
    title: &'static str,
    /// The name of its folders, and in capitals the start of its variables.
    name: &'static str,
    config_files: &'static [&'static str],
    project_folders: &'static [&'static str],
}

const OPENCODE: Program = Program {
    title: "OpenCode",
    name: "opencode",
    config_files: &["opencode.json", "opencode.jsonc"],
    project_folders: &[".opencode"],
};

const KILO: Program = Program {
    title: "Kilo",
    name: "kilo",
    config_files: &["kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc"],
    project_folders: &[".kilocode", ".kilo"],
};

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    OPENCODE.plan(context, plan)
}

pub fn plan_kilo(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    KILO.plan(context, plan)
}

impl Program {
    fn plan(&self, context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
        let config = self.config(context);
        let logins = context.json(self.folder(context, "XDG_DATA_HOME", ".local/share").join("auth.json"));
        let cached = self.folder(context, "XDG_CACHE_HOME", ".cache").join("models.json");
        let catalogue = context.json(self.var(context, "MODELS_PATH").map_or(cached, PathBuf::from));
        // A `wellknown` login makes OpenCode fetch an organisation's config, whose base URLs we cannot see.
        let has_remote_config = members(&logins).any(|(_, login)| login["type"] == "wellknown");

        let mut content = self.var(context, "CONFIG_CONTENT").map(parse_json).unwrap_or_default();
        let mut selected = self.selected_models(context, &config);
        let chosen = self.chosen_id(plan)?;
        if let Some(id) = chosen
            && let Some(model) = model_for(id, context, &config, &selected, plan)?
        {
            overlay(&mut content, json!({ "model": model }));
            selected.push(model);
        }

        let named = [&config["provider"], &logins, &catalogue].into_iter().flat_map(members).map(|(id, _)| id);
        let ids: BTreeSet<_> = named.chain(BUILTINS.iter().map(|builtin| builtin.id)).chain(chosen).collect();
        let mut declarations = Vec::new();
        // Kilo builds the URLs of its own gateway from the login.
        for id in ids.into_iter().filter(|id| *id != KILO.name) {
            let builtin = BUILTINS.iter().find(|builtin| builtin.id == id);
            let (configured, login, listed) = (&config["provider"][id], &logins[id], &catalogue[id]);
            let provider = Provider { id, builtin, configured, login, listed };
            let url = match provider.users_base_url(context) {
                // Mentioning an unused provider in the config would add it to the user's menu.
                _ if chosen != Some(id) && !provider.is_in_use(context) => None,
                Some(url) => plan.reroute(&format!("the baseURL of {}'s provider {id:?}", self.title), &url),
                None if has_remote_config && chosen == Some(id) => {
                    plan.go_direct(self.title, "your organisation's config may set its base URLs").map(|()| None)?
                }
                None if has_remote_config => None,
                None if chosen == Some(id) => chosen_route(&provider, context, &mut content, plan)?,
                None => provider.default_route(plan),
            };
            let Some(url) = url else { continue };
            overlay(&mut content, json!({ "provider": { id: { "options": { "baseURL": url } } } }));
            declarations.extend(provider.declarations(&selected));
        }
        // If there are too many, the user's own models come first, and then those that would lose their images.
        declarations.sort_by_key(|declaration| (!declaration.is_configured, !declaration.adds_images));
        for Declaration { config, .. } in declarations.into_iter().take(MAX_DECLARED_MODELS) {
            overlay(&mut content, config);
        }

        if let Some(McpServer { command, args, .. }) = &context.mcp {
            let command: Vec<_> = [command].into_iter().chain(args).collect();
            overlay(&mut content, json!({ "mcp": { McpServer::NAME: { "type": "local", "command": command } } }));
        }
        if !content.is_null() {
            plan.set(&self.variable("CONFIG_CONTENT"), content.to_string());
        }
        Ok(())
    }

    /// Returns the program's id for the chosen provider. A login to ChatGPT or a cloud has none of its own.
    fn chosen_id(&self, plan: &Plan) -> anyhow::Result<Option<&'static str>> {
        let Some(chosen) = plan.routes.chosen().filter(|chosen| chosen.url.is_some() && chosen.name != "codex") else {
            return Ok(None);
        };
        plan.routes.require_dialect(self.title, Dialect::Chat)?;
        Ok(Some(BUILTINS.iter().find(|builtin| builtin.provider == chosen.name).map_or(&chosen.name, |it| it.id)))
    }

    /// Returns the models that the command line and the config name, and those that were used lately.
    fn selected_models(&self, context: &Context, config: &Value) -> Vec<String> {
        let of_agents = members(&config["agent"]).map(|(_, agent)| &agent["model"]);
        let configured =
            [&config["model"], &config["small_model"]].into_iter().chain(of_agents).filter_map(Value::as_str);
        let named = context.flags(MODEL_FLAGS).into_iter().map(|flag| flag.value).chain(configured).map(str::to_owned);
        let state = context.json(self.folder(context, "XDG_STATE_HOME", ".local/state").join("model.json"));
        let recent = state["recent"].as_array().into_iter().flatten();
        let full_name =
            |model: &Value| Some(format!("{}/{}", model["providerID"].as_str()?, model["modelID"].as_str()?));
        named.chain(recent.filter_map(full_name)).collect()
    }

    /// Merges every layer of the config, in the order in which the program does.
    fn config(&self, context: &Context) -> Value {
        let in_folder = |folder: &Path| self.config_files.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
        let global = self.folder(context, "XDG_CONFIG_HOME", ".config");
        let mut project = Vec::new();
        if self.var(context, "DISABLE_PROJECT_CONFIG").is_none() {
            for folder in context.cwd.ancestors() {
                project.push(folder);
                if [".git", ".git/HEAD"].iter().any(|marker| context.text(folder.join(marker)).is_some()) {
                    break;
                }
            }
        }

        let mut files = vec![global.join("config.json")];
        files.extend(in_folder(&global));
        files.extend(self.var(context, "CONFIG").map(PathBuf::from));
        files.extend(project.iter().rev().flat_map(|folder| in_folder(folder)));
        for parent in project.into_iter().chain([&*context.home]) {
            files.extend(self.project_folders.iter().flat_map(|name| in_folder(&parent.join(name))));
        }
        files.extend(self.var(context, "CONFIG_DIR").into_iter().flat_map(|folder| in_folder(folder.as_ref())));

        let mut config = Value::Null;
        for layer in
            files.iter().map(|file| context.json(file)).chain(self.var(context, "CONFIG_CONTENT").map(parse_json))
        {
            overlay(&mut config, layer);
        }
        config
    }

    fn folder(&self, context: &Context, variable: &str, default: &str) -> PathBuf {
        context.folder(variable, default).join(self.name)
    }

    fn var<'a>(&self, context: &'a Context, ending: &str) -> Option<&'a str> {
        context.var(&self.variable(ending))
    }

    fn variable(&self, ending: &str) -> String {
        format!("{}_{ending}", self.name.to_ascii_uppercase())
    }
}

/// Returns a model that selects the provider `id`, unless a flag names a model or the config's is that provider's.
fn model_for(
    id: &str,
    context: &Context,
    config: &Value,
    selected: &[String],
    plan: &mut Plan,
) -> anyhow::Result<Option<String>> {
    let is_its = |model: &str| model.split('/').next() == Some(id);
    if config["model"].as_str().is_some_and(is_its) || !context.flags(MODEL_FLAGS).is_empty() {
        return Ok(None);
    }
    if let Some(model) = selected.iter().find(|model| is_its(model) && config["small_model"] != **model) {
        return Ok(Some(model.clone()));
    }
    Ok(plan.selecting_model(&format!("--model {id}/NAME"))?.map(|model| format!("{id}/{model}")))
}

/// Returns the URL for the chosen provider, and adds a key to `content` if the program has none for it.
fn chosen_route(
    provider: &Provider,
    context: &Context,
    content: &mut Value,
    plan: &mut Plan,
) -> anyhow::Result<Option<String>> {
    if provider.has_key(context) && provider.builtin.is_some() {
        return Ok(provider.default_route(plan));
    }
    let route = plan.routes.keyed()?;
    if !provider.has_key(context) {
        overlay(content, json!({ "provider": { provider.id: { "options": { "apiKey": route.key } } } }));
    }
    Ok(Some(route.url + provider.builtin.map_or("/v1", |builtin| builtin.suffix)))
}
