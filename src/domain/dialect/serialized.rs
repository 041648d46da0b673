//! Finds the base64 in a tool's text that is the whole text, a whole string of JSON or of Python's `repr`, or
//! a Markdown image.
//!
//! Base64 anywhere else is in source code, which the agent may have to edit, and so stays text. This module reads the
//! text with its JSON escapes, so that a span can be replaced in the request.

use std::ops::Range;

use bytes::Bytes;
use memchr::memchr3_iter;
use serde::de::IgnoredAny;

use crate::domain::{
    attachment::Payload,
    json::{Value, unescape},
};

/// An agent may need to copy shorter base64, such as an icon's.
const MIN_SERIALIZED_BYTES: usize = 16 << 10;

/// Each candidate costs a parse of the text before it, so only this many are looked at.
const MAX_CANDIDATES: usize = 256;

/// Prose and code have no word of this length, and wrapped base64 has no shorter line.
const MIN_LINE_BYTES: usize = 60;
const MAX_WRAPPED_LINE_BYTES: usize = 128;

/// The longest `data:` prefix, and the longest mark that a client puts where it has cut a text.
const MAX_PREFIX_BYTES: usize = 256;

/// Returns each span of the request that holds such base64, with the file.
pub(super) fn find(string: Value<'_>) -> Vec<(Range<usize>, Payload)> {
    if !may_hold_base64(string.raw()) {
        return Vec::new();
    }
    let (offset, text) = (string.inside().start, string.written());
    let indent = text.len() - trim_start(&text).len();
    let starts = [indent].into_iter().chain(memchr3_iter(b'"', b'\'', b'(', &text).map(|at| at + 1));
    let mut found = Vec::new();
    // This is the text so far, without the base64.
    let mut before = Vec::new();
    let mut read_to = 0;
    let mut candidates = 0;
    for start in starts {
        let Some((length, file)) = (start >= read_to).then(|| read_file(text.slice(start..))).flatten() else {
            continue;
        };
        before.extend_from_slice(&text[read_to..start]);
        read_to = start + length;
        let after = &text[read_to..];
        if is_whole_text(&before, after)
            || is_markdown_image(&before)
            || is_json_string(&before)
            || is_python_string(&before)
        {
            read_to += rest_after_cut(after).unwrap_or(0);
            found.push((offset + start..offset + read_to, Payload::new(file, None)));
        }
        candidates += 1;
        if candidates == MAX_CANDIDATES {
            break;
        }
    }
    found
}

/// Looks at one short window in every few kilobytes, so ordinary text costs almost nothing.
pub(super) fn may_hold_base64(text: &[u8]) -> bool {
    let is_base64 = |window: &[u8]| window.iter().all(|&byte| is_digit(byte) || byte == b'\\');
    text.len() >= MIN_SERIALIZED_BYTES
        && text.chunks(MIN_SERIALIZED_BYTES / 4).filter_map(|block| block.get(..MIN_LINE_BYTES)).any(is_base64)
}

/// Reads base64 with an optional `data:` prefix. Returns its length as written, and its text without escapes.
fn read_file(text: Bytes) -> Option<(usize, Bytes)> {
    let prefix_len = match text.starts_with(b"data:") {
        true => memchr::memmem::find(&text[..text.len().min(MAX_PREFIX_BYTES)], b";base64,")? + ";base64,".len(),
        false => 0,
    };
    let (sure, likely) = base64_len(&text[prefix_len..]);
    (likely >= MIN_SERIALIZED_BYTES).then(|| (prefix_len + sure, without_escapes(text.slice(..prefix_len + likely))))
}

fn without_escapes(written: Bytes) -> Bytes {
    if memchr::memchr(b'\\', &written).is_none() {
        return written;
    }
    let mut plain = Vec::with_capacity(written.len());
    let mut rest = &written[..];
    while let Some((byte, len)) = next_byte(rest) {
        plain.extend(Some(byte).filter(|byte| !byte.is_ascii_whitespace()));
        rest = &rest[len..];
    }
    plain.into()
}

/// The length of the base64 that `text` starts with. It goes on over line breaks while the lines are of one width.
///
/// A short last line without padding could as well be a word, such as `DONE`. It is only in the second length, which is
/// the file's, and so it also stays in the text.
fn base64_len(text: &[u8]) -> (usize, usize) {
    let (mut end, width) = line(text);
    while (MIN_LINE_BYTES..=MAX_WRAPPED_LINE_BYTES).contains(&width) && !text[..end].ends_with(b"=") {
        let next_line = text.len() - trim_start(&text[end..]).len();
        let (length, digits) = line(&text[next_line..]);
        let line_end = next_line + length;
        if digits == width {
            end = line_end;
            continue;
        }
        if digits == 0 || digits > width || digits % 4 != 0 {
            break;
        }
        let last = without_escapes(Bytes::copy_from_slice(&text[next_line..line_end]));
        let unpadded = last.strip_suffix(b"==").or(last.strip_suffix(b"="));
        if unpadded.unwrap_or(&last).iter().any(|byte| b"=-_".contains(byte)) {
            break;
        }
        return (if unpadded.is_some() { line_end } else { end }, line_end);
    }
    (end, end)
}

/// The length as written, and the number of digits, of the base64 that starts `text`.
fn line(text: &[u8]) -> (usize, usize) {
    let (mut length, mut digits) = (0, 0);
    loop {
        let plain = text[length..].iter().take_while(|&&byte| is_digit(byte)).count();
        (length, digits) = (length + plain, digits + plain);
        match next_byte(&text[length..]) {
            Some((byte, len)) if is_digit(byte) => (length, digits) = (length + len, digits + 1),
            _ => return (length, digits),
        }
    }
}

/// Reads one byte and its length as written. JSON inside JSON has more backslashes, and some writers escape `/`, `+`
/// and `=`.
fn next_byte(text: &[u8]) -> Option<(u8, usize)> {
    const MAX_BACKSLASHES: usize = 8;
    let backslashes = text.iter().take(MAX_BACKSLASHES).take_while(|&&byte| byte == b'\\').count();
    match (backslashes, &text[backslashes..]) {
        (0, [byte, ..]) | (_, [byte @ b'/', ..]) => Some((*byte, backslashes + 1)),
        (_, [b'n' | b'r', ..]) => Some((b'\n', backslashes + 1)),
        (_, [b'u', b'0', b'0', high, low, ..]) => {
            Some((u8::from_str_radix(str::from_utf8(&[*high, *low]).ok()?, 16).ok()?, backslashes + 5))
        }
        _ => None,
    }
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=' | b'-' | b'_')
}

fn trim_start(mut text: &[u8]) -> &[u8] {
    while let Some((b'\n' | b' ', len)) = next_byte(text) {
        text = &text[len..];
    }
    text
}

/// A few words may follow, since a client that cuts a text says so.
fn is_whole_text(before: &[u8], after: &[u8]) -> bool {
    trim_start(before).is_empty() && after.len() - rest_after_cut(after).unwrap_or(0) <= MAX_PREFIX_BYTES
}

/// An agent numbers the lines of a file that it reads, so an image on such a line is in Markdown source.
fn is_markdown_image(before: &[u8]) -> bool {
    let text = unescaped(before);
    let line = text.rsplit('\n').next().unwrap_or_default().trim_start();
    let after_number = line.trim_start_matches(|character: char| character.is_ascii_digit());
    let is_numbered = after_number.len() < line.len() && after_number.starts_with(['\t', '→', '|', ':']);
    line.ends_with("](") && line.contains("![") && !is_numbered
}

/// Whether a JSON document starts on a line of its own, and is at the start of a value here. What follows is not looked
/// at, since the client may have cut it off.
fn is_json_string(before: &[u8]) -> bool {
    let text = unescaped(before);
    let Some(before_quote) = text.strip_suffix('"') else { return false };
    // In JSON within a JSON string, only a member's value is told from a string in source code.
    let is_value = match before_quote.ends_with('\\') {
        true => before_quote.trim_end_matches('\\').trim_end().ends_with("\":"),
        false => before_quote.is_empty() || before_quote.trim_end().ends_with([':', '[', ',']),
    };
    let start = ["\n{", "\n["].iter().filter_map(|opening| text.rfind(opening)).max().unwrap_or(0);
    is_value && serde_json::from_str::<IgnoredAny>(&text[start..]).is_err_and(|error| error.is_eof())
}

/// Agents in Python pass on `str(block)`, which is one line that starts with a field, a list or a dictionary.
fn is_python_string(before: &[u8]) -> bool {
    let text = unescaped(before);
    let line = text.rsplit('\n').next().unwrap_or_default();
    let starts = ["type='", "meta=", "{'", "[{'", "[TextContent(", "[ImageContent(", "CallToolResult("];
    starts.iter().any(|start| line.starts_with(start)) && (line.ends_with("='") || line.ends_with("': '"))
}

/// Codex cuts the middle out of a long text. Returns the length of its mark and of the base64 after that.
fn rest_after_cut(after: &[u8]) -> Option<usize> {
    let mut starts = (0..after.len().min(MAX_PREFIX_BYTES)).take_while(|&at| !matches!(after[at], b'"' | b')' | b'('));
    let start = starts.find(|&at| {
        after.get(at..at + MIN_LINE_BYTES).is_some_and(|window| window.iter().all(|&byte| is_digit(byte)))
    })?;
    let mark = unescaped(&after[..start]);
    (mark.contains("truncat") || mark.contains("omitted")).then(|| start + base64_len(&after[start..]).0)
}

fn unescaped(written: &[u8]) -> String {
    String::from_utf8_lossy(&unescape(written)).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::{attachment::encode, json::ScannedJson};

    fn file() -> Vec<u8> {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..30_001).map(|_| rng.u8(..)).collect()
    }

    fn base64() -> String {
        String::from_utf8(encode(&file()).to_vec()).unwrap()
    }

    /// The text with `X` for each span, and the files.
    fn lifted(text: &str) -> (String, Vec<Vec<u8>>) {
        let json = ScannedJson::scan(json!([text]).to_string().into()).unwrap();
        let found = find(json.root().items().next().unwrap());
        let mut left = json.text().to_vec();
        for (span, _) in found.iter().rev() {
            left.splice(span.clone(), *b"X");
        }
        let [left]: [String; 1] = serde_json::from_slice(&left).unwrap();
        (left, found.iter().map(|(_, payload)| payload.decode().map(|(file, _)| file).unwrap_or_default()).collect())
    }

    #[test]
    fn every_usual_wrapping_gives_the_file_and_keeps_the_text_around_it() {
        let plain = base64();
        let wrapped = plain.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect::<Vec<_>>();
        let escaped = format!("data:image/png;base64,{plain}").replace('/', r"\/").replace('+', r"\u002B");
        for (text, data) in [
            ("X", &plain),
            ("\nX\n", &wrapped.join("\r\n")),
            (r#""X""#, &plain),
            ("Saved.\ntype='image' data='X' mimeType='image/png'", &plain),
            ("{'ok': True, 'shot': 'X'}", &plain),
            (r#"{"ok":true,"a":[{"b": "X"}],"c":["X", "X"]}"#, &plain),
            ("Exit code: 0\nOutput:\n{\n  \"shot\": \"X\"\n}\n", &escaped),
            (r#"{"content":[{"type":"text","text":"{\"shot\":\"X\"}"}]}"#, &wrapped.join(r"\\n")),
            ("1. Display\n2. ![screen](X) and ![b](X \"title\")", &format!("data:image/png;base64,{plain}")),
        ] {
            assert!(
                lifted(&text.replace('X', data)) == (text.to_owned(), vec![file(); text.matches('X').count()]),
                "{text}"
            );
        }
    }

    #[test]
    fn source_code_and_short_base64_stay() {
        let url = format!("data:image/png;base64,{}", base64());
        for text in [
            ".hero { background: url(\"X\"); }",
            "const logos = {\n  \"a\": \"X\"\n};",
            "logo = Image(data='X')",
            "<img src=\"X\">",
            "     1\t{\n     2\t  \"a\": \"X\"",
            "     7→![logo](X)",
            r#"{"content":"const logos = [\"X\"]"}"#,
            "[ -f a ] && echo \"X\"",
        ] {
            assert_eq!(lifted(&text.replace('X', &url)).1.len(), 0, "{text}");
        }
        assert_eq!(lifted(&url[..16_000]).1.len(), 0);
    }

    #[test]
    fn the_words_after_wrapped_base64_stay() {
        let wrapped =
            |file: &[u8]| String::from_utf8(encode(file).chunks(76).collect::<Vec<_>>().join(&b'\n')).unwrap();
        let (file, full) = (file(), 57 * 400);
        for (length, after) in
            [(full, "\nFAILED 3 tests\n"), (full, "\nstatus=1"), (full, "\n--------"), (full - 1, "\nDONE")]
        {
            let (text, files) = lifted(&(wrapped(&file[..length]) + after));
            assert!(text == format!("X{after}") && files == [&file[..length]], "{after}");
        }
        assert_eq!(lifted(&(wrapped(&file[..full]) + "\nDONE")).0, "X\nDONE");
        assert!(lifted(&wrapped(&file[..full + 3])).1 == [&file[..full + 3]]);
    }

    #[test]
    fn base64_that_the_client_cut_is_one_span() {
        let plain = base64();
        let (head, tail) = (&plain[..20_000], &plain[30_000..]);
        assert_eq!(lifted(&format!(r#"{{"a":"{head}... [cut]"#)).0, r#"{"a":"X... [cut]"#);
        assert_eq!(lifted(&format!(r#"{{"a":"{head}…2500 tokens truncated…{tail}"}}"#)).0, r#"{"a":"X"}"#);
    }

    #[test]
    fn any_text_around_base64_gives_spans_that_keep_the_json_valid() {
        let (mut rng, plain) = (fastrand::Rng::with_seed(2), base64());
        let pieces = [
            "\"",
            "\\",
            "{",
            "[",
            ":",
            "](",
            "![",
            "\n",
            "data:",
            ";base64,",
            "é",
            "\u{1}",
            "\\u00",
            "n",
            "truncated",
            &plain,
        ];
        let mut spans = 0;
        for _ in 0..300 {
            spans += lifted(
                &(0..rng.usize(..9))
                    .map(|_| pieces[rng.usize(..pieces.len() + 3).min(pieces.len() - 1)])
                    .collect::<String>(),
            )
            .1
            .len();
        }
        assert!(spans > 20, "{spans}");
    }
}
