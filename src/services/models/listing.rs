//! The request that lists each kind of upstream's models, and the parser for the answer.

use bytes::Bytes;
use simd_json::{BorrowedValue as Value, prelude::*};

use super::{Catalogue, recognise::Server};
use crate::domain::provider::Listing;

/// A model with one of these in its name is never chosen as a describer. Most of them accept images for some other
/// purpose. Free tiers are rate-limited, and may train on what they are sent.
const NOT_DESCRIBERS: [&str; 11] =
    [":free", "embed", "moderation", "guard", "safety", "realtime", "audio", "search", "ocr", "rerank", "-image"];

/// The names of a model's context size at OpenRouter, Anthropic, Codex, vLLM, and Mistral and LM Studio.
const CONTEXT_KEYS: [&str; 5] =
    ["context_length", "max_input_tokens", "context_window", "max_model_len", "max_context_length"];

/// Dates are converted with this, and so are off by up to three days.
const MEAN_MONTH_SECONDS: u64 = 2_629_746;

/// A model counts as retired this long before its date, which covers that error and the time for which a list is kept.
const RETIREMENT_MARGIN_SECONDS: u64 = 7 * 86_400;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedModel {
    id: String,
    aliases: Vec<String>,
    pub sees: Option<bool>,
    pub takes_pdf: Option<bool>,
    pub context_tokens: Option<usize>,
    /// The size of the context that an Ollama model sets for itself.
    pub num_ctx: Option<usize>,
    /// The server that runs it, if the answer gives that away.
    pub server: Option<Server>,
    /// The price of a million input tokens, in dollars.
    price: Option<f64>,
    /// About when the model is or was shut down, in seconds since 1970.
    retires: Option<u64>,
}

impl ListedModel {
    /// Whether `model` names this model. On OpenRouter, a suffix such as `:nitro` only selects how it is served.
    pub fn has_name(&self, model: &str) -> bool {
        let without_suffix = model.split_once(':').map(|(name, _)| name).filter(|name| name.contains('/'));
        self.id == model || Some(self.id.as_str()) == without_suffix || self.aliases.iter().any(|alias| alias == model)
    }
}

/// Returns the path to request, and the body if the request is a POST.
pub fn request(listing: Listing, model: &str) -> (&'static str, Option<Bytes>) {
    match listing {
        Listing::Models | Listing::Guess => ("/v1/models", None),
        Listing::Anthropic => ("/v1/models?limit=1000", None),
        // The Codex backend hides models from older clients, so we claim a very high version.
        Listing::Codex => ("/v1/models?client_version=99.0.0", None),
        Listing::Xai => ("/v1/language-models", None),
        Listing::Ollama => ("/api/show", Some(serde_json::json!({"model": model}).to_string().into())),
        Listing::LlamaCpp => ("/props", None),
        Listing::LmStudio => ("/api/v1/models", None),
    }
}

pub fn parse(listing: Listing, model: &str, mut answer: Vec<u8>) -> Vec<ListedModel> {
    let Ok(answer) = simd_json::to_borrowed_value(&mut answer) else { return Vec::new() };
    // Ollama and llama.cpp take no documents, and drop them without an error on their Anthropic routes. So any answer
    // that only they would give settles that.
    let local_model = |server: Server, sees: Option<bool>, context_tokens: Option<usize>| {
        if sees.is_none() && context_tokens.is_none() {
            return Vec::new();
        }
        let entry = ListedModel { id: model.to_owned(), sees, context_tokens, ..ListedModel::default() };
        vec![ListedModel { server: Some(server), takes_pdf: Some(false), ..entry }]
    };
    match listing {
        Listing::Ollama => {
            let sees = array_contains(answer.get("capabilities"), "vision");
            let models = local_model(Server::Ollama, sees, ollama_context(&answer));
            models.into_iter().map(|model| ListedModel { num_ctx: ollama_num_ctx(&answer), ..model }).collect()
        }
        Listing::LlamaCpp => local_model(
            Server::LlamaCpp,
            at(&answer, &["modalities", "vision"]).and_then(Value::as_bool),
            token_count(&answer, &["default_generation_settings", "n_ctx"]),
        ),
        _ => ["data", "models"]
            .iter()
            .filter_map(|key| answer.get_array(*key))
            .flatten()
            .filter_map(parse_entry)
            .collect(),
    }
}

/// Reads one entry of a model list. Gateways imitate each other, so every known field is tried for every upstream.
fn parse_entry(model: &Value<'_>) -> Option<ListedModel> {
    let id = ["id", "slug", "key", "name"].iter().find_map(|key| model.get_str(*key))?;
    let flag = |path: &[&str]| at(model, path).and_then(Value::as_bool);
    let sees = array_contains(at(model, &["architecture", "input_modalities"]), "image")
        .or_else(|| array_contains(model.get("input_modalities"), "image"))
        .or_else(|| flag(&["capabilities", "image_input", "supported"]))
        .or_else(|| flag(&["capabilities", "vision"]))
        .or_else(|| (model.get_str("type") == Some("vlm")).then_some(true));
    let per_token = at(model, &["pricing", "prompt"]).and_then(|price| price.as_str()?.parse::<f64>().ok());
    // xAI gives its price in cents for a hundred million tokens.
    let price =
        per_token.map(|price| price * 1e6).or_else(|| Some(model.get("prompt_text_token_price")?.cast_f64()? / 1e4));
    let aliases =
        model.get_array("aliases").into_iter().flatten().filter_map(|alias| alias.as_str().map(str::to_owned));
    Some(ListedModel {
        id: id.trim_start_matches("models/").to_owned(),
        aliases: aliases.collect(),
        sees,
        takes_pdf: takes_pdf(model),
        server: model.get_str("owned_by").and_then(Server::of_owner),
        context_tokens: CONTEXT_KEYS.iter().find_map(|key| token_count(model, &[key])),
        num_ctx: None,
        price,
        retires: retirement(model),
    })
}

/// Providers go on listing a model after they have shut it down.
fn retirement(model: &Value<'_>) -> Option<u64> {
    // These are the fields of Groq, of Cerebras and of Azure.
    if model.get_bool("active") == Some(false) || model.get_bool("deprecated") == Some(true) {
        return Some(0);
    }
    if let Some(time) = at(model, &["deprecation", "inference"]).and_then(Value::as_u64) {
        return Some(time);
    }
    // These are the fields of OpenAI, of OpenRouter and of Mistral. Each starts with a date such as 2026-10-23.
    let date = ["shutdown_date", "expiration_date", "deprecation"].iter().find_map(|key| model.get_str(*key))?;
    let mut numbers = date.get(..10)?.split('-').map(|number| number.parse::<u16>().ok().map(u64::from));
    let years = numbers.next()??.checked_sub(1970)?;
    let months = numbers.next()??.checked_sub(1)?;
    let days = numbers.next()??.checked_sub(1)?;
    Some((years * 12 + months) * MEAN_MONTH_SECONDS + days * 86_400)
}

fn takes_pdf(model: &Value<'_>) -> Option<bool> {
    // OpenRouter converts a PDF itself for a model without `file`, so the lack of it proves nothing.
    if array_contains(at(model, &["architecture", "input_modalities"]), "file") == Some(true) {
        return Some(true);
    }
    // This recognises llama.cpp on another machine, where `/props` is not asked.
    if model.get_str("owned_by") == Some("llamacpp") {
        return Some(false);
    }
    at(model, &["capabilities", "pdf_input", "supported"])?.as_bool()
}

/// This is the most that the model can take. The server mostly allows less.
fn ollama_context(answer: &Value<'_>) -> Option<usize> {
    let info = answer.get("model_info")?;
    token_count(info, &[&format!("{}.context_length", info.get_str("general.architecture")?)])
}

/// `parameters` has a line for each setting of the Modelfile. A cloud model runs with all of its context.
fn ollama_num_ctx(answer: &Value<'_>) -> Option<usize> {
    let own = answer.get_str("parameters").and_then(|text| text.lines().find_map(|line| line.strip_prefix("num_ctx")));
    own.and_then(|tokens| tokens.trim().parse().ok()).or(answer.get("remote_host").and(ollama_context(answer)))
}

pub(super) fn token_count(value: &Value<'_>, path: &[&str]) -> Option<usize> {
    at(value, path)?.as_usize().filter(|&tokens| tokens > 0)
}

pub(super) fn at<'v, 'a>(value: &'v Value<'a>, path: &[&str]) -> Option<&'v Value<'a>> {
    path.iter().try_fold(value, |value, key| value.get(*key))
}

/// Whether `list` contains `word`, or `None` if it is not an array.
pub(super) fn array_contains(list: Option<&Value<'_>>, word: &str) -> Option<bool> {
    Some(list?.as_array()?.iter().any(|item| item.as_str() == Some(word)))
}

/// Returns those of `models` that can describe an image at the time `now`, cheapest first. The catalogue supplies what
/// the upstream's list leaves out. Models without a price come last, in the order of the list.
pub fn vision_models_by_price(models: &[ListedModel], catalogue: &Catalogue, provider: &str, now: u64) -> Vec<String> {
    let is_served = |model: &&ListedModel| model.retires.is_none_or(|time| time > now + RETIREMENT_MARGIN_SECONDS);
    let can_chat = |model: &&ListedModel| !NOT_DESCRIBERS.iter().any(|word| model.id.contains(word));
    let sees = |model: &&ListedModel| model.sees.or_else(|| catalogue.sees(provider, &model.id)) == Some(true);
    // OpenRouter gives a negative price for a router, whose real price depends on the model that it picks.
    let priced = models.iter().filter(is_served).filter(can_chat).filter(sees).map(|model| {
        let price = model.price.or_else(|| catalogue.price(provider, &model.id)).filter(|price| *price > 0.0);
        (price.unwrap_or(f64::INFINITY), model)
    });
    let mut priced: Vec<_> = priced.collect();
    priced.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    priced.into_iter().map(|(_, model)| model.id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listed(listing: Listing, answer: &serde_json::Value) -> Vec<ListedModel> {
        parse(listing, "m", answer.to_string().into())
    }

    #[test]
    fn every_providers_field_is_read() {
        for sees in [true, false] {
            let modalities = if sees { json!(["text", "image"]) } else { json!(["text"]) };
            for (listing, answer) in [
                (
                    Listing::Anthropic,
                    json!({"data": [{"id": "m", "capabilities": {"image_input": {"supported": sees}}}]}),
                ),
                (Listing::Models, json!({"data": [{"id": "m", "architecture": {"input_modalities": modalities}}]})),
                (Listing::Models, json!({"data": [{"id": "m-2", "aliases": ["m"], "capabilities": {"vision": sees}}]})),
                (Listing::Xai, json!({"models": [{"id": "m", "input_modalities": modalities}]})),
                (Listing::Codex, json!({"models": [{"slug": "m", "input_modalities": modalities}]})),
                (Listing::LmStudio, json!({"models": [{"key": "m", "capabilities": {"vision": sees}}]})),
                (Listing::LlamaCpp, json!({"modalities": {"vision": sees}})),
                (Listing::Ollama, json!({"capabilities": [if sees { "vision" } else { "tools" }]})),
            ] {
                let models = listed(listing, &answer);
                assert!(models[0].has_name("m") && models[0].sees == Some(sees), "{answer}");
            }
        }
        assert_eq!(listed(Listing::Ollama, &json!({})), []);
    }

    #[test]
    fn the_cheapest_describer_is_one_that_sees_and_is_paid_for() {
        let model = |id, input, price| json!({"id": id, "input_modalities": [input], "pricing": {"prompt": price}});
        let answer = json!({"data": [
            model("router", "image", "-1"),
            model("dear", "image", "0.00001"),
            model("cheap", "image", "0.000001"),
            model("blind", "text", "0.0000001"),
            model("cheap:free", "image", "0"),
        ]});
        let models = listed(Listing::Models, &answer);
        assert_eq!(
            vision_models_by_price(&models, &Catalogue::new(Bytes::new()), "generic", 0),
            ["cheap", "dear", "router"]
        );
    }

    #[test]
    fn a_retired_model_is_no_describer() {
        const JUNE_2026: u64 = 1_780_272_000;
        for (field, value, is_served) in [
            ("shutdown_date", json!("2026-06-01"), false),
            ("shutdown_date", json!("2026-06-15"), true),
            ("expiration_date", json!(null), true),
            ("deprecation", json!("2025-03-01T12:00:00Z"), false),
            ("deprecation", json!({"inference": JUNE_2026 - 1}), false),
            ("active", json!(false), false),
        ] {
            let models = listed(Listing::Models, &json!({"data": [{"id": "m", "type": "vlm", field: value}]}));
            let describers = vision_models_by_price(&models, &Catalogue::new(Bytes::new()), "generic", JUNE_2026);
            assert_eq!(describers.len(), usize::from(is_served), "{field}: {value}");
        }
    }
}
