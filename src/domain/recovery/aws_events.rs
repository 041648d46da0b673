//! Reads the frames of Amazon's binary event stream (`application/vnd.amazon.eventstream`), in which Bedrock streams.
//!
//! A frame has its own length and that of its headers, a checksum, the headers, a JSON payload and another checksum.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;

use super::{Refusal, Reply};
use crate::domain::json::ScannedJson;

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// A frame is shorter than 16 MiB, so its first byte is zero, which that of no text is.
pub(super) fn starts_stream(bytes: &[u8]) -> bool {
    bytes.first() == Some(&0)
}

/// The length of the frame at the start of `bytes`, once that is whole.
pub(super) fn whole_frame_len(bytes: &[u8]) -> Option<usize> {
    Some(length_at(bytes, 0)?.max(PRELUDE_BYTES)).filter(|&len| len <= bytes.len())
}

/// Returns `None` for a frame that comes before the output.
pub(super) fn read_frame(frame: &[u8]) -> Option<Reply> {
    if let Some(refusal) = exception_in(frame) {
        return Some(Reply::Refused(refusal));
    }
    let Some((headers, payload)) = split(frame) else { return Some(Reply::Answered) };
    match header(headers, ":event-type") {
        Some(b"messageStart") => None,
        // InvokeModel wraps each event of the model's own dialect.
        Some(b"chunk") => unwrapped(payload).map_or(Some(Reply::Answered), Reply::of_event),
        _ => Some(Reply::Answered),
    }
}

pub(super) fn exception_in(frame: &[u8]) -> Option<Refusal> {
    let (headers, payload) = split(frame)?;
    let exception = header(headers, ":exception-type").or_else(|| header(headers, ":error-code"))?;
    Some(Refusal::read_in_body(status_of(exception), header(headers, ":error-message").unwrap_or(payload)))
}

fn split(frame: &[u8]) -> Option<(&[u8], &[u8])> {
    frame.get(PRELUDE_BYTES..frame.len().checked_sub(CHECKSUM_BYTES)?)?.split_at_checked(length_at(frame, 4)?)
}

fn length_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// A header with a string is its name's length, its name, the type 7, and its value's length and value.
fn header<'a>(headers: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let start = [&[name.len() as u8], name.as_bytes(), &[7]].concat();
    let (len, rest) = headers[memchr::memmem::find(headers, &start)? + start.len()..].split_first_chunk()?;
    rest.get(..u16::from_be_bytes(*len).into())
}

fn unwrapped(payload: &[u8]) -> Option<Bytes> {
    let json = ScannedJson::scan(Bytes::copy_from_slice(payload)).ok()?;
    STANDARD.decode(&*json.root().text_of("bytes")).ok().map(Bytes::from)
}

/// The status that the exception has outside a stream.
fn status_of(exception: &[u8]) -> u16 {
    match &exception.to_ascii_lowercase()[..] {
        b"validationexception" => 400,
        b"throttlingexception" => 429,
        b"serviceunavailableexception" => 503,
        _ => 500,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::domain::recovery::{ErrorSearch, ReplyReader};

    fn frame(name: &str, value: &str, payload: &str) -> Vec<u8> {
        let header = [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat();
        let lengths = [16 + header.len() + payload.len(), header.len()].map(|length| (length as u32).to_be_bytes());
        [lengths.as_flattened(), &[0; 4], &header, payload.as_bytes(), &[0; 4]].concat()
    }

    fn chunk(event: &str) -> Vec<u8> {
        frame(":event-type", "chunk", &format!(r#"{{"bytes":"{}"}}"#, STANDARD.encode(event)))
    }

    #[test]
    fn an_exception_after_output_is_found() {
        let output = frame(":event-type", "contentBlockDelta", r#"{"text":"error: :exception-type"}"#);
        let exception = frame(":exception-type", "modelStreamErrorException", r#"{"message":"No."}"#);
        for (last, has_error) in [(&output, false), (&exception, true)] {
            for chunk_len in [1, 7, usize::MAX] {
                let mut search = ErrorSearch::default();
                [&output[..], last].concat().chunks(chunk_len).for_each(|chunk| search.write_all(chunk).unwrap());
                assert_eq!(search.found.is_some(), has_error);
            }
        }
    }

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut() {
        let message = r#"{"message":"No."}"#;
        let refused = |status| Reply::Refused(Refusal::read_in_body(status, message.as_bytes()));
        let start = frame(":event-type", "messageStart", "{}");
        let invalid = frame(":exception-type", "validationException", message);
        for (frames, expected) in [
            (vec![start.clone(), invalid.clone()], refused(400)),
            (
                vec![chunk(r#"{"type":"message_start"}"#), frame(":exception-type", "throttlingException", message)],
                refused(429),
            ),
            (vec![start.clone(), frame(":event-type", "contentBlockDelta", "{}"), invalid.clone()], Reply::Answered),
            (vec![chunk(r#"{"type":"content_block_start"}"#), invalid.clone()], Reply::Answered),
            (vec![start, invalid[..20].to_vec()], Reply::Unclear),
            (vec![vec![0; 40]], Reply::Answered),
        ] {
            for chunk_len in [1, 7, usize::MAX] {
                let mut reader = ReplyReader::new(200);
                let _ = frames.concat().chunks(chunk_len).try_for_each(|chunk| reader.write_all(chunk));
                assert_eq!(reader.finish(), expected, "{frames:?}");
            }
        }
    }
}
