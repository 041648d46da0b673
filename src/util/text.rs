//! Turns the bytes of a text file into text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// Guessing is slow, so it looks at no more than this many bytes from the first one that is not ASCII.
const SAMPLE_BYTES: usize = 256 << 10;

/// Decodes UTF-8, UTF-16 with a byte order mark, or a legacy encoding such as Shift-JIS, as a browser would.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES)];
    if is_utf8_but_for_stray_bytes(sample) {
        return UTF_8.decode(bytes).0;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The end is not announced, so that a text that is cut inside a character keeps its encoding.
    detector.feed(sample, false);
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0
}

/// The detector rules UTF-8 out at the first error, so one cut character in a log would garble all the others. A legacy
/// encoding has more errors than valid sequences.
fn is_utf8_but_for_stray_bytes(sample: &[u8]) -> bool {
    let valid = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    valid >= 4 * sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count().max(1)
}

/// Such as `1 page` or `2 pages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_KR, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn text_is_read_as_editors_and_excel_save_it() {
        for (encoding, text) in [
            (UTF_8, "Nörth;九千円\r\n"),
            (WINDOWS_1252, "Name;Gebühr\r\nMüller;1.450,50 €\r\n"),
            (WINDOWS_1250, "Jméno;Částka\r\nDvořák;1450 Kč\r\nPříliš žluťoučký kůň;900 Kč\r\n"),
            (WINDOWS_1251, "Имя;Сумма\r\nИванов;1450\r\n"),
            (SHIFT_JIS, "名称,金額\r\n成人の日,9000\r\n"),
            (GBK, "名称,金额\r\n北京市分公司,9000\r\n"),
            (BIG5, "名稱,金額\r\n臺北市分公司,9000\r\n"),
            (EUC_KR, "이름,금액\r\n서울 지점,9000\r\n"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0), text, "{}", encoding.name());
        }
        assert_eq!(decode(b"\xef\xbb\xbfcaf\xc3\xa9"), "café");
        assert_eq!(decode(b"\xff\xfec\0a\0f\0\xe9\0"), "café");
    }

    #[test]
    fn a_stray_byte_costs_only_itself() {
        let line = "Gebühr;九千円\n";
        assert_eq!(decode(&[line.as_bytes(), b"\xe4\n"].concat()), format!("{line}\u{fffd}\n"));
    }

    #[test]
    fn the_first_letter_that_is_not_ascii_may_come_late() {
        let text = "berth;fee\n".repeat(SAMPLE_BYTES / 5) + "Müller;Gebühr\n";
        assert_eq!(decode(&WINDOWS_1252.encode(&text).0), text);
    }
}
