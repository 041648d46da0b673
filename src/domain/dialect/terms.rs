//! Carries the client's terms over to a request of pixgate's own.
//!
//! Any field can hold a term of retention, region, guardrails or billing, so every field goes along unless a dialect
//! lists it as one to remove.

use serde_json::{Map, Value as Json};

use crate::domain::json::{Value, quote};

/// The deepest real case is `generationConfig` in Code Assist's `request`.
const MAX_NESTING: usize = 2;

/// The fields of a client's request that do not go along. Each list has its names separated by spaces.
pub(super) struct RemovedFields {
    /// These hold the conversation, its tools, or its place in the provider's caches.
    pub conversation: &'static str,
    /// These prescribe the form or the length of the answer.
    pub answer: &'static str,
    /// These suit only the client's model, or the way in which the client reads it. A probe keeps them.
    pub model: &'static str,
    /// These objects hold further fields of the request, to which the lists apply too.
    pub nested_in: &'static str,
}

/// The client's request that one of pixgate's own is made from.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub request: Value<'a>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The request tests the client's own model, so it differs as little as possible.
    Probe,
    /// The request asks another model for an answer.
    Question,
}

impl RemovedFields {
    /// Writes an object with the members of `own`, and with those of the client that are not removed. The client's
    /// values are copied as they were written.
    pub fn merge(&self, own: &Map<String, Json>, terms: Terms<'_>) -> String {
        self.merge_at(0, own, terms)
    }

    fn merge_at(&self, depth: usize, own: &Map<String, Json>, terms: Terms<'_>) -> String {
        let mut members = Vec::new();
        let mut merged = Vec::new();
        for (key, value) in terms.request.members() {
            let key = key.text().unwrap_or_default();
            let own_member = own.iter().find(|(own_key, _)| is_same_name(own_key, &key));
            if depth < MAX_NESTING && lists(self.nested_in, &key) && value.is_object() {
                let own_fields = own_member.and_then(|(_, fields)| fields.as_object()).cloned().unwrap_or_default();
                let object = self.merge_at(depth + 1, &own_fields, Terms { request: value, ..terms });
                merged.extend(own_member.map(|(own_key, _)| own_key));
                if object != "{}" {
                    members.push(format!("{}:{object}", quote(&key)));
                }
            } else if own_member.is_none() && !self.removes(&key, terms.purpose) {
                members.push(format!("{}:{}", quote(&key), String::from_utf8_lossy(value.raw())));
            }
        }
        let own_members = own.iter().filter(|(key, _)| !merged.contains(key));
        members.extend(own_members.map(|(key, value)| format!("{}:{value}", quote(key))));
        format!("{{{}}}", members.join(","))
    }

    fn removes(&self, key: &str, purpose: Purpose) -> bool {
        lists(self.conversation, key)
            || lists(self.answer, key)
            || (purpose == Purpose::Question && lists(self.model, key))
    }
}

fn lists(names: &str, key: &str) -> bool {
    names.split_whitespace().any(|name| is_same_name(name, key))
}

/// Google's APIs take each name in camelCase and in snake_case.
fn is_same_name(one: &str, other: &str) -> bool {
    let letters = |name| str::bytes(name).filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase());
    letters(one).eq(letters(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::json::ScannedJson;

    const FIELDS: RemovedFields =
        RemovedFields { conversation: "contents", answer: "stop_sequences", model: "top_p", nested_in: "the_config" };

    fn merged(client: &'static str, own: Json, purpose: Purpose) -> String {
        let client = ScannedJson::scan(client.into()).unwrap();
        FIELDS.merge(own.as_object().unwrap(), Terms { request: client.root(), purpose })
    }

    #[test]
    fn an_unknown_field_keeps_its_exact_text() {
        let client = r#"{"model":"a","contents":"private","budget":{"contents": 1e400},"model":"b"}"#;
        assert_eq!(
            merged(client, json!({"model": "m"}), Purpose::Probe),
            r#"{"budget":{"contents": 1e400},"model":"m"}"#
        );
    }

    #[test]
    fn nested_fields_are_merged_in_either_spelling() {
        let client = r#"{"theConfig":{"maxTokens":9,"stopSequences":["x"],"topP":1,"region":"eu"}}"#;
        let own = || json!({"the_config": {"max_tokens": 1}});
        assert_eq!(merged(client, own(), Purpose::Probe), r#"{"theConfig":{"topP":1,"region":"eu","max_tokens":1}}"#);
        assert_eq!(merged(client, own(), Purpose::Question), r#"{"theConfig":{"region":"eu","max_tokens":1}}"#);
        assert_eq!(merged(r#"{"the_config":{"top_p":1}}"#, json!({}), Purpose::Question), "{}");
    }
}
