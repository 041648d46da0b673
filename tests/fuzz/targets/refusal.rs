//! A reply reads the same however it is cut into chunks, and no error's text makes recovery run on or learn a limit
//! that no image could meet.

#![no_main]

use std::{io::Write, time::Instant};

use fastrand::Rng;
use libfuzzer_sys::fuzz_target;
use pixgate_fuzz::{
    choices,
    domain::{
        attachment::{AttachmentKind, Format, Size},
        dialect::{Dialect, Role},
        digest::Digest,
        provider::{LimitOverrides, ModelKey, Scope},
        recovery::{
            Event, Knowledge, ModelMemory, Recovery, Reply, ReplyReader, Route, Sent, SentAttachment, SentImage,
            Situation, Step,
        },
    },
    pick,
};

/// No try takes more steps than this: 12 probes, 4 sends, and the rewrites between them.
const MAX_STEPS: usize = 200;

fuzz_target!(|input: &[u8]| {
    let mut rng = choices(input);
    let status = pick(&mut rng, [200, 400, 400, 404, 413, 500]);
    let reply = read(status, input, usize::MAX);
    assert_eq!(read(status, input, rng.usize(1..16)), reply);

    let mut sent = any_request(&mut rng);
    let mut recovery = Recovery::default();
    let mut memory = ModelMemory::default();
    let now = Instant::now();
    let knowledge =
        Knowledge::new(Scope { model: ModelKey::default(), key: None, dialect: sent.dialect }, Vec::new(), 0);
    for _ in 0..3 {
        recovery.start_try(pick(&mut rng, [Route::WithProbes, Route::WithoutProbes]), now);
        let mut event = Event::Rewritten;
        for step in 0.. {
            assert!(step < MAX_STEPS);
            event = match recovery
                .next(event, &mut Situation { sent: &sent, knowledge: &knowledge, memory: &mut memory, now })
            {
                Step::Locate(_) => Event::Located(Vec::new()),
                Step::Wait(_) => Event::Waited,
                Step::Probe(_) => Event::Probed(if rng.bool() { Reply::Answered } else { reply.clone() }),
                Step::Send => Event::Replied(reply.clone()),
                Step::Rewrite => {
                    let lesson = recovery.lesson(&knowledge);
                    assert!(can_be_met(&lesson.limits), "{lesson:?}");
                    if rng.bool() {
                        sent = any_request(&mut rng);
                    }
                    Event::Rewritten
                }
                Step::GiveUp(..) | Step::Finish(_) => break,
            };
        }
    }
});

fn read(status: u16, input: &[u8], chunk_len: usize) -> Reply {
    let mut reader = ReplyReader::new(status);
    let _ = input.chunks(chunk_len).try_for_each(|chunk| reader.write_all(chunk));
    reader.finish()
}

fn any_request(rng: &mut Rng) -> Sent {
    let attachments = (0..rng.usize(..4)).map(|turn| SentAttachment {
        id: Digest::of(&turn.to_le_bytes()),
        source: Digest::of(&turn.to_le_bytes()),
        name: None,
        kind: pick(rng, [AttachmentKind::Image, AttachmentKind::Image, AttachmentKind::Pdf, AttachmentKind::Audio]),
        turn,
        in_current_turn: rng.bool(),
        role: pick(rng, [Role::User, Role::Tool]),
        detail: rng.bool().then(|| "high".to_owned()),
        is_link: rng.bool(),
        bytes: rng.usize(..1 << 20),
        images: (0..rng.u8(..3)).map(|_| any_image(rng)).collect(),
    });
    Sent {
        attachments: attachments.collect(),
        dialect: pick(rng, Dialect::ALL),
        bytes: rng.usize(100..1 << 29),
        has_tools: rng.bool(),
        expanded: Vec::new(),
        has_illegal_messages: rng.bool(),
        first_edited_turn: pick(rng, [None, Some(1)]),
    }
}

fn any_image(rng: &mut Rng) -> SentImage {
    let [width, height] = [(); 2].map(|()| pick(rng, [1, 2, 31, 1568, 8000, u32::MAX]));
    let format = pick(rng, [Format::Png, Format::Jpeg, Format::Gif, Format::Webp]);
    SentImage { format, size: Size::new(width, height), bytes: rng.usize(4..1 << 20), animated: rng.bool() }
}

fn can_be_met(limits: &LimitOverrides) -> bool {
    let sizes = [limits.max_edge.map(u64::from), limits.max_aspect.map(u64::from), limits.max_pixels];
    let amounts = [limits.max_image_bytes, limits.max_request_bytes, limits.max_images];
    !sizes.contains(&Some(0))
        && !amounts.contains(&Some(0))
        && limits.min_edge <= Some(1024)
        && limits
            .formats
            .as_ref()
            .is_none_or(|formats| formats.contains(&Format::Png) || formats.contains(&Format::Jpeg))
}
