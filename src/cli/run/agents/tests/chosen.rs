//! Checks what `--upstream` does if it is a known provider.

use serde_json::json;

use super::{
    GATEWAY, Plan, STAND_IN, User, codex_override, deepseek_user, destination, destination_of_variable, file_of,
    opencode_content,
};
use crate::{
    domain::{dialect::Dialect, provider::Provider},
    server::proxy::KeyRule,
};

const DEEPSEEK: &str = "https://api.deepseek.com";

/// Returns the key for which the proxy exchanges the stand-in.
fn supplied_key(plan: Plan) -> Option<String> {
    plan.routes.into_router().key_rules.into_values().find_map(|rule| match rule {
        KeyRule::Exchange { key, .. } => key,
        _ => None,
    })
}

#[test]
fn every_provider_gets_its_own_key_from_each_agent_whose_dialect_it_serves() {
    for provider in Provider::all().iter().filter(|provider| provider.url.is_some() && !provider.key_env.is_empty()) {
        let name = &*provider.name;
        let env = [(&*provider.key_env[0], "its-own-key")];
        let user = User { env: &env, upstream: Some(name), ..User::default() };
        for (command, dialect) in [
            ("claude".to_owned(), Dialect::Anthropic),
            ("codex".to_owned(), Dialect::Responses),
            ("gemini".to_owned(), Dialect::Gemini),
            ("hermes".to_owned(), Dialect::Chat),
            ("kilo --model any/m".to_owned(), Dialect::Chat),
            (format!("openclaw agent --model {name}/m"), Dialect::Chat),
            ("opencode --model any/m".to_owned(), Dialect::Chat),
            ("pi --model m".to_owned(), Dialect::Chat),
            ("python".to_owned(), Dialect::Chat),
            ("qwen".to_owned(), Dialect::Chat),
        ] {
            if !provider.may_serve(dialect) {
                assert!(user.is_refused(&command).contains("does not serve"), "{name} {command}");
                continue;
            }
            let plan = user.runs(&command);
            let given = format!("{:?}", (&plan.args, &plan.env, &plan.files));
            assert!(!given.contains("its-own-key") && !format!("{:?}", plan.args).contains(STAND_IN), "{given}");
            assert_eq!(supplied_key(plan).as_deref(), Some("its-own-key"), "{name} {command}");
        }
    }
}

#[test]
fn an_agent_with_only_another_providers_login_is_not_started() {
    let env = [("ANTHROPIC_API_KEY", "sk-ant-1"), ("CODEX_API_KEY", "sk-proj-1"), ("OPENAI_API_KEY", "sk-proj-1")];
    for env in [&env[..], &[], &[("DEEPSEEK_API_KEY", "sk-ant-1")][..1]] {
        for agent in ["claude", "codex", "qwen", "openclaw"] {
            assert!(User { env, ..deepseek_user() }.is_refused(agent).starts_with("set DEEPSEEK_API_KEY"), "{agent}");
        }
    }
    assert!(User { env: &env, ..deepseek_user() }.is_refused("opencode").starts_with("set DEEPSEEK_API_KEY"));
}

#[test]
fn a_key_in_the_agents_own_variable_will_do() {
    let user = User { env: &[("ANTHROPIC_AUTH_TOKEN", "sk-1"), ("CODEX_API_KEY", "sk-2")], ..deepseek_user() };
    assert!(!user.runs("claude").env.contains_key("ANTHROPIC_AUTH_TOKEN"));
    assert_eq!(supplied_key(user.runs("codex")).unwrap(), "sk-2");
}

#[test]
fn a_local_server_needs_no_key_and_gets_no_login() {
    let plan = User { upstream: Some("ollama"), ..User::default() }.runs("claude");
    assert_eq!(plan.env["ANTHROPIC_AUTH_TOKEN"], STAND_IN);
    assert_eq!(supplied_key(plan), None);
}

#[test]
fn the_flag_beats_another_base_url_and_leaves_its_key_behind() {
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_AUTH_TOKEN": "the-gateways"}}).to_string();
    let files = [(".claude/settings.json", &*settings)];
    let plan = User { files: &files, ..deepseek_user() }.runs("claude");
    assert_eq!(file_of(&plan)["env"]["ANTHROPIC_AUTH_TOKEN"], STAND_IN);
    assert_eq!(destination_of_variable(plan, "ANTHROPIC_BASE_URL").unwrap(), DEEPSEEK);
    assert!(User { files: &files, env: &[], ..deepseek_user() }.is_refused("claude").starts_with("set DEEPSEEK"));

    let own = "https://api.deepseek.com/anthropic";
    let user = User { env: &[("ANTHROPIC_BASE_URL", own), ("DEEPSEEK_API_KEY", "sk-1")], ..deepseek_user() };
    assert_eq!(destination_of_variable(user.runs("claude"), "ANTHROPIC_BASE_URL").unwrap(), own);
}

#[test]
fn codex_gets_a_provider_and_a_model_of_the_upstreams() {
    let plan = User { files: &[(".codex/config.toml", "model = 'gpt-5.5'")], ..deepseek_user() }.runs("codex");
    assert_eq!(
        [codex_override(&plan, "model_provider"), codex_override(&plan, "model")],
        ["pixgate-deepseek", "deepseek-flash"]
    );
    // A resumed session of OpenAI's still goes to OpenAI.
    assert_eq!(codex_override(&plan, "openai_base_url"), "http://pixgate/backend-api/codex");
    let url = codex_override(&plan, "model_providers.pixgate-deepseek.base_url");
    assert_eq!(destination(plan, |_| url).unwrap(), DEEPSEEK);
    assert!(codex_override(&deepseek_user().runs("codex -m mine"), "model").is_null());
}

#[test]
fn codex_is_not_moved_off_the_backend_that_its_settings_name() {
    let files = [("/etc/codex/requirements.toml", "chatgpt_base_url = 'https://eu.chatgpt.com/backend-api'")];
    let refusal = User { files: &files, ..User::default() }.is_refused("codex");
    assert!(refusal.ends_with("https://eu.chatgpt.com/backend-api/codex"), "{refusal}");
}

#[test]
fn opencode_selects_the_upstream_and_keeps_its_other_providers_where_they_are() {
    let user = User { env: &[("DEEPSEEK_API_KEY", "k"), ("OPENAI_API_KEY", "k")], ..deepseek_user() };
    let content = opencode_content(&user.runs("opencode"));
    assert_eq!(content["model"], "deepseek/deepseek-flash");
    for (id, expected) in [("deepseek", DEEPSEEK), ("openai", "https://api.openai.com/v1")] {
        let url = content["provider"][id]["options"]["baseURL"].clone();
        assert_eq!(destination(user.runs("opencode"), |_| url).unwrap(), expected);
    }
}

#[test]
fn qwen_is_told_which_url_leads_to_dashscope() {
    let plan = User { env: &[("DASHSCOPE_API_KEY", "k")], upstream: Some("dashscope"), ..User::default() }.runs("qwen");
    assert_eq!(plan.env["DASHSCOPE_PROXY_BASE_URL"], plan.env["OPENAI_BASE_URL"]);
    assert!(!deepseek_user().runs("qwen").env.contains_key("DASHSCOPE_PROXY_BASE_URL"));
}

#[test]
fn an_agent_whose_model_would_lead_to_another_provider_is_not_started() {
    for agent in ["opencode", "pi", "openclaw"] {
        assert!(User { upstream: Some("ollama"), ..User::default() }.is_refused(agent).contains("--model"), "{agent}");
    }
    let recent = r#"{"recent": [{"providerID": "deepseek", "modelID": "mine"}]}"#;
    let files = [
        (".local/state/opencode/model.json", recent),
        (".pi/agent/settings.json", r#"{"defaultProvider": "deepseek"}"#),
    ];
    let user = User { files: &files, ..deepseek_user() };
    assert_eq!(opencode_content(&user.runs("opencode"))["model"], "deepseek/mine");
    assert_eq!(user.runs("pi").args[0], "--extension");
}

#[test]
fn a_cloud_stands_in_for_gemini_clis_provider() {
    let vertex = "https://aiplatform.googleapis.com";
    let plan = User { upstream: Some(vertex), ..User::default() }.runs("gemini");
    assert_eq!(destination_of_variable(plan, "GOOGLE_GEMINI_BASE_URL").unwrap(), vertex);
}
