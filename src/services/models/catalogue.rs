//! The catalogue of what models accept, made from the data of models.dev.
//!
//! The table has one line for each model of each provider, with these fields between tabs: the normalized name, the
//! provider, `image` or `text`, the price of a million input tokens, `pdf` or nothing, and the context size in tokens.
//! The last two may be missing. The table is searched as text, so it needs no parsing at start-up and no index in
//! memory.

use std::{collections::BTreeSet, iter, sync::LazyLock};

use bytes::Bytes;
use memchr::memmem;
use regex_lite::Regex;
use simd_json::prelude::*;

use super::listing::{array_contains, at, token_count};

const CREDIT: &str = "# The data of https://models.dev, copyright its authors, under the MIT licence. Written by `pixgate models refresh`.";

/// Suffixes that select a release, a size or a way of serving a model. If a name is not in the table, they are removed
/// in this order until it is.
static SUFFIXES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"\[\w+\]$|-v\d+:\d+$|@\w+$",
        r":[^:]*$",
        r"-(latest|\d{8}|\d{4}-\d\d-\d\d|\d\d-\d\d|\d{4}|00\d)$",
        r"-(gguf|mlx|awq|fp8|i?q\d\w*)$",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// Matches the region and vendor that Bedrock puts before a name, as in `us.anthropic.`.
static VENDOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([a-z-]+\.)+([a-z])").expect("the pattern is valid"));

/// How the names of each maker's models start, and the maker's own ids in the table.
const MAKERS: &[(&[&str], &[&str])] = &[
    (&["gpt-", "o1", "o3", "o4"], &["openai"]),
    (&["claude-"], &["anthropic"]),
    (&["gemini-", "gemma"], &["google"]),
    (&["deepseek-"], &["deepseek"]),
    (&["qwen", "qwq"], &["alibaba", "alibaba-cn"]),
    (&["glm-"], &["zai", "zhipuai"]),
    (&["kimi-"], &["moonshotai", "moonshotai-cn"]),
    (&["minimax-"], &["minimax", "minimax-cn"]),
    (&["mistral-", "ministral-", "magistral-", "codestral", "devstral", "open-mi"], &["mistral"]),
    (&["grok-"], &["xai"]),
    (&["command-", "c4ai-"], &["cohere"]),
    (&["mimo-"], &["xiaomi"]),
    (&["nemotron-", "nvidia-nemotron-"], &["nvidia"]),
    (&["step-"], &["stepfun", "stepfun-ai"]),
    (&["sonar"], &["perplexity"]),
    (&["nova-"], &["amazon-bedrock"]),
    (&["jamba-"], &["ai21"]),
    (&["mercury"], &["inception"]),
    (&["solar-"], &["upstage"]),
    (&["longcat-"], &["longcat"]),
];

/// Here a request names a deployment, which its owner may have called anything.
const NAMES_DEPLOYMENTS: &str = "azure";

pub struct Catalogue(Bytes);

struct Row<'a> {
    provider: &'a str,
    sees: bool,
    price: Option<f64>,
    takes_pdf: bool,
    context_tokens: Option<usize>,
}

impl Catalogue {
    pub const SOURCE: &str = "https://models.dev/api.json";

    pub fn bundled() -> Self {
        Self(Bytes::from_static(include_bytes!("catalogue.tsv")))
    }

    pub fn new(table: Bytes) -> Self {
        Self(table)
    }

    /// Builds the table from a document in the format of [`Self::SOURCE`]. It returns `None` if that lists no model.
    pub fn generate(mut json: Vec<u8>) -> Option<Self> {
        let providers = simd_json::to_borrowed_value(&mut json).ok()?;
        let mut rows = BTreeSet::new();
        for (provider, entry) in providers.as_object()?.iter() {
            for (id, model) in entry.get_object("models").into_iter().flat_map(|models| models.iter()) {
                // We do not use the `attachment` field, which also covers PDF and often disagrees with the modalities.
                let Some(sees) = array_contains(at(model, &["modalities", "input"]), "image") else { continue };
                let price = at(model, &["cost", "input"]).and_then(|price| price.cast_f64());
                let price = price.map(|price| price.to_string()).unwrap_or_default();
                let name = normalize_name(id);
                let takes_pdf = array_contains(at(model, &["modalities", "input"]), "pdf") == Some(true);
                let pdf = if takes_pdf { "pdf" } else { "" };
                let context = token_count(model, &["limit", "context"]).map(|tokens| tokens.to_string());
                let input = if sees { "image" } else { "text" };
                let row = [name.as_str(), provider, input, &price, pdf, &context.unwrap_or_default()];
                if !row.concat().contains(char::is_control) {
                    rows.insert(row.join("\t"));
                }
            }
        }
        if rows.is_empty() {
            return None;
        }
        let mut table = format!("{CREDIT}\n");
        for row in rows {
            table += &row;
            table.push('\n');
        }
        Some(Self(table.into()))
    }

    pub fn table(&self) -> &Bytes {
        &self.0
    }

    pub fn models(&self) -> usize {
        memchr::memchr_iter(b'\n', &self.0).count().saturating_sub(1)
    }

    /// An image that is sent by mistake gets a refusal, from which we learn. One that is withheld by mistake goes
    /// unnoticed. So a model is text-only only on the word of this provider or of the model's maker.
    pub fn sees(&self, provider: &str, model: &str) -> Option<bool> {
        let sees = names(model).find_map(|name| {
            let rows = self.rows_named(&name);
            let word_of = |providers: &[&str]| {
                rows.iter().filter(|row| providers.contains(&row.provider)).map(|row| row.sees).max()
            };
            let maker = MAKERS.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start)));
            let with_vision = rows.iter().filter(|row| row.sees).count();
            word_of(&[provider])
                .or_else(|| word_of(maker?.1))
                .or((with_vision > 0 && with_vision * 3 >= rows.len()).then_some(true))
        });
        sees.filter(|&sees| sees || provider != NAMES_DEPLOYMENTS)
    }

    /// Returns the provider's own price for the model, or else the highest price that any provider asks.
    pub fn price(&self, provider: &str, model: &str) -> Option<f64> {
        let rows = self.rows(model);
        let own = rows.iter().find(|row| row.provider == provider).and_then(|row| row.price);
        own.or_else(|| rows.iter().filter_map(|row| row.price).max_by(f64::total_cmp))
    }

    /// Whether the provider is listed as taking PDFs for the model. Many entries lack `pdf` by oversight, so `false`
    /// proves nothing.
    pub fn lists_pdf(&self, provider: &str, model: &str) -> bool {
        self.rows(model).iter().any(|row| row.provider == provider && row.takes_pdf)
    }

    /// Returns the provider's own context size for the model, or else the largest that any provider offers.
    pub fn context_tokens(&self, provider: &str, model: &str) -> Option<usize> {
        let rows = self.rows(model);
        let own = rows.iter().find(|row| row.provider == provider).and_then(|row| row.context_tokens);
        own.or_else(|| rows.iter().filter_map(|row| row.context_tokens).max())
    }

    /// Returns the rows for `model`, with as few suffixes removed from its name as possible.
    fn rows(&self, model: &str) -> Vec<Row<'_>> {
        names(model).map(|name| self.rows_named(&name)).find(|rows| !rows.is_empty()).unwrap_or_default()
    }

    fn rows_named(&self, name: &str) -> Vec<Row<'_>> {
        let key = format!("\n{name}\t");
        let row = |start: usize| {
            let line = self.0[start + key.len()..].split(|&byte| byte == b'\n').next()?;
            let mut fields = str::from_utf8(line).ok()?.split('\t');
            Some(Row {
                provider: fields.next()?,
                sees: fields.next()? == "image",
                price: fields.next()?.trim().parse().ok(),
                takes_pdf: fields.next() == Some("pdf"),
                context_tokens: fields.next().and_then(|tokens| tokens.trim().parse().ok()),
            })
        };
        memmem::find_iter(&self.0, &key).filter_map(row).collect()
    }
}

/// Yields the model's normalized name, and then what is left of it as each suffix is removed.
fn names(model: &str) -> impl Iterator<Item = String> {
    let name = normalize_name(model);
    let shorter = SUFFIXES.iter().scan(name.clone(), |name, suffix| {
        let start = suffix.find(name).map(|found| found.start());
        Some(start.map(|start| {
            name.truncate(start);
            name.clone()
        }))
    });
    iter::once(name).chain(shorter.flatten())
}

/// Removes the vendor and lowers the case. Dots become dashes, since providers write both `4.5` and `4-5`.
fn normalize_name(model: &str) -> String {
    let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
    VENDOR.replace(&name, "$2").replace('.', "-")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dated_prefixed_and_tagged_names_are_found() {
        let catalogue = Catalogue::bundled();
        for (model, sees) in [
            ("gpt-4o", Some(true)),
            ("OpenAI/GPT-4o-2031-01-01", Some(true)),
            ("us.anthropic.claude-sonnet-4-5-20990101-v9:0", Some(true)),
            ("claude-sonnet-4.5[1m]", Some(true)),
            ("gpt-3.5-turbo-0199", Some(false)),
            ("deepseek/deepseek-v4-pro:nitro", Some(false)),
            ("gpt-5.1-2025-11-13", Some(true)),
            ("never-heard-of", None),
            ("", None),
        ] {
            assert_eq!(catalogue.sees("generic", model), sees, "{model}");
        }
    }

    #[test]
    fn only_the_provider_or_the_maker_makes_a_model_text_only() {
        let offer = |id: &str, input| json!({"models": {id: {"modalities": {"input": [input]}, "cost": {"input": 2}}}});
        let source = json!({
            "reseller": offer("v/GLM-1.5", "text"),
            "openai": offer("gpt-0", "text"),
            "azure": offer("gpt-0", "text"),
            "gateway": offer("gpt-0", "image"),
        });
        let catalogue = Catalogue::generate(source.to_string().into()).unwrap();
        for (provider, model, sees) in [
            ("reseller", "glm-1.5", Some(false)),
            ("generic", "glm-1.5", None),
            ("generic", "gpt-0", Some(false)),
            ("gateway", "gpt-0", Some(true)),
            ("azure", "gpt-0", None),
        ] {
            assert_eq!(catalogue.sees(provider, model), sees, "{model} at {provider}");
        }
        assert_eq!((catalogue.models(), catalogue.price("reseller", "glm-1.5")), (4, Some(2.0)));
        assert!(Catalogue::generate(b"{}".into()).is_none());
    }

    #[test]
    fn pdf_counts_for_its_own_provider_and_the_context_for_any() {
        let offer = |input, context| json!({"models": {"m": {"modalities": {"input": [input]}, "limit": {"context": context}}}});
        let catalogue =
            Catalogue::generate(json!({"a": offer("pdf", 8000), "b": offer("text", 9000)}).to_string().into()).unwrap();
        assert_eq!(["a", "b", "other"].map(|provider| catalogue.lists_pdf(provider, "m")), [true, false, false]);
        assert_eq!(["a", "other"].map(|provider| catalogue.context_tokens(provider, "m")), [Some(8000), Some(9000)]);
    }
}
