//! A stream reads the same however it is cut, and no refusal teaches a limit that no picture could meet.

#![no_main]

use std::io::Write;

use fastrand::Rng;
use libfuzzer_sys::fuzz_target;
use pixgate_fuzz::{
    choices,
    dialect::{Dialect, Speaker},
    digest::Digest,
    pick,
    picture::{Embed, Format, Size},
    profile::{Lesson, Limits},
    rejection::{Event, EventReader, Evidence, Rejection, Sent, SentImage},
};

fuzz_target!(|input: &[u8]| {
    let mut rng = choices(input);
    let event = stream(input, usize::MAX);
    assert_eq!(stream(input, rng.usize(1..16)), event);

    let rejection = match event {
        Some(Event::Failure(rejection)) if rng.bool() => rejection,
        _ => Rejection::read(pick(&mut rng, [400, 400, 404, 413, 500]), input),
    };
    let Some(rejection) = rejection else { return };
    for complaint in &rejection.complaints {
        let sent = any_request(&mut rng);
        let dialect = pick(&mut rng, Dialect::ALL);
        let mut lesson = Lesson::default();
        complaint.remedy(Evidence { sent: &sent, dialect, turn: rejection.turn, exact: rng.bool() }, &mut lesson);
        assert!(lesson.is_passing || can_be_met(&lesson.limits), "{complaint:?} taught {lesson}");

        let stored = serde_json::to_vec(&lesson).expect("a lesson is written");
        let read: Lesson = serde_json::from_slice(&stored).expect("a lesson is read");
        assert_eq!(read, Lesson { drop_bound_thinking: false, is_passing: false, ..lesson });
    }
});

fn stream(input: &[u8], chunk: usize) -> Option<Event> {
    let mut reader = EventReader::default();
    if input.chunks(chunk).try_for_each(|chunk| reader.write_all(chunk)).is_ok() {
        reader.end_line();
    }
    reader.outcome().cloned()
}

fn any_request(rng: &mut Rng) -> Sent {
    let images = (0..rng.usize(..4)).map(|slot| SentImage {
        id: Digest::of(&slot.to_le_bytes()),
        slot,
        turn: slot,
        speaker: pick(rng, [Speaker::User, Speaker::Tool]),
        pictures: (0..rng.u8(..3)).map(|_| any_picture(rng)).collect(),
        redrawn: rng.bool(),
        animated: rng.bool(),
    });
    Sent { images: images.collect(), bytes: rng.usize(100..1 << 29), first_edited_turn: pick(rng, [None, Some(1)]) }
}

fn any_picture(rng: &mut Rng) -> Embed {
    static BASE64: [u8; 1 << 20] = [0; _];
    let [width, height] = [(); 2].map(|()| pick(rng, [1, 2, 31, 1568, 8000, u32::MAX]));
    let format = pick(rng, [Format::Png, Format::Jpeg, Format::Gif, Format::Webp]);
    Embed { format, size: Size::new(width, height), base64: BASE64[..rng.usize(4..BASE64.len())].into() }
}

fn can_be_met(limits: &Limits) -> bool {
    let sizes = [limits.max_edge.map(u64::from), limits.max_aspect.map(u64::from), limits.max_pixels];
    let amounts = [limits.max_image_bytes, limits.max_request_bytes, limits.max_images];
    !sizes.contains(&Some(0))
        && !amounts.contains(&Some(0))
        && limits.min_edge <= Some(1024)
        && limits.min_pixels <= Some(1 << 20)
        && limits.formats.as_ref().is_none_or(|formats| formats.contains(&Format::Png))
}
