//! What the status and text of an error suggest. Apart from its [`Class`], this only orders the probes.

use std::{cmp::Reverse, sync::LazyLock};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::{Sent, echo, envelope, feature::Quantity, stated::stated_limit};
use crate::domain::{attachment::AttachmentKind, digest::Digest, json::Value};

const MAX_PATHS: usize = 16;
const MAX_MESSAGE_CHARS: usize = 600;

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $pattern:expr;)*) => {
        $($(#[$doc])* static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));)*
    };
}
pub(super) use patterns;

patterns! {
    /// A path into the request, such as `messages.2.content.0` or `input[3].output[1]`.
    PATH = r"\b(?:messages|input|contents)(?:\.\d+|\[\d+\])(?:\.\w+|\[\d+\])*";
    /// URLs, request ids and the names of image tools would mislead the other patterns.
    NOISE = r"https?://\S+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\w*\d\w{14,}|image.generation|case.(in)?sensitive";
    /// Keys by their well-known prefixes, and any long run of base64 or hex digits.
    SECRET = r"\b(sk-|gsk_|xai-|AIza|AQ\.|eyJ)[\w.*-]{8,}|[A-Za-z0-9+/=]{32,}";
    DIGITS = r"\w*\d\w*";

    ATTACHMENT = r"image|picture|photo|\bvision|visual|multi-?modal|\bmedia\b|\bmime|mmproj|\bpdf|document\b|audio|video|图片|图像|多模态|画像|이미지";
    POLICY = r"safety|(content|usage|our|management) polic|policy violat|moderat|content filter|nsfw|inappropriate|\bsensitive|prohibited content|flagged|responsible ?ai|data inspection|guardrail|blockreason|content exists risk|敏感|不安全|违规|审核";
    BOUND_THINKING = r"(?s)thinking.*(bound to|block binding|prefix mismatch)";
    QUOTA = r"rate.?limit|\bper (min|hour|day)|\b[rt]pm\b|concurren|too many requests|quota|credit balance|insufficient (balance|funds)|previous response|余额|限流";
    CONTEXT = r"context (window|length|size)|prompt is too long|max(imum)? model len|上下文";
    /// Other words for a request with too many tokens. Waiting does not help it, even if the status is 429.
    TOO_LONG = r"request too large|input token count|(input|prompt) (is )?too long|(input|prompt) length|输入长度";
    /// These name another cause only if the text mentions no attachment.
    ACCOUNT_OR_TOKENS = r"billing|api key|\btokens\b|\btoken (count|limit)|(input|prompt) (is )?too long|(input|prompt) length|输入长度";
    PARAMETER = r"param: (tools|model|temperature|top p|stream|store|reasoning|max )|\b(temperature|top p|max (output |completion )?tokens|tool choice|response format|input schema)\b|invalid schema for function|tool (use|call).{0,12}ids? (were |was )?(found|did not have)";
    TEMPORARY = r"temporar|overloaded|please retry|again later|(currently|service) unavailable|timeout|timed out|crashed|\bbusy|稍后|繁忙";

    POSITION = r"\brole\b|\btool\b|function (call|respons)|(user|assistant) (message|turn)";
    DETAIL = r"\bdetail\b";
    FORMAT = r"format|\bmime|media type|webp|gif|animat";
    DIMENSIONS = r"pixel|\dpx|dimension|resolution|width|height|aspect|too small";
    BYTES = r"too (large|big)|\dmb|\b([kmg]i?b|bytes)\b";
    COUNT = r"too (many|much)|number of|(multiple|one|single) image|\d images";
    TEXT_ONLY = r"text.only|only supports? text|not an? multi-?modal|(not|n't) support (image|vision|multi)|support image input|(vision|image input) is not|mmproj|expected .text";
    NO_URLS = r"\b(urls|url sources) are not (\w+ )?supported|only base64";
    NO_LISTS = r"\bstring\b|\b(array|list|sequence)\b";
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    /// The error came inside a response that had a good status, so `status` is only what it stands for.
    pub is_in_body: bool,
    pub class: Class,
    /// What the text may be about, with the cause that loses least first.
    pub hints: Vec<Hint>,
    pub(super) stated_limit: Option<(Quantity, u64)>,
    pub(super) mentions_attachment: bool,
    /// The status or the text says that the error will pass.
    pub(super) is_temporary: bool,
    pub(super) is_hang_up: bool,
    is_too_long: bool,
    pub(super) fingerprint: Fingerprint,
    /// The places in the request that the text points at.
    pub paths: Vec<String>,
    /// The attachments that the text points at.
    pub(super) named: Vec<Digest>,
    /// The text may quote the request, so it is neither logged nor stored.
    text: String,
}

/// Two refusals with one fingerprint have the same status, and differ at most in their numbers, their ids and what they
/// quote of the request. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The error is plainly about something else, such as the key, a quota or the length of the context.
    Unrelated,
    /// A content filter refused the request.
    ContentPolicy,
    /// Anthropic found a thinking block behind other content than it was written for.
    BoundThinking,
    /// The provider found fault with the request: a 4xx, or a 5xx that mentions an attachment.
    Invalid,
    /// Any other 5xx, or a hang-up. It may well be an outage.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Position,
    Detail,
    Format,
    Dimensions,
    Bytes,
    Count,
    NoUrls,
    /// A message's content has to be a string.
    NoLists,
    TextOnly,
}

impl Refusal {
    /// Reads the body of an error response.
    pub fn read(status: u16, body: &[u8]) -> Self {
        Self::of_text(status, envelope::text(body), &[])
    }

    /// Reads an error that came inside a response with a good status, and stands for `status`.
    pub(super) fn read_in_body(status: u16, error: &[u8]) -> Self {
        Self { is_in_body: true, ..Self::read(status, error) }
    }

    /// Reads the error anew without the client's own text, and finds the attachments that it calls by name. A file named
    /// `safety_manual.pdf` would otherwise pass for a content policy.
    ///
    /// `request` is the client's body, if that is still at hand.
    pub fn relate_to(&mut self, sent: &Sent, model: &str, request: Option<Value<'_>>) {
        let text = self.text.to_lowercase();
        let names = sent.attachments.iter().filter_map(|own| Some((own.id, echo::of_name(&text, own.name.as_ref()?)?)));
        let (named, mut echoes): (Vec<_>, Vec<_>) = names.unzip();
        echoes.extend(echo::of_name(&text, model));
        echoes.extend(request.into_iter().flat_map(|request| echo::of_request(&text, request)));
        if !echoes.is_empty() {
            echoes.sort_by_key(|echo| Reverse(echo.len()));
            *self = Self { is_in_body: self.is_in_body, ..Self::of_text(self.status, self.text.clone(), &echoes) };
        }
        self.named = named;
    }

    pub(super) fn naming(self, named: Vec<Digest>) -> Self {
        Self { named, ..self }
    }

    fn of_text(status: u16, original_text: String, echoes: &[String]) -> Self {
        let text = echoes.iter().fold(original_text.to_lowercase(), |text, echo| text.replace(echo, " "));
        let paths = PATH.find_iter(&text).take(MAX_PATHS).map(|path| path.as_str().to_owned()).collect();
        let without_noise = NOISE.replace_all(&text, " ");
        // A path such as `messages.0.content.1.image` mentions an image, but its other words and numbers say nothing.
        let mentions_attachment = ATTACHMENT.is_match(&without_noise);
        let prose = PATH.replace_all(&without_noise, " ").replace('_', " ");
        let stated_limit = stated_limit(status, &prose);

        let patterns: [(Hint, &Regex); 9] = [
            (Hint::Position, &POSITION),
            (Hint::Detail, &DETAIL),
            (Hint::Format, &FORMAT),
            (Hint::Dimensions, &DIMENSIONS),
            (Hint::Bytes, &BYTES),
            (Hint::Count, &COUNT),
            (Hint::NoUrls, &NO_URLS),
            (Hint::NoLists, &NO_LISTS),
            (Hint::TextOnly, &TEXT_ONLY),
        ];
        let applies =
            |(hint, pattern): &(Hint, &Regex)| pattern.is_match(&prose) || (*hint == Hint::Bytes && status == 413);
        Self {
            status,
            is_in_body: false,
            class: classify(status, &prose, mentions_attachment, matches!(stated_limit, Some((Quantity::Count, _)))),
            hints: patterns.into_iter().filter(applies).map(|(hint, _)| hint).collect(),
            stated_limit,
            mentions_attachment,
            is_hang_up: false,
            is_too_long: TOO_LONG.is_match(&prose) || (status != 429 && CONTEXT.is_match(&prose)),
            is_temporary: matches!(status, 502..=504 | 529) || TEMPORARY.is_match(&prose),
            fingerprint: Fingerprint::of(status, &prose),
            paths,
            named: Vec::new(),
            text: original_text,
        }
    }

    /// The upstream took the request, and then closed the connection without a response.
    pub fn hang_up() -> Self {
        Self { hints: vec![Hint::Bytes], is_hang_up: true, ..Self::read(502, b"") }
    }

    /// If the request has too many tokens, returns the attachments that pixgate has expanded, with their kinds.
    pub(super) fn expansions_to_blame(&self, sent: &Sent) -> Vec<(Digest, AttachmentKind)> {
        if !self.is_too_long {
            return Vec::new();
        }
        let tiled = sent.attachments.iter().filter(|own| own.images.len() > 1).map(|own| (own.id, own.kind));
        tiled.chain(sent.expanded.iter().copied()).collect()
    }

    /// What happened, in pixgate's own words. Unlike [`Self::message`], this may be logged.
    pub fn summary(&self) -> String {
        let what = match (self.class, self.status) {
            _ if self.is_hang_up => return "the upstream closed the connection without a response".to_owned(),
            (_, 401) => "the provider did not accept the key",
            (_, 402) => "the provider asks for payment",
            (_, 429) => "a rate limit or quota was reached",
            (Class::ContentPolicy, _) => "the provider refused the request on content policy",
            (Class::BoundThinking, _) => "the provider refused a thinking block",
            (Class::Failed, _) => "the provider failed",
            (Class::Invalid | Class::Unrelated, _) => "the provider refused the request",
        };
        if self.is_in_body {
            format!("{what}, with an error inside its response")
        } else {
            format!("{what}, with status {}", self.status)
        }
    }

    /// The provider's own message, shortened, and without base64, `keys` or anything that looks like a key.
    pub fn message<'k>(&self, keys: impl Iterator<Item = &'k str>) -> Option<String> {
        let text = keys.fold(self.text.clone(), |text, key| text.replace(key, "[…]"));
        let text = SECRET
            .replace_all(&text, "[…]")
            .replace(|character: char| character.is_control() && character != '\n', " ");
        let mut lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // The longest line is the message, and the others are codes.
        lines.sort_by_key(|line| Reverse(line.len()));
        lines.dedup();
        let mut message = lines.join(" · ");
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., "…");
        }
        (!message.is_empty()).then_some(message)
    }
}

impl Fingerprint {
    fn of(status: u16, prose: &str) -> Self {
        let letters: String = DIGITS.replace_all(prose, "").chars().filter(|own| own.is_alphabetic()).collect();
        Self(Digest::of_parts(&[&status.to_le_bytes(), letters.as_bytes()]).handle().number() as u32)
    }
}

fn classify(status: u16, prose: &str, mentions_attachment: bool, states_count: bool) -> Class {
    if matches!(status, 401 | 402 | 429) {
        Class::Unrelated
    } else if BOUND_THINKING.is_match(prose) {
        Class::BoundThinking
    } else if POLICY.is_match(prose) && !TEXT_ONLY.is_match(prose) {
        Class::ContentPolicy
    } else if QUOTA.is_match(prose) || (CONTEXT.is_match(prose) && !states_count) {
        Class::Unrelated
    } else if mentions_attachment || TEXT_ONLY.is_match(prose) {
        Class::Invalid
    } else if PARAMETER.is_match(prose) || ACCOUNT_OR_TOKENS.is_match(prose) {
        Class::Unrelated
    } else if status < 500 {
        Class::Invalid
    } else {
        Class::Failed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: u16, message: &str) -> Refusal {
        Refusal::read(status, json!({"error": {"message": message}}).to_string().as_bytes())
    }

    #[test]
    fn only_a_plain_other_cause_or_a_content_filter_stops_an_investigation() {
        for (status, message, class) in [
            (400, "Param Incorrect", Class::Invalid),
            (403, "图片输入格式/解析错误", Class::Invalid),
            (400, "Image input is not supported. See https://docs.example/usage-policy/safety", Class::Invalid),
            (400, "1 constraint violation: image is blocked by a bad checksum", Class::Invalid),
            (400, "tool_choice cannot be used with image inputs", Class::Invalid),
            (500, "Failed to load image or audio file", Class::Invalid),
            (500, "The server had an error", Class::Failed),
            (502, "<html><img src=image.png></html>", Class::Failed),
            (429, "Too many images", Class::Unrelated),
            (400, "Your images exceed the context window", Class::Unrelated),
            (400, "Unsupported parameter: 'max_tokens'", Class::Unrelated),
            (400, "The input token count (14000) exceeds the maximum number of tokens allowed", Class::Unrelated),
            (400, "Input is too long for requested model.", Class::Unrelated),
            (400, "Range of input length should be [1, 8000]", Class::Unrelated),
            (413, "Request too large on tokens per min (TPM): Limit 8000", Class::Unrelated),
            (403, "You have exceeded the limit of 5 images per hour", Class::Unrelated),
            (503, "Too many concurrent requests: limit of 2 images in flight", Class::Unrelated),
            (400, "At most 4 images per request. Reduce images or context length.", Class::Invalid),
            (400, "The image takes more tokens than one image may", Class::Invalid),
            (403, "This API key does not have access to image input", Class::Invalid),
            (400, "Unsupported content type 'image_url' (values are case-sensitive)", Class::Invalid),
            (400, "nemotron-safety-guard is not a multimodal model", Class::Invalid),
            (
                400,
                "Your input image may contain content that is not allowed by our safety system.",
                Class::ContentPolicy,
            ),
            (400, "系统检测到输入可能包含不安全或敏感内容", Class::ContentPolicy),
            (
                400,
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                Class::BoundThinking,
            ),
        ] {
            assert_eq!(refusal(status, message).class, class, "{message}");
        }
        let about_a_tool = json!({"error": {"message": "Tool 'image_generation' is not supported", "param": "tools"}});
        assert_eq!(Refusal::read(400, about_a_tool.to_string().as_bytes()).class, Class::Unrelated);
    }

    #[test]
    fn an_outage_is_told_by_its_status_or_its_words() {
        assert!(refusal(503, "No image encoder").is_temporary);
        assert!(refusal(500, "Failed to process image: upstream timeout").is_temporary);
        assert!(!refusal(500, "image input is not supported").is_temporary);
    }

    #[test]
    fn a_gateways_wrapping_is_removed_and_the_echo_of_the_request_is_ignored() {
        let inner = json!({"error": {"message": "At most 5 images", "input": "our safety rules"}}).to_string();
        let refusal = Refusal::read(400, json!({"error": {"metadata": {"raw": inner}}}).to_string().as_bytes());
        assert_eq!((refusal.class, refusal.stated_limit), (Class::Invalid, Some((Quantity::Count, 5))));
    }

    #[test]
    fn a_fingerprint_ignores_ids_and_numbers() {
        let fingerprint = |message| refusal(400, message).fingerprint;
        assert_eq!(
            fingerprint("messages.3: bad (id 0217aaaabbbbcccc00)"),
            fingerprint("messages.5: bad (id 9917ffffbbbbcccc11)")
        );
        assert_ne!(fingerprint("bad image"), fingerprint("bad key"));
    }

    #[test]
    fn a_message_is_short_and_has_no_key_or_base64() {
        let text = format!(
            "Bad key Own-Key or sk-proj-abcdefgh for claude-sonnet-4-5-20250929: {} {}",
            "iVBOR0/+".repeat(9),
            "é ".repeat(900)
        );
        let message = refusal(401, &text).message(["Own-Key"].into_iter()).unwrap();
        assert!(message.starts_with("Bad key […] or […] for claude-sonnet-4-5-20250929: […] é é"), "{message}");
        assert_eq!(message.chars().count(), MAX_MESSAGE_CHARS + 1);
    }

    #[test]
    fn paths_are_kept_whole() {
        let refusal = refusal(400, "messages.2.content.0.content.1: bad; see also 'input[3].output[1].image_url'.");
        assert_eq!(refusal.paths, ["messages.2.content.0.content.1", "input[3].output[1].image_url"]);
    }
}
