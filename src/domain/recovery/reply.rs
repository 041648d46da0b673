//! Reads a reply until it is clear whether the model answered. A refusal can come with any status, so a 200 alone
//! proves nothing.

use std::{
    fmt,
    io::{self, Write},
    mem,
};

use bytes::Bytes;

use super::{Refusal, aws_events};
use crate::domain::{
    dialect::Dialect,
    json::{ScannedJson, Value},
};

/// A stream's opening events repeat the request's instructions and tools, but never to this length.
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;

/// Validators echo the whole request in their errors. Beyond this length, the start of the error has to do.
const MAX_ERROR_BYTES: usize = 4 << 20;

/// A longer body with a good status is taken for an answer, not for an error.
const MAX_HIDDEN_ERROR_BYTES: usize = 64 << 10;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The model began to answer.
    Answered,
    Refused(Refusal),
    /// The reply ended, or did not come, before it showed either.
    Unclear,
    /// A web page came with a good status, as it does from a gateway that wants a login.
    WebPage,
}

/// A sink for a response's body, which may be one JSON document, server-sent events, NDJSON or Amazon's frames.
#[derive(Default)]
pub struct ReplyReader {
    status: u16,
    /// The start of the body, for the case that it is one document.
    start: Vec<u8>,
    /// The line or frame that has not ended yet.
    line: Vec<u8>,
    has_events: bool,
    /// A line was not understood, so it may have been output.
    has_unknown_lines: bool,
    /// The last `event:` line named an error, so the next `data:` line is one in whatever form.
    expects_error: bool,
    reply: Option<Reply>,
}

impl ReplyReader {
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// Whether all that has been written is known to come before the model's output.
    pub fn is_opening(&self) -> bool {
        self.reply.is_none() && !self.has_unknown_lines
    }

    /// Concludes from what has been written, which may be a body that was cut short.
    pub fn finish(&mut self) -> Reply {
        match self.status {
            400.. => return Reply::Refused(Refusal::read(self.status, &self.start)),
            300.. => return Reply::Unclear,
            _ if self.reply.is_some() || aws_events::starts_stream(&self.start) => self.has_events = true,
            _ => self.end_line(),
        }
        if let Some(reply) = self.reply.take() {
            return reply;
        }
        if self.has_events || self.start.trim_ascii().is_empty() {
            return Reply::Unclear;
        }
        Reply::of_event(mem::take(&mut self.start).into()).unwrap_or(Reply::Answered)
    }

    fn end_line(&mut self) {
        let line = Bytes::from(mem::take(&mut self.line));
        if let Some(name) = line.strip_prefix(b"event:") {
            self.expects_error = name.trim_ascii() == b"error";
        }
        // llama.cpp sends an error in a field of its own.
        let (data, is_error) = match line.strip_prefix(b"error:") {
            Some(data) => (Some(data), true),
            None => (line.strip_prefix(b"data:"), self.expects_error),
        };
        let json = match data {
            Some(data) => line.slice_ref(data),
            // A line of NDJSON is a whole object. A line of a pretty-printed document is not.
            None if line.starts_with(b"{") && line.trim_ascii_end().ends_with(b"}") => line,
            None => {
                let is_framing =
                    ["event:", "id:", "retry:", ":"].iter().any(|start| line.starts_with(start.as_bytes()));
                self.has_unknown_lines |= !is_framing && !line.trim_ascii().is_empty();
                return;
            }
        };
        self.has_events = true;
        match ScannedJson::scan(json.clone()) {
            _ if is_error => self.reply = Some(Reply::Refused(Refusal::of_error_event(json))),
            Ok(event) => self.reply = Reply::of_scanned(event.root()),
            Err(_) => self.has_unknown_lines = true,
        }
    }

    fn add_lines(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.reply.is_some() {
                break;
            } else if self.line.len() + piece.len() > MAX_LINE_BYTES {
                self.reply = Some(Reply::Answered);
            } else {
                self.line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.end_line();
                }
            }
        }
    }

    fn add_frames(&mut self, bytes: &[u8]) {
        self.line.extend_from_slice(bytes);
        let mut rest = &self.line[..];
        while self.reply.is_none() {
            match aws_events::whole_frame_len(&rest[..rest.len().min(MAX_LINE_BYTES)]) {
                Some(len) => (self.reply, rest) = (aws_events::read_frame(&rest[..len]), &rest[len..]),
                None if rest.len() >= MAX_LINE_BYTES => self.reply = Some(Reply::Answered),
                None => break,
            }
        }
        self.line.drain(..self.line.len() - rest.len());
    }

    fn keep_start(&mut self, bytes: &[u8], limit: usize) {
        let room = limit.saturating_sub(self.start.len());
        self.start.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }
}

/// A write fails as soon as the reader has seen enough, which also stops a decompressor in front of it.
impl Write for ReplyReader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let seen_enough = || Err(io::ErrorKind::Other.into());
        if self.status >= 300 {
            self.keep_start(bytes, MAX_ERROR_BYTES);
            return if self.start.len() < MAX_ERROR_BYTES { Ok(bytes.len()) } else { seen_enough() };
        }
        self.keep_start(bytes, MAX_HIDDEN_ERROR_BYTES);
        if aws_events::starts_stream(&self.start) {
            self.add_frames(bytes);
        } else if self.start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.start).trim_ascii_start().starts_with(b"<") {
            self.reply = Some(Reply::WebPage);
        } else {
            self.add_lines(bytes);
        }
        if self.reply.is_none() { Ok(bytes.len()) } else { seen_enough() }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered => f.write_str("answered"),
            Self::Refused(refusal) => f.write_str(&refusal.summary()),
            Self::Unclear => f.write_str("no clear reply"),
            Self::WebPage => f.write_str("a web page instead of an answer"),
        }
    }
}

impl Reply {
    /// Reads one event of a stream or a WebSocket, or a whole reply. It returns `None` if that shows nothing yet.
    pub fn of_event(json: Bytes) -> Option<Self> {
        Self::of_scanned(ScannedJson::scan(json).ok()?.root())
    }

    /// A gateway may send the events of another dialect than it was asked in, so those of all dialects are recognised.
    fn of_scanned(json: Value<'_>) -> Option<Self> {
        // Gemini wraps its events in an array.
        let event = json.items().next().unwrap_or(json);
        let quirks = Dialect::ALL.map(Dialect::quirks);
        match Refusal::in_event(event) {
            // Output has been paid for, and is never asked for again.
            Some(_) if quirks.iter().any(|own| (own.has_output)(event)) => Some(Self::Answered),
            Some(refusal) => Some(Self::Refused(refusal)),
            None => (!quirks.iter().any(|own| (own.opens_stream)(event))).then_some(Self::Answered),
        }
    }
}

impl Refusal {
    /// Returns the error that one event of a stream or a WebSocket holds, if it holds one.
    pub fn in_event(event: Value<'_>) -> Option<Self> {
        error_in(event).map(|error| Self::read_in_body(status_of(event, error), error.raw()))
    }

    /// Reads an event that the stream itself has marked as an error.
    pub(super) fn of_error_event(data: Bytes) -> Self {
        let Ok(json) = ScannedJson::scan(data.clone()) else { return Self::read_in_body(400, &data) };
        let error = error_in(json.root()).unwrap_or(json.root());
        Self::read_in_body(status_of(json.root(), error), error.raw())
    }
}

fn error_in(event: Value<'_>) -> Option<Value<'_>> {
    // Responses and Code Assist put the reply under `response`.
    let reply = event.get("response").filter(|response| response.is_object()).unwrap_or(event);
    let error = reply.get("error").filter(|error| error.has_content());
    // Gemini reports a blocked prompt with a good status and no error.
    let block = reply.get("promptFeedback").filter(|feedback| feedback.get("blockReason").is_some());
    // vLLM sends `{"object":"error"}`, with nothing around it (gpustack/gpustack#315).
    let is_error = event.text_of("type") == "error" || event.text_of("object") == "error";
    // Zhipu and Cloudflare send `"success":false` with a good status.
    let is_failure = event.get("success").is_some_and(|success| success.raw() == b"false");
    // MiniMax adds `base_resp` to every reply, with a code of 0 for an answer.
    let base = event.get("base_resp").filter(|base| base.get("status_code").is_some_and(|code| code.raw() != b"0"));
    // OpenRouter can put a provider's error into the choice.
    let in_choice = || event.get("choices")?.items().next()?.get("error").filter(|error| error.has_content());
    error.or(block).or(base).or_else(in_choice).or((is_error || is_failure).then_some(event))
}

/// The status that an error event states, or else the one that it would have had as a response.
fn status_of(event: Value<'_>, error: Value<'_>) -> u16 {
    let fields = [event.get("status"), event.get("status_code"), error.get("code"), error.get("status")];
    let numbers = fields
        .into_iter()
        .flatten()
        .filter_map(|field| str::from_utf8(field.raw()).ok()?.trim_matches('"').parse().ok());
    let is_named = |names: &[&str]| ["code", "type"].iter().any(|key| names.contains(&&*error.text_of(key)));
    let by_name = if is_named(&["server_error", "api_error", "overloaded_error"]) { 500 } else { 400 };
    // Some providers put a code of their own where others put the status.
    numbers.into_iter().find(|status| (400..600).contains(status)).unwrap_or(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::recovery::Class;

    /// The result must not depend on where the body is cut into chunks.
    fn read(status: u16, body: &str) -> Reply {
        let [bytewise, whole] = [1, usize::MAX].map(|chunk_len| {
            let mut reader = ReplyReader::new(status);
            let _ = body.as_bytes().chunks(chunk_len).try_for_each(|chunk| reader.write_all(chunk));
            reader.finish()
        });
        assert_eq!(bytewise, whole, "{body}");
        whole
    }

    #[test]
    fn an_error_is_found_in_each_envelope_that_hides_it_behind_a_good_status() {
        for body in [
            r#"{"base_resp":{"status_code":2013,"status_msg":"no images"}}"#,
            r#"{"code":500,"msg":"no images","success":false}"#,
            r#"{"success":false,"errors":[{"message":"no images"}]}"#,
            r#"{"choices":[{"finish_reason":"error","error":{"message":"no images"}}]}"#,
            "event: error\ndata: {\"code\":\"Invalid\",\"message\":\"no images\"}\n\n",
            "event: error\ndata: no images\n\n",
            "error: {\"code\":400,\"message\":\"no images\"}\n\n",
        ] {
            assert!(matches!(read(200, body), Reply::Refused(refusal) if refusal.mentions_attachment), "{body}");
        }
        let answer = r#"{"success":true,"base_resp":{"status_code":0},"choices":[{"error":null,"message":{}}]}"#;
        assert_eq!(read(200, answer), Reply::Answered);
    }

    #[test]
    fn a_refusal_is_found_in_every_form() {
        for (status, body, expected) in [
            (400, r#"{"error":{"message":"cut sh"#, (400, Class::Invalid)),
            (413, "", (413, Class::Invalid)),
            (200, r#"{"error":{"code":502,"message":"No."}}"#, (502, Class::Failed)),
            (200, "\n \n{\n  \"error\": {\n    \"code\": \"1210\"\n  }\n}\n", (400, Class::Invalid)),
            (200, "[{\n \"error\": {\"code\": 404}\n}]", (404, Class::Invalid)),
            (200, "data: {\"object\":\"error\",\"code\":422}\n\n", (422, Class::Invalid)),
            (200, "{\"error\":\"No.\"}\n", (400, Class::Invalid)),
            (200, r#"{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT"}}"#, (400, Class::ContentPolicy)),
            (
                200,
                "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\n\ndata: {\"error\":\"No.\"}",
                (400, Class::Invalid),
            ),
            (
                200,
                "event: x\ndata: {\"type\":\"response.created\",\"response\":{\"error\":null}}\r\n\r\n\
                 data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"server_error\"}}}\r\n\r\n",
                (500, Class::Failed),
            ),
        ] {
            let Reply::Refused(refusal) = read(status, body) else { panic!("no refusal in {body}") };
            assert_eq!((refusal.status, refusal.class), expected, "{body}");
            assert_eq!(refusal.summary().contains("status"), status != 200, "{body}");
        }
    }

    #[test]
    fn a_web_page_is_no_answer() {
        for body in ["<!DOCTYPE html><title>Sign in</title>", "\u{feff}\n<html><script>\n{\"user\":1}\n</script>"] {
            assert_eq!(read(200, body), Reply::WebPage, "{body}");
        }
    }

    #[test]
    fn only_output_counts_as_an_answer() {
        for body in [
            r#"{"choices":[{"message":{"content":""}}],"error":null}"#,
            "{\n  \"candidates\": []\n}",
            "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\ndata: {\"error\":\"later\"}\n\n",
            "data: {\"type\":\"message_start\"}\n\ndata: {\"type\":\"content_block_start\"}\n\n",
        ] {
            assert_eq!(read(200, body), Reply::Answered, "{body}");
        }
        for body in [
            "",
            "data: {\"event_type\":\"interaction.created\"}\n\n",
            "data: {\"type\":\"response.created\"}\n\n",
            "data: {\"choices\":[]}\n\ndata: [DONE]\n\n",
        ] {
            assert_eq!(read(200, body), Reply::Unclear, "{body}");
        }
    }
}
