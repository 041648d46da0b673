//! Finds the client's own text in an error, where it says nothing of the cause.
//!
//! Only names and quotations count. Agents write errors into their history, so any other text that the two have in
//! common may well be the provider's. Every text here is in lower case.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::refusal::patterns;
use crate::domain::json::Value;

/// These members hold the name of a file or a tool.
const NAME_KEYS: [&str; 4] = ["name", "filename", "title", "display_name"];

/// A longer string of the request is an attachment, or not worth the time that searching it takes.
const MAX_STRING_BYTES: usize = 64 << 10;
const MAX_QUOTATIONS: usize = 8;

patterns! {
    QUOTATION = r#"\B'([^'\n]+)'\B|"([^"\n]+)"|`([^`\n]+)`|“([^”\n]+)”"#;
}

/// The form in which `error` repeats `name`, if it does. A plain word counts only in quotes, since the provider may use
/// it too.
pub(super) fn of_name(error: &str, name: &str) -> Option<String> {
    let name = name.trim().to_lowercase();
    if name.len() < 3 || !error.contains(&name) {
        return None;
    }
    if !name.chars().all(char::is_alphabetic) {
        return Some(name);
    }
    ['\'', '"', '`'].into_iter().map(|quote| format!("{quote}{name}{quote}")).find(|quoted| error.contains(quoted))
}

/// The names in `request` that `error` repeats, and the quotations in `error` that are taken from `request`.
pub(super) fn of_request(error: &str, request: Value<'_>) -> Vec<String> {
    let members = request.descendants().flat_map(Value::members);
    let names =
        members.filter(|(key, _)| NAME_KEYS.iter().any(|name| key.is(name))).filter_map(|(_, name)| name.text());
    let mut echoes: Vec<_> = names.filter_map(|name| of_name(error, &name)).collect();

    // A single word in quotes is the name of a field or a type, which is a hint. Validators shorten a value with dots.
    let quoted = QUOTATION.captures_iter(error).filter_map(|found| found.iter().skip(1).flatten().next());
    let pieces = quoted.flat_map(|quoted| quoted.as_str().split("...")).filter(|piece| piece.trim().contains(' '));
    let mut quotations: Vec<_> = pieces.take(MAX_QUOTATIONS).collect();
    for string in request.descendants().filter(|value| value.is_string() && value.raw().len() <= MAX_STRING_BYTES) {
        if quotations.is_empty() {
            break;
        }
        let text = string.text().unwrap_or_default().to_lowercase();
        // A text that has the error's whole line is an earlier error in the history.
        let is_source =
            |quotation: &mut &str| text.contains(*quotation) && !text.contains(first_line_with(error, quotation));
        echoes.extend(quotations.extract_if(.., is_source).map(str::to_owned));
    }
    echoes
}

fn first_line_with<'a>(error: &'a str, quotation: &str) -> &'a str {
    error.lines().find(|line| line.contains(quotation)).unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::domain::{
        dialect::Dialect,
        json::ScannedJson,
        recovery::{Class, Refusal, Sent},
    };

    fn read(message: &str) -> Refusal {
        let request = json!({"tools": [{"name": "check_quota"}], "messages": [
            {"title": "safety", "text": "Sum up the safety rules for me"},
            {"filename": "Moderation Guide.pdf", "text": "Error: blocked by 'our content policy' here"},
        ]});
        let request = ScannedJson::scan(request.to_string().into()).unwrap();
        let sent = Sent {
            dialect: Dialect::Chat,
            bytes: 0,
            has_tools: true,
            expanded: Vec::new(),
            has_illegal_messages: false,
            first_edited_turn: None,
            attachments: vec![],
        };
        let mut refusal = Refusal::read(400, message.as_bytes());
        refusal.relate_to(&sent, "llama-guardrail-2", Some(request.root()));
        refusal
    }

    #[test]
    fn names_and_quotations_are_not_read_as_the_cause() {
        for message in [
            "Failed to parse moderation guide.pdf",
            "Cannot read the document 'safety'",
            "Bad result of check_quota",
            "llama-guardrail-2 cannot read this",
            "Input should be a list [input_value='up the safety ru...les for me']",
        ] {
            assert_eq!(read(message).class, Class::Invalid, "{message}");
        }
        assert_eq!(read("No Moderation Guide.pdf").fingerprint, read("No check_quota").fingerprint);
    }

    #[test]
    fn the_providers_own_words_stay_though_the_request_has_them_too() {
        for message in ["Rejected by the safety system", "blocked by 'our content policy' here"] {
            assert_eq!(read(message).class, Class::ContentPolicy, "{message}");
        }
    }
}
