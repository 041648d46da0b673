//! Claude Code reads `ANTHROPIC_BASE_URL`, but the `env` section of its settings files overrides the environment.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::{Context, Plan};
use crate::{
    cli::run::context::{McpServer, members, overlay, parse_json},
    domain::{dialect::Dialect, provider::BaseUrl},
};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

/// Behind any base URL but Anthropic's, Claude Code ignores its organisation's server-managed settings and policy limits,
/// and turns several features off. This variable, which is not documented, makes 2.1.358 act as it does without one.
const FIRST_PARTY: &str = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL";

/// Each of these makes Claude Code call a cloud in place of the base URL.
const CLOUD_SWITCHES: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];

const MANAGED_FOLDERS: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];

type Variables = Vec<(&'static str, String)>;

pub fn plan(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    point_at_pixgate(context, plan)?;
    if let Some(McpServer { command, args, .. }) = &context.mcp {
        let servers = json!({ "mcpServers": { McpServer::NAME: { "command": command, "args": args } } });
        let path = plan.add_file(context, "mcp.json", servers.to_string());
        // Without the `=`, these flags would swallow a prompt that follows them.
        plan.insert_args(0, [format!("--mcp-config={path}")]);
        // With `--print`, nobody can be asked to allow the tool. A rule that denies it still wins.
        if is_printing(context) {
            plan.insert_args(0, [format!("--allowedTools=mcp__{}__vision_analyze", McpServer::NAME)]);
        }
    }
    Ok(())
}

fn point_at_pixgate(context: &Context, plan: &mut Plan) -> anyhow::Result<()> {
    let flag = context.flags(&["--settings"]).pop();
    let mut from_flag = match &flag {
        Some(flag) if flag.value.trim_start().starts_with('{') => parse_json(flag.value),
        Some(flag) => context.json(flag.value),
        None => json!({}),
    };
    if managed_settings(context).any(|settings| settings["env"][BASE_URL].is_string()) {
        return plan.go_direct("Claude Code", "your organisation's managed settings set its base URL");
    }
    let Some(mut settings) = settings(context).filter(|_| from_flag.is_object()) else {
        let cause = "its settings cannot be read, or those of a project that it does not trust yet set a base URL";
        return plan.go_direct("Claude Code", cause);
    };
    overlay(&mut settings, from_flag.clone());

    let variables = variables(context, &settings, plan)?;
    // `--settings` is passed only for what a file sets. Otherwise it would override files that we cannot see.
    let in_files: Vec<_> = variables.iter().filter(|(name, _)| settings["env"][name].is_string()).collect();
    if !in_files.is_empty() {
        for (name, value) in in_files {
            overlay(&mut from_flag, json!({ "env": { *name: value } }));
        }
        let path = plan.add_file(context, "settings.json", from_flag.to_string());
        plan.args.splice(flag.map_or(0..0, |flag| flag.span), [format!("--settings={path}").into()]);
    }
    for (name, value) in variables {
        plan.set(name, value);
    }
    Ok(())
}

fn variables(context: &Context, settings: &Value, plan: &mut Plan) -> anyhow::Result<Variables> {
    let value = |name: &str| settings["env"][name].as_str().or(context.var(name)).filter(|value| !value.is_empty());
    let users_url = value(BASE_URL);
    let is_anthropic = |url: &BaseUrl| url.provider().is_some_and(|provider| provider.name == "anthropic");
    let went_to_anthropic = users_url.is_none_or(|url| url.parse().is_ok_and(|url| is_anthropic(&url)));
    let first_party = || (FIRST_PARTY, "1".to_owned());
    if let Some(base_url) = users_url.filter(|url| !plan.routes.overrules(url)) {
        let url = plan.reroute(BASE_URL, base_url).map(|url| (BASE_URL, url));
        return Ok(url.into_iter().chain(went_to_anthropic.then(first_party)).collect());
    }

    plan.routes.require_dialect("Claude Code", Dialect::Anthropic)?;
    let Some(destination) = plan.routes.destination("anthropic").cloned() else { return Ok(Vec::new()) };
    let has_policy = went_to_anthropic && has_server_policy(context);
    let is_anthropics = destination.owner.is_some_and(|owner| owner.name == "anthropic");
    ensure!(
        is_anthropics || !has_policy,
        "your organisation manages Claude Code through Anthropic's servers, and its rules would not apply on the way to {}, \
         so it was not started. Leave out the upstream",
        destination.url
    );

    // A key beside a base URL is that URL's. What a helper prints is for the proxy to judge.
    let own_key = value(AUTH_TOKEN).or(value("ANTHROPIC_API_KEY")).or(settings["apiKeyHelper"].as_str());
    if users_url.is_some() && is_anthropics {
        bail!("unset {BASE_URL}, and the key that belongs to it, to send Claude Code to Anthropic");
    }
    if users_url.is_some() || plan.routes.replaces_login("anthropic", own_key) {
        let route = plan.routes.keyed()?;
        let switches = CLOUD_SWITCHES.into_iter().chain([FIRST_PARTY]).filter(|name| value(name).is_some());
        let off = switches.map(|name| (name, String::new()));
        return Ok([(BASE_URL, route.url), (AUTH_TOKEN, route.key)].into_iter().chain(off).collect());
    }
    let url = plan.routes.sole_provider("anthropic").map(|url| (BASE_URL, url));
    // A gateway under Anthropic's name may not take the features that come back with the policy.
    Ok(url.into_iter().chain((is_anthropic(&destination.url) || has_policy).then(first_party)).collect())
}

fn is_printing(context: &Context) -> bool {
    context.has_switch(&["-p", "--print"])
}

/// Returns the settings that an administrator has put on the machine, and the last that Anthropic's servers gave.
fn managed_settings<'a>(context: &'a Context) -> impl Iterator<Item = Value> + 'a {
    let files = MANAGED_FOLDERS.iter().map(|folder| Path::new(folder).join("managed-settings.json"));
    files.chain([own_folder(context).join("remote-settings.json")]).map(|file| context.json(file))
}

/// Claude Code keeps a copy of what Anthropic's servers last gave, and an empty one for a user who is not managed.
fn has_server_policy(context: &Context) -> bool {
    let settings = context.json(own_folder(context).join("remote-settings.json"));
    let limits = context.json(own_folder(context).join("policy-limits.json"));
    // By public reports, most accounts have limits on Anthropic's own services, such as Remote Control. Those services
    // are off behind another provider anyway.
    let restricts_session = |(name, limit): (&str, &Value)| match limit["allowed"].as_bool() {
        Some(true) => name.starts_with("enforce_"),
        Some(false) => name == "allow_web_fetch" || name.starts_with("allow_mcp"),
        None => false,
    };
    members(&settings).next().is_some()
        || members(&limits["restrictions"]).any(restricts_session)
        || !limits["compliance_taints"][0].is_null()
}

fn own_folder(context: &Context) -> PathBuf {
    context.folder("CLAUDE_CONFIG_DIR", ".claude")
}

/// Returns the user's and the project's settings, merged. It returns `None` if the project sets a base URL and the user
/// has not yet trusted the project.
fn settings(context: &Context) -> Option<Value> {
    let sources = context.flags(&["--setting-sources"]).pop();
    let load = |source: &str, file: PathBuf| {
        let is_loaded = sources.as_ref().is_none_or(|list| list.value.split(',').any(|name| name.trim() == source));
        if is_loaded { context.json(file) } else { Value::Null }
    };
    let state = context.json(context.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"));
    let mut settings = json!({ "env": state["env"] });
    overlay(&mut settings, load("user", own_folder(context).join("settings.json")));

    let mut project = load("project", ".claude/settings.json".into());
    overlay(&mut project, load("local", ".claude/settings.local.json".into()));
    let is_trusted = is_printing(context)
        || context.cwd == context.home
        || state["projects"][&*context.cwd.to_string_lossy()]["hasTrustDialogAccepted"] == true;
    if project["env"][BASE_URL].is_string() && !is_trusted {
        return None;
    }
    overlay(&mut settings, project);
    Some(settings)
}
