//! Proves in one pass, while a body arrives, that no dialect would find an attachment in it. Such a body is never
//! indexed.
//!
//! Only a whole JSON string can mark an attachment, so prose about images does not count. Nor does the list of tools,
//! whose parameters have names such as `image_url`. In any doubt the search gives up, and the scanner decides.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use super::{Dialect, mend::BARE_IMAGE_PREFIX, serialized::may_hold_base64};
use crate::domain::{
    attachment::PasteToken,
    json::{StringSpan, Strings, unescape},
};

/// Every dialect's marks, by length. A client may put one dialect's part into another's request.
static MARKS: LazyLock<Vec<Vec<&[u8]>>> = LazyLock::new(|| {
    let marks = || Dialect::ALL.into_iter().flat_map(|dialect| dialect.spec().attachment_marks);
    let of_length = |length| marks().filter(|mark| mark.len() == length).map(|mark| mark.as_bytes()).collect();
    (0..=marks().map(|mark| mark.len()).max().unwrap_or(0)).map(of_length).collect()
});

/// The length of an escape such as `\u0069`.
const MAX_ESCAPE_BYTES: usize = 6;

#[derive(Clone, Default)]
pub struct AttachmentSearch {
    strings: Strings,
    member: Member,
    model: Option<Range<usize>>,
    has_given_up: bool,
}

/// The member of the outermost object that is being read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Member {
    Model,
    Tools,
    #[default]
    Other,
}

/// A request that certainly has no attachment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextOnly {
    /// The model, if the body names it.
    pub model: Option<String>,
}

impl AttachmentSearch {
    /// Reads what is new in `text`, which is all that has arrived so far.
    pub fn advance(&mut self, text: &[u8]) {
        while !self.has_given_up
            && let Some(string) = self.strings.next(text)
        {
            let span = match string {
                StringSpan::Key(span) => {
                    self.start_member(&text[span.clone()]);
                    span
                }
                _ if self.member == Member::Tools => continue,
                StringSpan::Value(span) if self.member == Member::Model => self.model.insert(span).clone(),
                StringSpan::Value(span) | StringSpan::Nested(span) => span,
            };
            self.has_given_up = may_belong_to_attachment(&text[span.start - 1..=span.end]);
        }
    }

    /// Returns `None` if only the scanner can tell. `text` is the whole body.
    pub fn finish(mut self, text: &[u8]) -> Option<TextOnly> {
        self.advance(text);
        let model = || self.model.map(|span| String::from_utf8_lossy(&decoded(&text[span])).into_owned());
        (!self.has_given_up && self.strings.is_whole_object(text)).then(|| TextOnly { model: model() })
    }

    fn start_member(&mut self, key: &[u8]) {
        self.member = match &*decoded(key) {
            b"model" => Member::Model,
            b"tools" => Member::Tools,
            _ => Member::Other,
        };
        // If a key is repeated, the last one counts.
        self.model.take_if(|_| self.member == Member::Model);
    }
}

/// `string` is as it was written, with its quotes.
fn may_belong_to_attachment(string: &[u8]) -> bool {
    is_mark(&string[1..string.len() - 1])
        || string.starts_with(BARE_IMAGE_PREFIX)
        || may_hold_base64(string)
        || (string.len() > PasteToken::LENGTH && PasteToken::find_all(string).next().is_some())
}

fn is_mark(written: &[u8]) -> bool {
    written.len() <= MARKS.len() * MAX_ESCAPE_BYTES && {
        let text = decoded(written);
        MARKS.get(text.len()).is_some_and(|marks| marks.contains(&&*text))
    }
}

fn decoded(written: &[u8]) -> Cow<'_, [u8]> {
    if written.contains(&b'\\') { unescape(written).into() } else { written.into() }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::domain::json::{ScannedJson, Value};

    const REQUESTS: [&str; 7] = [
        include_str!("../../../fixtures/requests/anthropic.json"),
        include_str!("../../../fixtures/requests/chat.json"),
        include_str!("../../../fixtures/requests/converse.json"),
        include_str!("../../../fixtures/requests/gemini.json"),
        include_str!("../../../fixtures/requests/interactions.json"),
        include_str!("../../../fixtures/requests/ollama.json"),
        include_str!("../../../fixtures/requests/responses.json"),
    ];

    fn search(text: &[u8], chunk_len: usize) -> Option<TextOnly> {
        let mut search = AttachmentSearch::default();
        (0..text.len()).step_by(chunk_len).for_each(|arrived| search.advance(&text[..arrived]));
        search.finish(text)
    }

    /// One of each part that the fixtures lack, and each kind of text that holds an attachment.
    fn rare_parts() -> Vec<Json> {
        let (url, bytes) = ("https://example.com/a", json!({"source": {"bytes": "AAAA"}}));
        let mut parts = vec![
            json!({"type": "file", "file": {"file_id": "f"}}),
            json!({"type": "input_image", "file_id": "f"}),
            json!({"type": "input_file", "file_id": "f"}),
            json!({"type": "image_generation_call", "result": "AAAA"}),
            json!({"type": "computer_call_output", "output": {"image_url": url}}),
            json!({"type": "document", "source": {"type": "text", "data": "words"}}),
            json!({"role": "user", "images": ["AAAA"]}),
            json!("data:image/png;base64,AAAA"),
            json!({"role": "user", "content": format!("see {}", PasteToken(7))}),
            json!({"role": "tool", "content": "QUJD".repeat(5000)}),
        ];
        for name in ["image_url", "document_url", "input_audio", "audio_url", "video_url", "input_video"] {
            parts.push(json!({"type": name, name: url}));
        }
        for name in ["image", "document", "audio", "video"] {
            parts.extend([json!({name: bytes}), json!({"type": name, "uri": url})]);
        }
        for name in ["inlineData", "inline_data", "fileData", "file_data"] {
            parts.push(json!({name: {"data": "AAAA", "fileUri": url}}));
        }
        parts
    }

    /// Leaves out a random share of the items and members at every depth, and adds parts to some lists.
    fn vary(json: &mut Json, rare_parts: &[Json], rng: &mut Rng) {
        match json {
            Json::Array(items) => {
                items.retain(|_| rng.u8(..3) == 0);
                items.iter_mut().for_each(|item| vary(item, rare_parts, rng));
                items.extend(rng.choice(rare_parts).filter(|_| rng.u8(..4) == 0).cloned());
            }
            Json::Object(members) => {
                members.retain(|_, _| rng.u8(..12) > 0);
                members.values_mut().for_each(|member| vary(member, rare_parts, rng));
            }
            Json::String(text) if rng.u8(..12) == 0 => {
                let pieces = ["\"", "\\", "\"image\"", "{", "],", "a long stretch of words without a quote in it"];
                *text = (0..rng.usize(..6)).filter_map(|_| rng.choice(pieces)).collect();
            }
            _ => {}
        }
    }

    #[test]
    fn a_body_that_is_proven_to_be_text_has_no_slot_in_any_dialect() {
        let (mut rng, rare_parts) = (Rng::with_seed(1), rare_parts());
        let requests = REQUESTS.map(|request| serde_json::from_str::<Json>(request).unwrap());
        let (mut proven, mut with_slots) = (0, 0);
        for _ in 0..4000 {
            let mut request = rng.choice(&requests).unwrap().clone();
            vary(&mut request, &rare_parts, &mut rng);
            let mut text = if rng.bool() { request.to_string() } else { format!("{request:#}") };
            if rng.u8(..4) == 0 {
                text = text.replace('i', r"\u0069").replace('m', r"\u006D");
            }
            let json = ScannedJson::scan(text.clone().into()).unwrap();
            let has_slots = Dialect::ALL.iter().any(|dialect| !dialect.find_slots(json.root()).slots.is_empty());
            let found = search(text.as_bytes(), usize::MAX);
            assert_eq!(search(text.as_bytes(), rng.usize(1..100)), found, "{text}");
            if let Some(TextOnly { model }) = found {
                assert!(!has_slots, "{text}");
                assert_eq!(model.as_deref(), json.root().get("model").and_then(Value::text).as_deref(), "{text}");
                proven += 1;
            }
            with_slots += usize::from(has_slots);
        }
        assert!(proven > 1000, "{proven}");
        assert!(with_slots > 1000, "{with_slots}");
    }

    #[test]
    fn tools_and_prose_that_speak_of_images_are_text() {
        let parameters = json!({"properties": {"image_url": {"enum": ["image", "file"]}}, "required": ["image_url"]});
        let request = json!({
            "messages": [{"role": "user", "content": r#"Send {"type": "image"} as data:image/png or [pixgate:...]"#}],
            "tools": [{"name": "vision_analyze", "description": "Shows an image or file", "input_schema": parameters}],
            "model": "m",
        });
        assert_eq!(search(request.to_string().as_bytes(), 7), Some(TextOnly { model: Some("m".to_owned()) }));
    }

    #[test]
    fn a_body_that_is_cut_or_no_object_is_left_to_the_scanner() {
        for text in ["", "words", r#"["a"]"#, r#"{"a":{"b":1}"#, r#"{"a":"b}"#, r#"{"a":1}}"#] {
            assert_eq!(search(text.as_bytes(), 1), None, "{text}");
        }
    }
}
