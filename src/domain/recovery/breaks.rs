//! Finds the error with which a stream breaks off after the model has begun to answer.

use std::{
    io::{self, Write},
    mem,
    sync::LazyLock,
};

use bytes::Bytes;
use memchr::{memmem::Finder, memrchr};

use super::{Refusal, aws_events, reply::MAX_LINE_BYTES};
use crate::domain::json::ScannedJson;

const WORD: &[u8] = b"error";

static WORD_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(WORD));

/// How an answer that had begun came to a bad end.
pub enum Break {
    Connection,
    Error(Refusal),
}

/// A sink for server-sent events, NDJSON or Amazon's frames. Every chunk of every answer passes here, so a line is
/// parsed only if a search has shown that it may be an error.
#[derive(Default)]
pub struct ErrorSearch {
    pub found: Option<Refusal>,
    /// The stream's first byte decides this.
    has_frames: Option<bool>,
    /// The line or frame that has not ended yet.
    line: Vec<u8>,
    /// The last line named its event an error, so the next `data:` line is one in whatever form.
    expects_error: bool,
}

impl Write for ErrorSearch {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        if self.found.is_none() && !chunk.is_empty() {
            let has_frames = *self.has_frames.get_or_insert(aws_events::starts_stream(chunk));
            self.found = if has_frames { self.add_frames(chunk) } else { self.add_lines(chunk) };
        }
        // The search gives up at a frame of this length, since it cannot find the next one.
        if self.line.len() > MAX_LINE_BYTES { Err(io::ErrorKind::Other.into()) } else { Ok(chunk.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ErrorSearch {
    fn add_frames(&mut self, chunk: &[u8]) -> Option<Refusal> {
        self.line.extend_from_slice(chunk);
        let mut rest = &self.line[..];
        while let Some(len) = aws_events::whole_frame_len(rest) {
            if let Some(exception) = aws_events::exception_in(&rest[..len]) {
                return Some(exception);
            }
            rest = &rest[len..];
        }
        self.line.drain(..self.line.len() - rest.len());
        None
    }

    fn add_lines(&mut self, chunk: &[u8]) -> Option<Refusal> {
        let (lines, rest) = chunk.split_at(memrchr(b'\n', chunk).map_or(0, |at| at + 1));
        let error = if self.line.is_empty() || lines.is_empty() {
            self.search(lines)
        } else {
            let start = mem::take(&mut self.line);
            self.search(&[&start, lines].concat())
        };
        // A line this long holds an image that the model drew, and is no error.
        if self.line.len() + rest.len() <= MAX_LINE_BYTES {
            self.line.extend_from_slice(rest);
        }
        error
    }

    fn search(&mut self, lines: &[u8]) -> Option<Refusal> {
        if !self.expects_error && !may_hold_error(lines) {
            return None;
        }
        lines.split(|&byte| byte == b'\n').find_map(|line| self.read_line(line))
    }

    fn read_line(&mut self, line: &[u8]) -> Option<Refusal> {
        if let Some(name) = line.strip_prefix(b"event:") {
            self.expects_error = name.trim_ascii() == WORD;
            return None;
        }
        let data = line.strip_prefix(b"data:");
        if let Some(error) = line.strip_prefix(b"error:").or(data.filter(|_| self.expects_error)) {
            return Some(Refusal::of_error_event(Bytes::copy_from_slice(error)));
        }
        let json = Some(data.unwrap_or(line)).filter(|json| may_hold_error(json))?;
        Refusal::in_event(ScannedJson::scan(Bytes::copy_from_slice(json)).ok()?.root())
    }
}

/// Whether the word ends a JSON string, an event's name or a field's name. In the model's own text it seldom does.
fn may_hold_error(text: &[u8]) -> bool {
    WORD_FINDER.find_iter(text).any(|at| {
        let after = &text[at + WORD.len()..];
        matches!(after.first(), Some(b'"' | b':' | b'\r' | b'\n')) && !after.starts_with(b"\":null")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result must not depend on where the stream is cut into chunks.
    fn has_error(end: &str) -> bool {
        let stream = format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"a\"}}}}]}}\n\n{end}");
        let found = [1, 7, usize::MAX].map(|chunk_len| {
            let mut search = ErrorSearch::default();
            stream.as_bytes().chunks(chunk_len).for_each(|chunk| search.write_all(chunk).unwrap());
            search.found.is_some()
        });
        assert!(found == [found[0]; 3], "{end}");
        found[0]
    }

    #[test]
    fn an_error_is_found_after_a_line_that_is_too_long_to_hold() {
        let mut search = ErrorSearch::default();
        search.write_all(&vec![b'a'; 2 * MAX_LINE_BYTES]).unwrap();
        search.write_all(b"\n\ndata: {\"error\":\"No.\"}\n\n").unwrap();
        assert!(search.found.is_some());
    }

    #[test]
    fn an_error_after_output_is_found_and_the_models_own_words_are_none() {
        for end in [
            "data: {\"error\":{\"message\":\"No.\"}}\n\n",
            "event: error\r\ndata: overloaded\r\n\r\n",
            "error: {\"code\":500}\n\n",
            "{\"error\":\"No.\"}\n",
            "data: {\"type\":\"response.failed\",\"response\":{\"error\":{\"code\":\"server_error\"}}}\n\n",
        ] {
            assert!(has_error(end), "{end}");
        }
        for end in [
            "data: {\"choices\":[{\"delta\":{\"content\":\"error\"}}]}\n\ndata: [DONE]\n\n",
            "data: {\"choices\":[{\"delta\":{\"content\":\"\\nerror: {\\\"error\\\":1}\"}}]}\n\n",
            "data: {\"type\":\"response.completed\",\"response\":{\"error\": null}}\n\n",
        ] {
            assert!(!has_error(end), "{end}");
        }
    }
}
