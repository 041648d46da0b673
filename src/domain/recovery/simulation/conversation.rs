//! A simulated conversation, and what the pipeline would make of it under a lesson.

use fastrand::Rng;

use super::provider::{Request, Rule};
use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::{Dialect, Role},
    digest::Digest,
    provider::{Lesson, Workaround},
    recovery::{Probe, ProbeContent, Sent, SentAttachment, SentImage},
};

/// About what a probe has besides its attachments.
const PROBE_TEXT_BYTES: usize = 300;

#[derive(Clone, Debug)]
pub struct Conversation {
    pub dialect: Dialect,
    pub attachments: Vec<SentAttachment>,
    text_bytes: usize,
    has_tools: bool,
}

impl Conversation {
    pub fn random(rng: &mut Rng) -> Self {
        let count = if rng.bool() { rng.usize(1..6) } else { rng.usize(6..40) };
        let attachments: Vec<_> = (0..count).map(|turn| random_attachment(rng, turn, turn + 1 == count)).collect();
        let has_tools = rng.bool() || attachments.iter().any(|attachment| attachment.role == Role::Tool);
        let text_bytes = rng.usize(1000..300_000);
        Self { dialect: Dialect::ALL[text_bytes % Dialect::ALL.len()], attachments, text_bytes, has_tools }
    }

    /// Adds a user message with an image of this size, or a file of this kind, and returns its id.
    pub fn add(&mut self, kind: AttachmentKind, size: Size, tiles: usize) -> Digest {
        let turn = self.attachments.len();
        let id = Digest::of(&turn.to_le_bytes());
        let images = vec![SentImage { format: Format::Png, size, bytes: 9000, animated: false }; tiles];
        self.attachments.iter_mut().for_each(|older| older.in_current_turn = false);
        self.attachments.push(SentAttachment { id, source: id, turn, bytes: 9000, images, ..test_file(kind) });
        id
    }

    /// A rule that this conversation breaks, and that a changed conversation could keep.
    pub fn random_broken_rule(&self, rng: &mut Rng) -> Rule {
        let sent = self.rewritten(&Lesson::default());
        loop {
            let file = &self.attachments[rng.usize(..self.attachments.len())];
            let rule = match rng.u8(..13) {
                0 => Rule::TextOnly,
                1 => Rule::NoImagesWithTools,
                2 => Rule::Position(if rng.bool() { Role::Tool } else { Role::Model }),
                3 => Rule::Format(*rng.choice(&[Format::Webp, Format::Gif, Format::Jpeg]).unwrap()),
                4 => Rule::Detail,
                5 => Rule::MaxEdge(rng.u32(512..1568)),
                6 => Rule::MinEdge(rng.u32(8..33)),
                7 => Rule::MaxImageBytes(rng.usize(50_000..250_000)),
                8 => Rule::MaxImages(rng.usize(1..30)),
                9 => Rule::MaxRequestBytes(self.text_bytes + rng.usize(100_000..3_000_000)),
                10 => Rule::Kind(AttachmentKind::Pdf),
                _ => Rule::File { id: file.id, in_any_encoding: file.is_link || rng.bool() },
            };
            if rule.refuses(&self.request(&sent, &Lesson::default())) {
                return rule;
            }
        }
    }

    /// What the provider gets if the conversation is sent as `sent`.
    pub fn request(&self, sent: &Sent, lesson: &Lesson) -> Request {
        let encoding = |own: &SentAttachment| own.images.first().map(|image| (image.format, image.size, image.bytes));
        let changed = sent.attachments.iter().filter(|own| encoding(own) != encoding(&self.attachments[own.turn]));
        Request {
            sent: sent.clone(),
            reencoded: changed.map(|own| own.id).collect(),
            is_probe: false,
            has_made_up_turns: false,
            drops_bound_thinking: lesson.drop_bound_thinking,
        }
    }

    pub fn rewritten(&self, lesson: &Lesson) -> Sent {
        let limits = &lesson.limits;
        let sees = lesson.sees != Some(false) && !(lesson.no_images_with_tools && self.has_tools);
        let goes_out = |attachment: &&SentAttachment| match (attachment.kind, lesson.workaround(&attachment.id)) {
            (_, Some(Workaround::Omit | Workaround::Drop | Workaround::Withhold)) => false,
            (AttachmentKind::Image, _) => sees,
            (AttachmentKind::Audio, _) => lesson.takes_audio != Some(false),
            (AttachmentKind::Video, _) => lesson.takes_video != Some(false),
            (_, workaround) => lesson.takes_pdf != Some(false) && workaround != Some(Workaround::Reencode),
        };
        let mut attachments: Vec<_> =
            self.attachments.iter().filter(goes_out).map(|own| fitted(own, self.dialect, lesson)).collect();
        let bytes =
            |attachments: &[SentAttachment]| self.text_bytes + attachments.iter().map(|own| own.bytes).sum::<usize>();
        while !attachments.is_empty()
            && (limits.max_images.is_some_and(|limit| attachments.len() > limit)
                || limits.max_request_bytes.is_some_and(|limit| bytes(&attachments) > limit))
        {
            attachments.remove(0);
        }
        Sent {
            dialect: self.dialect,
            bytes: bytes(&attachments),
            has_tools: self.has_tools,
            expanded: Vec::new(),
            has_illegal_messages: false,
            first_edited_turn: Some(0),
            attachments,
        }
    }
}

fn random_attachment(rng: &mut Rng, turn: usize, in_current_turn: bool) -> SentAttachment {
    let kind = if rng.u8(..20) == 0 { AttachmentKind::Pdf } else { AttachmentKind::Image };
    let is_link = kind == AttachmentKind::Image && rng.u8(..20) == 0;
    let size = if rng.u8(..12) == 0 {
        Size::new(rng.u32(8..100), rng.u32(2..8))
    } else {
        Size::new(rng.u32(300..=1568), rng.u32(200..1000))
    };
    let bytes = if is_link { 0 } else { rng.usize(2000..260_000).min(size.pixels() as usize * 3 + 100) };
    let format =
        *rng.choice(&[Format::Png, Format::Png, Format::Png, Format::Jpeg, Format::Webp, Format::Gif]).unwrap();
    let is_inline_image = kind == AttachmentKind::Image && !is_link;
    SentAttachment {
        id: Digest::of(&turn.to_le_bytes()),
        source: Digest::of(&turn.to_le_bytes()),
        name: None,
        kind,
        turn,
        in_current_turn,
        role: if is_inline_image {
            *rng.choice(&[Role::User, Role::User, Role::Tool, Role::Tool, Role::Tool, Role::Model]).unwrap()
        } else {
            Role::User
        },
        detail: (is_inline_image && rng.u8(..4) == 0).then(|| "original".to_owned()),
        is_link,
        bytes,
        images: is_inline_image.then_some(SentImage { format, size, bytes, animated: false }).into_iter().collect(),
    }
}

fn fitted(attachment: &SentAttachment, dialect: Dialect, lesson: &Lesson) -> SentAttachment {
    let limits = &lesson.limits;
    let mut fitted = attachment.clone();
    if lesson.moves(dialect, fitted.role) {
        fitted.role = Role::User;
    }
    fitted.detail.take_if(|level| lesson.refused_details.contains(level));
    if lesson.workaround(&attachment.id) == Some(Workaround::NoExpansion) {
        fitted.images.truncate(1);
    }
    for image in &mut fitted.images {
        let is_refused_format = limits.formats.as_ref().is_some_and(|formats| !formats.contains(&image.format));
        if is_refused_format || lesson.workaround(&attachment.id) == Some(Workaround::Reencode) {
            let takes_png = limits.formats.as_ref().is_none_or(|formats| formats.contains(&Format::Png));
            image.format = if takes_png { Format::Png } else { Format::Jpeg };
            image.bytes -= 4;
        }
        let scale = limits.max_edge.map_or(1.0, |edge| (f64::from(edge) / f64::from(image.size.long())).min(1.0));
        let side = |length: u32| ((f64::from(length) * scale) as u32).max(limits.min_edge.unwrap_or(1));
        image.size = Size::new(side(image.size.width), side(image.size.height));
        let thinnest = image.size.long().div_ceil(limits.max_aspect.unwrap_or(u32::MAX));
        image.size = Size::new(image.size.width.max(thinnest), image.size.height.max(thinnest));
        image.bytes = image.bytes.min(limits.max_image_bytes.unwrap_or(usize::MAX));
        fitted.bytes = image.bytes;
    }
    fitted
}

/// The request that carries out `probe` for the refused `request`.
pub fn probe_request(probe: &Probe, request: Request) -> Request {
    let mut attachments = Vec::new();
    for attachment in &probe.attachments {
        let content = match attachment.content {
            ProbeContent::Nothing => continue,
            ProbeContent::Real(index) => request.sent.attachments[index].clone(),
            ProbeContent::TestFile(kind) => test_file(kind),
            ProbeContent::TestImage(spec) => {
                let bytes = spec.min_bytes.max(300 + spec.size.pixels() as usize / 200);
                let images = vec![SentImage { format: spec.format, size: spec.size, bytes, animated: spec.animated }];
                SentAttachment {
                    detail: spec.detail.map(Into::into),
                    bytes,
                    images,
                    ..test_file(AttachmentKind::Image)
                }
            }
        };
        attachments.push(SentAttachment { turn: attachment.turn, role: attachment.role, ..content });
    }
    let bytes = PROBE_TEXT_BYTES + attachments.iter().map(|attachment| attachment.bytes).sum::<usize>();
    Request {
        sent: Sent { bytes: bytes.max(probe.min_bytes), has_tools: probe.declares_tool, attachments, ..request.sent },
        is_probe: true,
        has_made_up_turns: probe.attachments.iter().any(|attachment| attachment.role != Role::User),
        ..request
    }
}

fn test_file(kind: AttachmentKind) -> SentAttachment {
    let id = Digest::of(b"test file");
    SentAttachment {
        id,
        source: id,
        name: None,
        kind,
        turn: 0,
        in_current_turn: true,
        role: Role::User,
        detail: None,
        is_link: false,
        bytes: 800,
        images: Vec::new(),
    }
}
