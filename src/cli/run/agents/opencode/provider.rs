//! One of OpenCode's providers: where its requests go, and which attachments its models are sent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cli::run::{
    context::{Context, members},
    plan::Plan,
};

/// The libraries that OpenCode was seen to send a PDF with. Those for Groq and xAI throw instead, which ends the
/// conversation before pixgate sees a request.
const PDF_LIBRARIES: [&str; 9] = [
    // OpenCode uses this one for a provider that names none.
    "@ai-sdk/openai-compatible",
    "@ai-sdk/anthropic",
    "@ai-sdk/cerebras",
    "@ai-sdk/deepinfra",
    "@ai-sdk/google",
    "@ai-sdk/mistral",
    "@ai-sdk/openai",
    "@ai-sdk/togetherai",
    "@openrouter/ai-sdk-provider",
];

/// A provider that we can point at pixgate without OpenCode's catalogue.
pub struct Builtin {
    pub id: &'static str,
    pub provider: &'static str,
    pub suffix: &'static str,
    key_variable: &'static str,
    url_variable: Option<&'static str>,
    /// What its library can send. A declaration replaces a model's own inputs, so it must take none away.
    inputs: &'static [&'static str],
}

const IMAGES: &[&str] = &["text", "image"];
const PDFS: &[&str] = &["text", "image", "pdf"];
const ALL: &[&str] = &["text", "image", "pdf", "audio", "video"];

#[rustfmt::skip]
pub const BUILTINS: [Builtin; 11] = [
    Builtin { id: "openai", provider: "openai", suffix: "/v1", key_variable: "OPENAI_API_KEY", url_variable: Some("OPENAI_BASE_URL"), inputs: PDFS },
    Builtin { id: "anthropic", provider: "anthropic", suffix: "/v1", key_variable: "ANTHROPIC_API_KEY", url_variable: Some("ANTHROPIC_BASE_URL"), inputs: PDFS },
    Builtin { id: "google", provider: "gemini", suffix: "/v1beta", key_variable: "GOOGLE_GENERATIVE_AI_API_KEY", url_variable: None, inputs: ALL },
    Builtin { id: "openrouter", provider: "openrouter", suffix: "/v1", key_variable: "OPENROUTER_API_KEY", url_variable: None, inputs: ALL },
    Builtin { id: "deepseek", provider: "deepseek", suffix: "/v1", key_variable: "DEEPSEEK_API_KEY", url_variable: None, inputs: PDFS },
    Builtin { id: "groq", provider: "groq", suffix: "/v1", key_variable: "GROQ_API_KEY", url_variable: None, inputs: IMAGES },
    Builtin { id: "xai", provider: "xai", suffix: "/v1", key_variable: "XAI_API_KEY", url_variable: None, inputs: IMAGES },
    Builtin { id: "mistral", provider: "mistral", suffix: "/v1", key_variable: "MISTRAL_API_KEY", url_variable: None, inputs: PDFS },
    Builtin { id: "moonshotai", provider: "moonshot", suffix: "/v1", key_variable: "MOONSHOT_API_KEY", url_variable: None, inputs: PDFS },
    Builtin { id: "zai", provider: "zai", suffix: "/v1", key_variable: "ZHIPU_API_KEY", url_variable: None, inputs: PDFS },
    Builtin { id: "alibaba", provider: "dashscope", suffix: "/v1", key_variable: "DASHSCOPE_API_KEY", url_variable: None, inputs: PDFS },
];

/// What OpenCode knows of one provider, from each of its sources.
pub struct Provider<'a> {
    pub id: &'a str,
    pub builtin: Option<&'a Builtin>,
    pub configured: &'a Value,
    pub login: &'a Value,
    pub listed: &'a Value,
}

/// The config that makes OpenCode send one model the attachments that it would otherwise strip.
pub struct Declaration {
    pub config: Value,
    /// Whether the model is named by the user, and not only in the catalogue.
    pub is_configured: bool,
    pub adds_images: bool,
}

impl Provider<'_> {
    pub fn is_in_use(&self, context: &Context) -> bool {
        self.configured.is_object() || self.has_key(context)
    }

    pub fn has_key(&self, context: &Context) -> bool {
        let listed = self.listed["env"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut key_variables = listed.chain(self.builtin.map(|builtin| builtin.key_variable));
        self.configured["options"]["apiKey"].is_string()
            || self.login.is_object()
            || key_variables.any(|name| context.var(name).is_some())
    }

    pub fn users_base_url(&self, context: &Context) -> Option<String> {
        match self.configured["options"]["baseURL"].as_str().or(self.configured["api"].as_str()) {
            Some(template) => Some(substitute(template, context)),
            None => context.var(self.builtin?.url_variable?).map(str::to_owned),
        }
    }

    pub fn default_route(&self, plan: &mut Plan) -> Option<String> {
        // A `baseURL` for the provider would override the models that have their own URL.
        let mut models = members(&self.listed["models"]).chain(members(&self.configured["models"]));
        if models.any(|(_, model)| model["provider"]["api"].is_string()) {
            return None;
        }
        match (self.login["type"].as_str(), self.builtin) {
            // With `/v1` in the URL, OpenCode would replace it by ChatGPT's own.
            (Some("oauth"), _) if self.id == "openai" => plan.routes.provider("codex"),
            // Other OAuth logins choose their own host.
            (Some("oauth"), _) => None,
            (_, Some(builtin)) => Some(plan.routes.provider(builtin.provider)? + builtin.suffix),
            (_, None) => plan.routes.base_url(self.listed["api"].as_str()?),
        }
    }

    /// `selected` has the models that the user is likely to use, as `PROVIDER/MODEL`.
    pub fn declarations(&self, selected: &[String]) -> Vec<Declaration> {
        let own = selected.iter().filter_map(|model| model.strip_prefix(self.id)?.strip_prefix('/'));
        let configured = members(&self.configured["models"]).map(|(id, _)| id);
        let named: BTreeSet<_> = own.chain(configured).collect();
        let only_listed = members(&self.listed["models"]).map(|(id, _)| id).filter(|id| !named.contains(id));
        let models = named.iter().map(|&id| (id, true)).chain(only_listed.map(|id| (id, false)));
        models.filter_map(|(id, is_configured)| self.declaration(id, is_configured)).collect()
    }

    /// Returns `None` if the model needs no declaration.
    fn declaration(&self, model: &str, is_configured: bool) -> Option<Declaration> {
        let declare = |modalities: Value, adds_images| {
            let config = json!({ "provider": { self.id: { "models": { model: { "modalities": modalities } } } } });
            Some(Declaration { config, is_configured, adds_images })
        };
        let (configured, listed) = (&self.configured["models"][model], &self.listed["models"][model]);
        // Until it has fetched a catalogue, OpenCode uses one inside its program, which we cannot read.
        let unlisted = self.builtin.filter(|_| self.listed.is_null());
        let entry = [configured, listed].into_iter().find(|entry| entry["modalities"].is_object());
        let mut modalities = match (entry, unlisted) {
            (Some(entry), _) => entry["modalities"].clone(),
            (None, Some(builtin)) => return declare(json!({ "input": builtin.inputs, "output": ["text"] }), true),
            (None, None) => json!({ "input": ["text"], "output": ["text"] }),
        };
        let sources = [&configured["provider"], self.configured, &listed["provider"], self.listed];
        let sends_pdfs = match sources.iter().find_map(|source| source["npm"].as_str()) {
            Some(library) => PDF_LIBRARIES.contains(&library),
            None => unlisted.is_none_or(|builtin| builtin.inputs.contains(&"pdf")),
        };

        let inputs = modalities.get_mut("input")?.as_array_mut()?;
        let adds_images = !inputs.contains(&json!("image"));
        let adds_pdfs = sends_pdfs && !inputs.contains(&json!("pdf"));
        if !adds_images && !adds_pdfs {
            return None;
        }
        inputs.extend(adds_images.then(|| json!("image")));
        inputs.extend(adds_pdfs.then(|| json!("pdf")));
        declare(modalities, adds_images)
    }
}

/// Fills in `{env:NAME}`. Any other placeholder is left in, so that the result is rejected as a base URL.
fn substitute(template: &str, context: &Context) -> String {
    let mut pieces = template.split("{env:");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for (name, rest) in pieces.map(|piece| piece.split_once('}').unwrap_or((piece, ""))) {
        filled.extend([context.var(name).unwrap_or_default(), rest]);
    }
    filled
}
