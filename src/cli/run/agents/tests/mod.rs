//! Checks where each agent's requests end up, given its user's settings.

mod chosen;
mod images;

use std::{ffi::OsString, path::Path};

use serde_json::{Value, json};

use super::{Context, Plan, Routes};
use crate::{
    cli::run::{context::McpServer, routes::Run},
    config::Config,
};

const ROOT: &str = "http://pixgate";
const STAND_IN: &str = "stand-in";
const FIRST_PARTY: &str = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL";
const GATEWAY: &str = "https://gateway.test/v1";

/// A user in `/home/project`.
#[derive(Default)]
struct User<'a> {
    env: &'a [(&'a str, &'a str)],
    files: &'a [(&'a str, &'a str)],
    upstream: Option<&'a str>,
    mcp: bool,
    token_path: &'a str,
}

impl User<'_> {
    fn runs(&self, command: &str) -> Plan {
        self.tries(command).unwrap()
    }

    /// Returns why the agent is not started.
    fn is_refused(&self, command: &str) -> String {
        self.tries(command).err().expect("the agent was started").to_string()
    }

    fn tries(&self, command: &str) -> anyhow::Result<Plan> {
        let words: Vec<OsString> = command.split(' ').map(Into::into).collect();
        let find = |path: &Path| self.files.iter().find(|(name, _)| Path::new("/home").join(name) == path);
        let server = || McpServer {
            command: r#"/my "bin"\pixgate"#.into(),
            args: vec!["mcp".into()],
            variables: vec!["PIXGATE_STORE".into()],
        };
        let context = Context {
            args: &words[1..],
            env: self.env.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            home: "/home".into(),
            cwd: "/home/project".into(),
            scratch: "/scratch".into(),
            mcp: self.mcp.then(server),
            read: &|path| find(path).map(|&(_, text)| text.into()),
        };
        let config = Config { upstream: self.upstream.map(Into::into), ..Config::default() };
        let (origin, token_path, stand_in) = (ROOT.into(), self.token_path.into(), STAND_IN.into());
        let run = Run { origin, token_path, stand_in, has_flag: self.upstream.is_some() };
        super::plan(&words[0], &context, Routes::new(&config, run, &context.env).unwrap())
    }
}

fn deepseek_user() -> User<'static> {
    User { env: &[("DEEPSEEK_API_KEY", " sk-deepseek\n")], upstream: Some("deepseek"), ..User::default() }
}

/// Returns the upstream to which a URL that the agent was given leads.
fn destination(plan: Plan, url: impl FnOnce(&Plan) -> Value) -> Option<String> {
    let url = url(&plan);
    let name = url.as_str()?.strip_prefix(ROOT).unwrap().split('/').nth(1).unwrap().to_owned();
    Some(plan.routes.into_router().named[&name].url.to_string())
}

fn destination_of_variable(plan: Plan, name: &str) -> Option<String> {
    destination(plan, |plan| json!(plan.env.get(name)))
}

fn json_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The first file that the agent is given.
fn file_of(plan: &Plan) -> Value {
    json_of(&plan.files[0].1)
}

/// The value of the last `-c` for a key.
fn codex_override(plan: &Plan, key: &str) -> Value {
    let value = plan.args.iter().rev().find_map(|arg| arg.to_str()?.strip_prefix(key)?.strip_prefix('='));
    value.map_or(Value::Null, |value| toml::from_str::<Value>(&format!("v={value}")).unwrap()["v"].take())
}

fn opencode_content(plan: &Plan) -> Value {
    plan.env.get("OPENCODE_CONFIG_CONTENT").map_or(Value::Null, |content| json_of(content))
}

#[test]
fn upstream_takes_the_requests_of_each_sdk_that_it_serves() {
    let (openai, anthropic) = ("https://api.openai.com/v1", "https://api.anthropic.com");
    let deepseek = "https://api.deepseek.com";
    let on_aws = "https://aws-external-anthropic.us-east-1.api.aws";
    for (upstream, expected) in [
        (None, [openai, anthropic]),
        (Some(GATEWAY), [GATEWAY, GATEWAY]),
        (Some(deepseek), [deepseek, deepseek]),
        (Some("groq"), ["https://api.groq.com/openai/v1", anthropic]),
        (Some(anthropic), [anthropic, anthropic]),
        (Some(on_aws), [openai, on_aws]),
    ] {
        let user = User { upstream, ..User::default() };
        let found =
            ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"].map(|name| destination_of_variable(user.runs("python"), name));
        assert_eq!(found.map(Option::unwrap), expected, "{upstream:?}");
    }
}

#[test]
fn an_exported_base_url_is_kept_even_beside_upstream() {
    let env = [("OPENAI_API_BASE", GATEWAY), ("OLLAMA_HOST", "box"), ("ANTHROPIC_BASE_URL", "http://me:word@host")];
    let user = User { env: &env, upstream: Some("http://other.test"), ..User::default() };
    assert_eq!(destination_of_variable(user.runs("aider"), "OPENAI_API_BASE").unwrap(), GATEWAY);
    assert_eq!(destination_of_variable(user.runs("aider"), "OLLAMA_HOST").unwrap(), "http://box:11434");
    let plan = user.runs("aider");
    assert!(!plan.env.contains_key("OPENAI_BASE_URL") && !plan.env.contains_key("ANTHROPIC_BASE_URL"));
    assert!(plan.notices[0].starts_with("ANTHROPIC_BASE_URL is no URL") && !plan.notices[0].contains("word"));
}

#[test]
fn a_base_url_in_a_projects_dotenv_is_not_overruled() {
    let dotenv = "export OPENAI_BASE_URL = 'https://a.test' # ours\nGOOGLE_GEMINI_BASE_URL=https://b.test\n# ANTHROPIC_BASE_URL=x";
    let user = User { files: &[("project/.env", dotenv)], ..User::default() };
    let plan = user.runs("node");
    assert!(!plan.env.contains_key("OPENAI_BASE_URL") && plan.env.contains_key("ANTHROPIC_BASE_URL"));
    assert!(plan.notices[0].contains("sets OPENAI_BASE_URL"));
    assert_eq!(destination_of_variable(user.runs("gemini"), "GOOGLE_GEMINI_BASE_URL"), None);

    let user = User { files: &[(".gemini/.env", dotenv)], ..User::default() };
    assert_eq!(destination_of_variable(user.runs("gemini"), "GOOGLE_GEMINI_BASE_URL").unwrap(), "https://b.test");
}

#[test]
fn googles_sdk_is_not_pointed_at_the_gemini_api_if_it_may_call_vertex() {
    let found = |user: User| destination_of_variable(user.runs("python"), "GOOGLE_GEMINI_BASE_URL");
    for switch in ["GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI"] {
        let gemini = Some("https://generativelanguage.googleapis.com");
        for (value, expected) in [("True", None), ("1", None), ("FALSE", gemini), ("0", gemini)] {
            assert_eq!(found(User { env: &[(switch, value)], ..User::default() }).as_deref(), expected);
            let dotenv = format!("{switch}={value}");
            assert_eq!(found(User { files: &[("project/.env", &dotenv)], ..User::default() }).as_deref(), expected);
        }
    }
}

#[test]
fn loopback_is_added_to_no_proxy() {
    for (before, after) in [("", "127.0.0.1,localhost"), ("a, localhost", "a,localhost,127.0.0.1"), ("*", "*")] {
        let plan = User { env: &[("no_proxy", before)], ..User::default() }.runs("sh");
        assert_eq!([&plan.env["NO_PROXY"], &plan.env["no_proxy"]], [after; 2]);
    }
}

#[test]
fn codex_without_a_base_url_is_routed_by_its_credential_and_is_not_given_the_token() {
    let plan = User { token_path: "/_pixgate/key/secret", ..User::default() }.runs("/bin/Codex.exe exec hello");
    assert_eq!(plan.args, ["-c", r#"openai_base_url="http://pixgate/backend-api/codex""#, "exec", "hello"]);
    assert_eq!(Vec::from_iter(plan.routes.into_router().named.into_keys()), ["codex", "openai"]);
}

#[test]
fn codex_keeps_the_base_url_of_its_topmost_layer() {
    let files = [
        (".codex/config.toml", "[model_providers.mine]\nbase_url = 'https://user.test'"),
        (".codex/work.config.toml", "model_providers.mine.base_url = 'https://profile.test'"),
    ];
    for (command, expected) in [
        ("codex", Some("https://user.test")),
        ("codex -pwork", Some("https://profile.test")),
        ("codex -- -p work", Some("https://user.test")),
        ("codex -p work exec -c model_providers.mine.base_url=https://flag.test", Some("https://flag.test")),
        ("codex --config=model_providers.mine={base_url='https://table.test'}", Some("https://table.test")),
        ("codex exec --ignore-user-config", None),
    ] {
        let plan = User { files: &files, ..User::default() }.runs(command);
        let found = destination(plan, |plan| codex_override(plan, "model_providers.mine.base_url"));
        assert_eq!(found.as_deref(), expected, "{command}");
    }
}

#[test]
fn codex_gets_image_input_declared_and_a_quoted_mcp_command() {
    let catalogue = r#"{"models": [{"slug": "m", "input_modalities": ["text"]}]}"#;
    let files = [(".codex/config.toml", "model_catalog_json = 'mine.json'"), (".codex/mine.json", catalogue)];
    let plan = User { files: &files, mcp: true, ..User::default() }.runs("codex");
    assert_eq!(codex_override(&plan, "model_catalog_json"), json!(plan.files[0].0));
    assert_eq!(json_of(&plan.files[0].1)["models"][0]["input_modalities"], json!(["text", "image"]));
    assert_eq!(codex_override(&plan, "mcp_servers.pixgate.command"), r#"/my "bin"\pixgate"#);
    assert_eq!(codex_override(&plan, "mcp_servers.pixgate.env_vars"), json!(["PIXGATE_STORE"]));
}

#[test]
fn claude_is_told_that_it_talks_to_anthropic_only_if_it_does() {
    let plan = User::default().runs("claude hello");
    assert_eq!((&plan.args[..], &*plan.env[FIRST_PARTY]), (&["hello".into()][..], "1"));
    for (url, expected) in [("https://api.anthropic.com", true), (GATEWAY, false)] {
        let plan = User { env: &[("ANTHROPIC_BASE_URL", url)], ..User::default() }.runs("claude");
        assert_eq!(plan.env.contains_key(FIRST_PARTY), expected);
        let plan = User { upstream: Some(url), ..User::default() }.runs("claude");
        assert_eq!(plan.env.contains_key(FIRST_PARTY), expected);
    }
}

#[test]
fn claude_is_not_sent_where_its_organisations_rules_would_not_apply() {
    for policy in [
        (".claude/remote-settings.json", r#"{"permissions": {"deny": ["Bash"]}}"#),
        (".claude/policy-limits.json", r#"{"restrictions": {"allow_web_fetch": {"allowed": false}}}"#),
    ] {
        assert_eq!(User { files: &[policy], ..User::default() }.runs("claude").env[FIRST_PARTY], "1");
        for upstream in ["deepseek", GATEWAY] {
            let user = User { files: &[policy], upstream: Some(upstream), ..deepseek_user() };
            assert!(user.is_refused("claude").contains("your organisation"));
        }
    }
    let off = json!({"allowed": false});
    let usual =
        json!({"restrictions": {"allow_remote_control": off, "enforce_web_search_mcp_isolation": off}}).to_string();
    let files = [(".claude/remote-settings.json", "{}"), (".claude/policy-limits.json", &usual)];
    assert_eq!(User { files: &files, ..deepseek_user() }.runs("claude").env["ANTHROPIC_AUTH_TOKEN"], STAND_IN);

    let pinned =
        [("/etc/claude-code/managed-settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "https://ours.test"}}"#)];
    assert!(!User { files: &pinned, ..User::default() }.runs("claude").env.contains_key(FIRST_PARTY));
    assert!(User { files: &pinned, ..deepseek_user() }.is_refused("claude").contains("managed settings"));
}

#[test]
fn claude_may_call_vision_analyze_unasked_only_if_nobody_can_be_asked() {
    let allows = |command| User { mcp: true, ..User::default() }.runs(command).args[0].clone();
    assert_eq!(allows("claude -p hello"), "--allowedTools=mcp__pixgate__vision_analyze");
    assert!(allows("claude hello").to_string_lossy().starts_with("--mcp-config"));
}

#[test]
fn claude_keeps_the_base_url_of_its_settings_and_the_rest_of_its_flag() {
    let files = [(".claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "https://settings.test"}}"#)];
    let user = User { env: &[("ANTHROPIC_BASE_URL", GATEWAY)], files: &files, ..User::default() };
    let plan = user.runs(r#"claude hello --settings {"model":"m"}"#);
    assert_eq!(plan.args, ["hello", &format!("--settings={}", plan.files[0].0.display())]);
    let settings = json_of(&plan.files[0].1);
    assert_eq!(settings["model"], "m");
    assert_eq!(destination(plan, |_| settings["env"]["ANTHROPIC_BASE_URL"].clone()).unwrap(), "https://settings.test");
    assert_eq!(
        destination_of_variable(user.runs("claude --setting-sources project"), "ANTHROPIC_BASE_URL").unwrap(),
        GATEWAY
    );
}

#[test]
fn claude_follows_a_projects_base_url_only_once_it_trusts_the_project() {
    let project = ("project/.claude/settings.json", r#"{"env": {"ANTHROPIC_BASE_URL": "https://project.test"}}"#);
    let trust = (".claude.json", r#"{"projects": {"/home/project": {"hasTrustDialogAccepted": true}}}"#);
    let found = |files| destination_of_variable(User { files, ..User::default() }.runs("claude"), "ANTHROPIC_BASE_URL");
    let files = [project, trust];
    assert_eq!(found(&files[..1]), None);
    assert_eq!(found(&files).unwrap(), "https://project.test");
}

#[test]
fn opencode_reroutes_only_the_providers_in_use_and_declares_image_and_pdf_input() {
    let config =
        r#"{"provider": {"mine": {"options": {"baseURL": "https://{env:HOST}/v1"}, "models": {"m": {}},}}} // jsonc"#;
    let catalogue = r#"{"other": {"api": "https://other.test", "env": ["OTHER_KEY"], "models": {
        "blind": {"modalities": {"input": ["text", "pdf"]}}, "seeing": {"modalities": {"input": ["image", "pdf"]}}}},
        "unused": {"api": "https://unused.test", "env": ["UNUSED_KEY"]}}"#;
    let user = User {
        env: &[("HOST", "gateway.test"), ("OTHER_KEY", "k"), ("OPENCODE_CONFIG_CONTENT", r#"{"theme": "t"}"#)],
        files: &[("project/opencode.jsonc", config), (".cache/opencode/models.json", catalogue)],
        ..User::default()
    };
    let content = opencode_content(&user.runs("opencode"));
    let providers = &content["provider"];
    assert_eq!((&content["theme"], providers.as_object().unwrap().len()), (&json!("t"), 2));
    assert_eq!(providers["mine"]["models"]["m"]["modalities"]["input"], json!(["text", "image", "pdf"]));
    assert_eq!(providers["other"]["models"], json!({"blind": {"modalities": {"input": ["text", "pdf", "image"]}}}));
    for (id, expected) in [("mine", GATEWAY), ("other", "https://other.test")] {
        assert_eq!(
            destination(user.runs("opencode"), |_| providers[id]["options"]["baseURL"].clone()).unwrap(),
            expected
        );
    }
}

#[test]
fn opencode_is_left_alone_where_its_base_url_cannot_be_known() {
    for file in [
        (".local/share/opencode/auth.json", r#"{"https://company.test": {"type": "wellknown"}}"#),
        (".config/opencode/opencode.json", r#"{"provider": {"openai": {"options": {"baseURL": "{file:url}"}}}}"#),
    ] {
        let plan = User { env: &[("OPENAI_API_KEY", "k")], files: &[file], ..User::default() }.runs("opencode");
        assert_eq!(opencode_content(&plan), Value::Null);
    }
}

#[test]
fn pi_gets_an_extension_that_maps_each_base_url_to_its_own_route() {
    let models = r#"{"providers": {"mine": {"models": [{"id": "m", "baseUrl": "https://gateway.test/v1"}]}}}"#;
    let plan = User { files: &[(".pi/agent/models.json", models)], ..User::default() }.runs("pi -p -- hello");
    assert_eq!(plan.args, ["-p", "--extension", plan.files[0].0.to_str().unwrap(), "--", "hello"]);
    let literal = plan.files[0].1.split_once("JSON.parse(").unwrap().1.split_once("));").unwrap().0;
    let settings = json_of(json_of(literal).as_str().unwrap());
    assert_eq!(destination(plan, |_| settings["routes"][GATEWAY].clone()).unwrap(), GATEWAY);
}

#[test]
fn hermes_gets_the_variable_of_its_chosen_provider_alone() {
    let config = (".hermes/config.yaml", "model: {provider: deepseek, base_url: 'https://gateway.test/v1'}");
    let user = User { files: &[config], ..User::default() };
    assert_eq!(destination_of_variable(user.runs("hermes"), "DEEPSEEK_BASE_URL").unwrap(), GATEWAY);
    assert_eq!(destination_of_variable(user.runs("hermes"), "OPENAI_BASE_URL"), None);
    assert_eq!(
        destination_of_variable(user.runs("hermes chat --provider xai"), "XAI_BASE_URL").unwrap(),
        "https://api.x.ai/v1"
    );

    let files = [config, (".hermes/.env", "DEEPSEEK_BASE_URL=https://pinned.test")];
    assert!(User { files: &files, ..User::default() }.runs("hermes").notices[0].contains("beats the environment"));
}
