//! Tells documents, sound and video apart by their first bytes.

use memchr::memmem;

/// The broad kind of an attachment, which decides the stages that handle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Image,
    Pdf,
    /// An Office, OpenDocument, RTF or text file. An inspection gives the exact type.
    Document,
    /// Sound, with its media type if the bytes tell it.
    Audio(Option<&'static str>),
    /// Video, with its media type if the bytes tell it.
    Video(Option<&'static str>),
    /// Neither the bytes, the label nor the name tell.
    Unknown,
}

use FileKind::{Audio, Document, Image, Pdf, Unknown, Video};

/// `?` matches any byte, and the first match wins.
const SIGNATURES: &[(&[u8], FileKind)] = &[
    (b"%PDF-", Pdf),
    (b"PK\x03\x04", Document),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", Document),
    (b"{\\rtf", Document),
    (b"RIFF????WAVE", Audio(Some("audio/wav"))),
    (b"ID3\x02", Audio(Some("audio/mpeg"))),
    (b"ID3\x03", Audio(Some("audio/mpeg"))),
    (b"ID3\x04", Audio(Some("audio/mpeg"))),
    (b"fLaC", Audio(Some("audio/flac"))),
    (b"OggS????????????????????????\x80theora", Video(Some("video/ogg"))),
    (b"OggS\0", Audio(Some("audio/ogg"))),
    (b"FORM????AIF", Audio(Some("audio/aiff"))),
    (b"#!AMR", Audio(Some("audio/amr"))),
    (b"\0???ftypM4A ", Audio(Some("audio/mp4"))),
    (b"\0???ftypM4B ", Audio(Some("audio/mp4"))),
    (b"\0???ftypqt  ", Video(Some("video/quicktime"))),
    (b"\0???ftyp3g", Video(Some("video/3gpp"))),
    (b"\0???ftyp", Video(Some("video/mp4"))),
    (b"\x1a\x45\xdf\xa3", Video(Some("video/webm"))),
    (b"RIFF????AVI ", Video(Some("video/x-msvideo"))),
    (b"FLV\x01", Video(Some("video/x-flv"))),
    (b"\0\0\x01\xba", Video(Some("video/mpeg"))),
    (b"\0\0\x01\xb3", Video(Some("video/mpeg"))),
    (b"\x30\x26\xb2\x75\x8e\x66\xcf\x11", Video(Some("video/x-ms-wmv"))),
];

/// The specification lets this many bytes of anything precede a PDF's header.
const MAX_PDF_PREAMBLE: usize = 1024;

impl FileKind {
    /// The kind of a file that has no image's signature and starts with `head`.
    ///
    /// The label and the name count only where the bytes leave the answer open.
    pub fn of_non_image(head: &[u8], label: Option<&str>, name: Option<&str>) -> Self {
        let declared = match label.map_or(Unknown, Self::of_label) {
            Unknown => name.map_or(Unknown, Self::of_name),
            kind => kind,
        };
        match (Self::of_signature(head), declared) {
            // The first bytes of these containers are the same with and without a video track.
            (Video(Some("video/mp4")), Audio(_)) => Audio(Some("audio/mp4")),
            (Video(Some("video/webm")), Audio(_)) => Audio(Some("audio/webm")),
            (Video(Some("video/x-ms-wmv")), Audio(_)) => Audio(Some("audio/x-ms-wma")),
            (Unknown, _) => declared,
            (found, _) => found,
        }
    }

    /// The kind that the first bytes prove. It never is `Image`.
    pub fn of_signature(head: &[u8]) -> Self {
        let matches = |pattern: &[u8]| {
            head.len() >= pattern.len() && pattern.iter().zip(head).all(|(&want, &byte)| want == b'?' || want == byte)
        };
        if let Some(&(_, kind)) = SIGNATURES.iter().find(|(pattern, _)| matches(pattern)) {
            return kind;
        }
        match head {
            // MP3 and AAC streams have no header, and start with the sync bits of their first frame.
            [0xff, second, ..] if second & 0xe6 == 0xe2 => Audio(Some("audio/mpeg")),
            [0xff, second, ..] if second & 0xf6 == 0xf0 => Audio(Some("audio/aac")),
            _ if has_late_pdf_header(head) => Pdf,
            _ => Unknown,
        }
    }

    /// The media type of a sound or video, if the bytes tell it.
    pub fn recording_mime(self) -> Option<&'static str> {
        match self {
            Audio(mime) | Video(mime) => mime,
            Image | Pdf | Document | Unknown => None,
        }
    }

    fn of_label(label: &str) -> Self {
        match label.split_once('/') {
            Some(("image", _)) => Image,
            Some(("audio", _)) => Audio(None),
            Some(("video", _)) => Video(None),
            Some((_, "octet-stream")) => Unknown,
            Some(("text" | "application", _)) => Document,
            _ => Unknown,
        }
    }

    fn of_name(name: &str) -> Self {
        let Some((_, extension)) = name.rsplit_once('.') else { return Unknown };
        match extension.to_ascii_lowercase().as_str() {
            "png" | "jpg" | "jpeg" | "gif" | "webp" | "svg" | "bmp" | "tif" | "tiff" | "tga" | "heic" | "avif" => Image,
            "mp3" | "wav" | "m4a" | "aac" | "ogg" | "opus" | "flac" | "weba" | "wma" | "pcm" => Audio(None),
            "mp4" | "mov" | "mkv" | "webm" | "avi" | "mpg" | "mpeg" | "wmv" => Video(None),
            _ => Document,
        }
    }
}

/// A text that merely mentions the header has no object right after it. Any amount of white space may come first, as
/// when a web server's template has written empty lines.
fn has_late_pdf_header(head: &[u8]) -> bool {
    let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || b"\0\xef\xbb\xbf".contains(byte);
    let head = &head[head.iter().take_while(is_padding).count()..];
    let Some(start) = memmem::find(&head[..head.len().min(MAX_PDF_PREAMBLE)], b"%PDF-") else { return false };
    let after_header = &head[start..head.len().min(start + 128)];
    start == 0 || memmem::find(after_header, b" 0 obj").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_decide_and_the_label_only_fills_in() {
        let mp4 = b"\0\0\0\x18ftypmp42";
        let cases: [(&[u8], _, _, _); 11] = [
            (b"%PDF-1.7", Some("image/png"), None, Pdf),
            (b"\xef\xbb\xbf\r\n%PDF-1.4\n1 0 obj", None, None, Pdf),
            (b"A PDF starts with %PDF-1.4.", Some("text/plain"), None, Document),
            (b"<!doctype html>", Some("application/pdf"), None, Document),
            (b"<!doctype html>", Some("image/png"), None, Image),
            (b"PK\x03\x04", Some("application/octet-stream"), None, Document),
            (b"\xff\xfeB\0", None, Some("fees.CSV"), Document),
            (b"\xff\xfb\x90\0", None, None, Audio(Some("audio/mpeg"))),
            (mp4, Some("image/jpeg"), None, Video(Some("video/mp4"))),
            (mp4, None, Some("memo.m4a"), Audio(Some("audio/mp4"))),
            (b"\x01\x02", Some("application/octet-stream"), Some("data"), Unknown),
        ];
        for (head, label, name, expected) in cases {
            assert_eq!(FileKind::of_non_image(head, label, name), expected, "{}", head.escape_ascii());
        }
    }
}
