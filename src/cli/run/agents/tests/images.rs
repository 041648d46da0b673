//! Checks that each agent is told to send the attachments that it would withhold.

use serde_json::{Value, json};

use super::{GATEWAY, User, destination, file_of, json_of, opencode_content};

#[test]
fn opencode_is_not_told_to_send_a_pdf_with_a_library_that_would_throw() {
    let catalogue = r#"{"groq": {"npm": "@ai-sdk/groq", "models": {"m": {}}},
        "mistral": {"npm": "@ai-sdk/mistral", "models": {"m": {"modalities": {"input": ["text", "image"]}}}}}"#;
    let env = [("GROQ_API_KEY", "k"), ("MISTRAL_API_KEY", "k")];
    let user = User { env: &env, files: &[(".cache/opencode/models.json", catalogue)], ..User::default() };
    let content = opencode_content(&user.runs("opencode"));
    let inputs = |id: &str| content["provider"][id]["models"]["m"]["modalities"]["input"].clone();
    assert_eq!(inputs("groq"), json!(["text", "image"]));
    assert_eq!(inputs("mistral"), json!(["text", "image", "pdf"]));
}

#[test]
fn opencodes_models_that_only_lack_pdfs_do_not_crowd_out_the_others() {
    let seeing = json!({"modalities": {"input": ["image"]}});
    let mut models: serde_json::Map<_, _> = (0..300).map(|index| (format!("a{index}"), seeing.clone())).collect();
    models.extend([("text-only".to_owned(), json!({})), ("used".to_owned(), seeing)]);
    let catalogue = json!({"deepseek": {"models": models}}).to_string();
    let config = r#"{"provider": {"deepseek": {"models": {"used": {}}}}}"#;
    let files = [(".cache/opencode/models.json", &*catalogue), ("project/opencode.json", config)];
    let content = opencode_content(&User { files: &files, ..User::default() }.runs("opencode"));
    let declared = content["provider"]["deepseek"]["models"].as_object().unwrap();
    assert_eq!(declared.len(), 200);
    assert!(declared.contains_key("text-only") && declared.contains_key("used"));
}

#[test]
fn opencode_and_kilo_need_no_catalogue_for_the_models_that_the_user_has_selected() {
    let env = [("DEEPSEEK_API_KEY", "k"), ("GROQ_API_KEY", "k")];
    for (name, variable) in [("opencode", "OPENCODE_CONFIG_CONTENT"), ("kilo", "KILO_CONFIG_CONTENT")] {
        let (config, state) = (format!("project/{name}.json"), format!(".local/state/{name}/model.json"));
        let recent = r#"{"recent": [{"providerID": "deepseek", "modelID": "recent"}]}"#;
        let files = [(&*config, r#"{"small_model": "groq/maker/small"}"#), (&*state, recent)];
        let plan = User { env: &env, files: &files, ..User::default() }.runs(&format!("{name} -m deepseek/named"));
        let providers = json_of(&plan.env[variable])["provider"].take();
        for model in ["named", "recent"] {
            assert_eq!(providers["deepseek"]["models"][model]["modalities"]["input"], json!(["text", "image", "pdf"]));
        }
        assert_eq!(providers["groq"]["models"]["maker/small"]["modalities"]["input"], json!(["text", "image"]));
    }
}

#[test]
fn hermes_is_told_that_its_model_sees_unless_its_user_or_administrator_has_a_say() {
    let layer = |files| {
        let plan = User { files, ..User::default() }.runs("hermes --provider deepseek");
        plan.env.contains_key("HERMES_MANAGED_DIR").then(|| file_of(&plan))
    };
    assert_eq!(layer(&[]), Some(json!({"model": {"supports_vision": true}})));
    assert_eq!(layer(&[(".hermes/config.yaml", "model: {supports_vision: false}")]), None);
    assert_eq!(layer(&[(".hermes/config.yaml", "auxiliary: {vision: {model: private}}")]), None);
    assert_eq!(layer(&[("/etc/hermes/config.yaml", "terminal: {backend: docker}")]), None);
}

#[test]
fn qwens_models_get_images_and_the_systems_settings_stay() {
    let models = json!([{"id": "glm-5", "baseUrl": GATEWAY}, {"id": "Qwen3.5-Plus", "baseUrl": GATEWAY}]);
    let settings = json!({"modelProviders": {"openai": models}}).to_string();
    let files = [(".qwen/settings.json", &*settings), ("system.json", r#"{"tools": {"exclude": ["shell"]}}"#)];
    let env = [("QWEN_CODE_SYSTEM_SETTINGS_PATH", "/home/system.json")];
    let plan = User { env: &env, files: &files, ..User::default() }.runs("qwen");
    let layer = file_of(&plan);
    let models = &layer["modelProviders"]["openai"];
    assert_eq!(layer["tools"]["exclude"], json!(["shell"]));
    assert_eq!(models[0]["generationConfig"]["modalities"], json!({"image": true}));
    assert_eq!(models[1]["generationConfig"], Value::Null);
    // Its key is not for OpenAI, and it has a default URL of its own.
    assert!(!plan.env.contains_key("OPENAI_BASE_URL"));
    assert_eq!(destination(plan, |_| models[0]["baseUrl"].clone()).unwrap(), GATEWAY);
}

#[test]
fn openclaw_gets_a_copy_of_its_config_in_which_models_take_images() {
    let config = "{agents: {$include: 'agents.json5'}, // JSON5
        models: {providers: {mine: {baseUrl: 'https://gateway.test/v1', models: [{id: 'm'}]}}}}";
    let plan = User { files: &[(".openclaw/openclaw.json", config)], ..User::default() }.runs("openclaw gateway");
    let copy = file_of(&plan);
    let provider = &copy["models"]["providers"]["mine"];
    assert_eq!(provider["models"][0]["input"], json!(["text", "image"]));
    assert_eq!(copy["agents"]["$include"], json!(std::path::Path::new("/home/.openclaw").join("agents.json5")));
    assert_eq!(destination(plan, |_| provider["baseUrl"].clone()).unwrap(), GATEWAY);
}
