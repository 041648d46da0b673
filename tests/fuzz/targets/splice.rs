//! The scanner reads what serde_json reads, and any edits in any dialect leave valid JSON valid. A body that the
//! search takes for text has no attachment.
//!
//! Edits that overlap trip a debug assertion in `Patch`.

#![no_main]

use bytes::Bytes;
use fastrand::Rng;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use pixgate_fuzz::{
    choices,
    domain::{
        attachment::{AttachmentKind, Base64File, Base64Image, Format, Size},
        dialect::{AttachmentSearch, DetailEdit, Dialect, Edit, FileEdit, Piece, Slot, Writer},
        json::{Chunks, Patch, ScannedJson, Value},
    },
    pick,
};
use serde::de::IgnoredAny;
use serde_json::Value as Json;

fuzz_target!(|input: &[u8]| {
    let Ok(document) = ScannedJson::scan(Bytes::copy_from_slice(input)) else {
        return assert!(!is_json(input), "valid JSON was refused");
    };
    let is_valid = is_json(input);
    assert!(is_valid || is_json(&without_strings(&document)), "invalid JSON was accepted");
    if let Ok(expected) = serde_json::from_slice::<Json>(input) {
        assert_eq!(tree(document.root()), expected);
    }

    let is_text_only = AttachmentSearch::default().finish(input).is_some();

    let mut rng = choices(input);
    for dialect in Dialect::ALL {
        let joined = dialect.quirks().join_text_parts.map(|join| join(document.root()));
        for patch in joined.into_iter().chain([dialect.mend_messages(document.root())]) {
            assert!(!is_valid || is_json(&patch.apply(document.text()).to_vec()), "{dialect} broke a message");
        }

        let slots = dialect.find_slots(document.root()).slots;
        assert!(!is_valid || !is_text_only || slots.is_empty(), "the search missed an attachment of {dialect}");
        assert!(write(dialect, &slots, Edit::default).is_empty(), "{dialect} wrote without an edit");
        slots.iter().for_each(|slot| drop((slot.own_words(), slot.question(), slot.preceding_text(), slot.tool())));

        let mut patch = write(dialect, &slots, || any_edit(dialect, &mut rng));
        if !slots.is_empty() && rng.bool() {
            (dialect.quirks().drop_bound_thinking)(document.root(), &mut patch);
        }
        let is_edited = !patch.is_empty();
        let output = patch.apply(document.text()).to_vec();
        assert!(is_edited || output == input);
        assert!(!is_valid || is_json(&output), "{dialect} wrote {}", String::from_utf8_lossy(&output));
    }
});

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// The document less what the scanner leaves unchecked: the inside of strings, and a byte order mark.
fn without_strings(document: &ScannedJson) -> Vec<u8> {
    let (root, mut patch) = (document.root(), Patch::default());
    for string in root.descendants().chain([root]).filter(|value| value.is_string()) {
        patch.replace(string.inside(), "");
    }
    let text = patch.apply(document.text()).to_vec();
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec()
}

fn tree(value: Value<'_>) -> Json {
    if value.is_object() {
        value.members().map(|(key, member)| (key.text().expect("a key is a string"), tree(member))).collect()
    } else if value.is_array() {
        value.items().map(tree).collect()
    } else {
        value.text().map_or_else(|| serde_json::from_slice(value.raw()).expect("a scalar is JSON"), Into::into)
    }
}

fn write<'a>(dialect: Dialect, slots: &[Slot<'a>], mut edit: impl FnMut() -> Edit) -> Patch {
    let mut writer = Writer::new(dialect);
    slots.iter().for_each(|slot| writer.write(slot, &edit()));
    writer.finish()
}

/// An image never goes without a trace: where no image is left, there is text.
fn any_edit(dialect: Dialect, rng: &mut Rng) -> Edit {
    let format = pick(rng, [Format::Png, Format::Jpeg]);
    let image = Base64Image { format, size: Size::new(1, 1), base64: "AAAA".into() };
    let count = pick(rng, [None, Some(0), Some(1), Some(3)]);
    let text = (count == Some(0) || rng.bool()).then(|| pick(rng, ["[image]", "\"}]\\\n\0é"]).to_owned());
    let change = if dialect == Dialect::Responses { DetailEdit::SetToAuto } else { DetailEdit::Remove };
    let detail = pick(rng, [DetailEdit::Keep, change]);
    let edit = Edit { moved: rng.bool(), detail, ..Edit::default() };
    match rng.u8(..4) {
        0 => {
            let page = Piece::Page { caption: "[page]".to_owned(), images: vec![image; rng.usize(1..3)] };
            let further = (0..rng.u8(..4)).map(|_| pick(rng, [page.clone(), Piece::Text("\"}]".to_owned())]));
            Edit { pieces: [Piece::Text("[document]".to_owned())].into_iter().chain(further).collect(), ..edit }
        }
        1 => {
            let kind = AttachmentKind::Pdf;
            let pdf = Base64File { kind, mime: "application/pdf".to_owned(), base64: "JVBE".into() };
            let file = pick(rng, [None, Some(FileEdit::InPlace(pdf.clone())), Some(FileEdit::NewPart(pdf))]);
            Edit { kind, file, name: rng.bool().then(|| "a \"b\".pdf".to_owned()), text, ..edit }
        }
        _ => Edit { images: count.map(|count| vec![image; count]), text, ..edit },
    }
}

// Changing bytes seldom changes a document's shape without breaking it, so half the mutations move whole values.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    match rng.bool().then(|| graft(&data[..size], &mut rng)).flatten().filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});

/// Copies a value or a member to another place, or empties a value.
fn graft(text: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let document = ScannedJson::scan(Bytes::copy_from_slice(text)).ok()?;
    let objects = document.root().descendants().chain([document.root()]);
    let members: Vec<_> = objects.flat_map(Value::members).collect();
    let ((key, scion), (_, stock)) = (*rng.choice(&members)?, *rng.choice(&members)?);
    let mut patch = Patch::default();
    match (rng.u8(..4), stock.items().last()) {
        (0, _) => patch.replace(stock.span(), pick(rng, ["null", "{}", "[]", "[ ]", "\"\"", "0"])),
        (1, _) => patch.replace(stock.span(), scion),
        (2, Some(last)) => patch.insert(last.span().end, Chunks::from(",").then(scion.items().next().unwrap_or(scion))),
        _ => patch.insert(stock.span().end, Chunks::from(",").then(key).then(":").then(scion)),
    }
    Some(patch.apply(document.text()).to_vec())
}
