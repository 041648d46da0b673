//! A simulated provider with hidden rules, unhelpful error messages and outages.

use std::io::Write;

use fastrand::Rng;
use serde_json::json;

use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::Role,
    digest::Digest,
    provider::{Finding, Limit, Workaround},
    recovery::{Reply, ReplyReader, Sent, SentAttachment},
};

/// What the provider gets.
pub struct Request {
    pub sent: Sent,
    /// The files that pixgate has encoded anew.
    pub reencoded: Vec<Digest>,
    pub is_probe: bool,
    pub has_made_up_turns: bool,
    pub drops_bound_thinking: bool,
}

/// One reason for which the provider refuses a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    TextOnly,
    NoImagesWithTools,
    Position(Role),
    Format(Format),
    Detail,
    MaxEdge(u32),
    MinEdge(u32),
    MaxImageBytes(usize),
    MaxImages(usize),
    MaxRequestBytes(usize),
    MaxAspect(u32),
    Kind(AttachmentKind),
    /// A tool call or a turn of the model is refused unless the model really made it.
    MadeUpTurns,
    /// A content filter refuses this file.
    Policy(Digest),
    BoundThinking,
    /// The option that drops bound thinking is itself refused.
    NoDropBlock,
    /// Tiles do not fit in the model's context.
    Tiles,
    /// One file is refused, either as the client encoded it or however it is encoded.
    File {
        id: Digest,
        in_any_encoding: bool,
    },
    /// The cause is in the user's text or in a parameter, so it is in no probe.
    Unrelated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wording {
    /// The message says what is wrong, with the limit among other numbers.
    True,
    /// The message names another cause, or a limit that the request meets.
    Misleading,
    Meaningless,
}

pub struct Provider {
    pub rules: Vec<Rule>,
    pub wording: Wording,
    pub status: u16,
    /// A refusal comes with status 200, behind the opening event of a stream.
    pub refuses_in_stream: bool,
    /// The chance that a request begins an outage, and how many requests the current one will still fail.
    pub outage_chance: f64,
    pub outage_left: u32,
    /// The chance that a request is refused with a 400, whatever it holds.
    pub accident_chance: f64,
    /// Reading a message takes longer than all else in a simulation, so each is read once.
    refusals: Vec<(u16, String, Reply)>,
}

impl Provider {
    pub fn new(rules: Vec<Rule>, wording: Wording, status: u16) -> Self {
        Self {
            rules,
            wording,
            status,
            refuses_in_stream: false,
            outage_chance: 0.0,
            outage_left: 0,
            accident_chance: 0.0,
            refusals: Vec::new(),
        }
    }

    pub fn reply(&mut self, request: &Request, rng: &mut Rng) -> Reply {
        if self.outage_left == 0 && rng.f64() < self.outage_chance {
            self.outage_left = rng.u32(1..5);
        }
        if self.outage_left > 0 {
            self.outage_left -= 1;
            return self.refuse(500, "Internal error".to_owned());
        }
        if self.accident_chance > 0.0 && rng.f64() < self.accident_chance {
            return self.refuse(400, "Error 1210".to_owned());
        }
        let Some(&rule) = self.rules.iter().find(|rule| rule.refuses(request)) else {
            return Reply::Answered;
        };
        let message = match self.wording {
            _ if !rule.can_be_probed() => rule.message(),
            Wording::True => rule.message(),
            Wording::Misleading => rule.wrong_message().to_owned(),
            Wording::Meaningless if self.status == 500 => "Internal error".to_owned(),
            Wording::Meaningless => "Error 1210".to_owned(),
        };
        self.refuse(self.status, message)
    }

    fn refuse(&mut self, status: u16, message: String) -> Reply {
        let known = self.refusals.iter().position(|(own_status, own, _)| (*own_status, own) == (status, &message));
        let index = known.unwrap_or_else(|| {
            let error = json!({"type": "response.failed", "response": {"error": {"code": status, "message": message}}});
            let (mut reader, body) = match self.refuses_in_stream {
                true => {
                    (ReplyReader::new(200), format!("data: {{\"type\":\"response.created\"}}\n\ndata: {error}\n\n"))
                }
                false => (ReplyReader::new(status), message.clone()),
            };
            let _ = reader.write_all(body.as_bytes());
            self.refusals.push((status, message, reader.finish()));
            self.refusals.len() - 1
        });
        self.refusals[index].2.clone()
    }

    /// Whether a rule bears out `finding`. A limit that bisection found may be up to twice as strict as the real one.
    pub fn bears_out(&self, finding: &Finding) -> bool {
        let is_near = |found: u64, real: u64| found <= real && real <= 2 * found;
        self.rules.iter().any(|&rule| match (finding, rule) {
            (Finding::Sees(false), Rule::TextOnly)
            | (Finding::NoImagesWithTools, Rule::NoImagesWithTools)
            | (Finding::NoPdf, Rule::Kind(AttachmentKind::Pdf))
            | (Finding::NoAudio, Rule::Kind(AttachmentKind::Audio))
            | (Finding::NoVideo, Rule::Kind(AttachmentKind::Video)) => true,
            (Finding::Workaround(found, Workaround::Withhold), Rule::Policy(id)) => *found == id,
            (&Finding::Limit(Limit::MaxAspect, found), Rule::MaxAspect(real)) => is_near(found, real.into()),
            (Finding::FailsOnImages, Rule::TextOnly) => self.status == 500,
            (Finding::Position { role, .. }, Rule::Position(real)) => *role == real,
            (Finding::RefusedFormat(format), Rule::Format(real)) => *format == real,
            (Finding::RefusedDetail(level), Rule::Detail) => level == "original",
            (&Finding::Limit(Limit::MaxEdge, found), Rule::MaxEdge(real)) => is_near(found, real.into()),
            (&Finding::Limit(Limit::MinEdge, found), Rule::MinEdge(real)) => is_near(real.into(), found),
            (&Finding::Limit(Limit::MaxImages, found), Rule::MaxImages(real)) => is_near(found, real as u64),
            (&Finding::Limit(Limit::MaxImageBytes, found), Rule::MaxImageBytes(real))
            | (&Finding::Limit(Limit::MaxRequestBytes, found), Rule::MaxRequestBytes(real))
            // No image can be larger than a whole request.
            | (&Finding::Limit(Limit::MaxImageBytes, found), Rule::MaxRequestBytes(real)) => is_near(found, real as u64),
            (Finding::Workaround(found, workaround), Rule::File { id, in_any_encoding }) => {
                *found == id && (in_any_encoding || *workaround != Workaround::Omit)
            }
            _ => false,
        })
    }
}

impl Rule {
    pub fn refuses(self, got: &Request) -> bool {
        let request = &got.sent;
        let any = |test: &dyn Fn(&SentAttachment) -> bool| request.attachments.iter().any(test);
        let any_size = |test: &dyn Fn(Size) -> bool| request.images().any(|image| test(image.size));
        let has_image = request.image_attachments().next().is_some();
        match self {
            Self::TextOnly => has_image,
            Self::NoImagesWithTools => has_image && request.has_tools,
            Self::Position(role) => any(&|attachment| attachment.role == role),
            Self::Format(format) => request.images().any(|image| image.format == format),
            Self::Detail => any(&|attachment| attachment.detail.as_deref() == Some("original")),
            Self::MaxEdge(limit) => any_size(&|size| size.long() > limit),
            Self::MinEdge(limit) => any_size(&|size| size.short() < limit),
            Self::MaxImageBytes(limit) => request.images().any(|image| image.bytes > limit),
            Self::MaxImages(limit) => request.image_attachments().count() > limit,
            Self::MaxRequestBytes(limit) => request.bytes > limit,
            Self::MaxAspect(limit) => any_size(&|size| size.long() > limit * size.short()),
            Self::Kind(kind) => any(&|attachment| attachment.kind == kind),
            Self::MadeUpTurns => got.has_made_up_turns,
            Self::Policy(id) => any(&|attachment| attachment.id == id),
            Self::BoundThinking => !got.is_probe && !got.drops_bound_thinking,
            Self::NoDropBlock => !got.is_probe && got.drops_bound_thinking,
            Self::Tiles => any(&|attachment| attachment.images.len() > 1),
            Self::File { id, in_any_encoding } => {
                any(&|attachment| attachment.id == id) && (in_any_encoding || !got.reencoded.contains(&id))
            }
            Self::Unrelated => !got.is_probe,
        }
    }

    /// The other rules are known only by their wording.
    fn can_be_probed(self) -> bool {
        !matches!(self, Self::Policy(_) | Self::BoundThinking | Self::Tiles)
    }

    fn message(self) -> String {
        match self {
            Self::TextOnly => "This model does not support image input".to_owned(),
            Self::NoImagesWithTools => "Function calling is not supported with image inputs".to_owned(),
            Self::Position(_) => "Images are only allowed in messages with role 'user'".to_owned(),
            Self::Format(_) => "Unsupported image format".to_owned(),
            Self::Detail => "Invalid image detail".to_owned(),
            Self::MaxEdge(limit) => format!("400 image dimensions exceed max allowed size: {limit} pixels"),
            Self::MinEdge(limit) => format!("Image 3 is too small: both sides must be at least {limit} pixels"),
            Self::MaxImageBytes(limit) => format!("Error 20: image exceeds {limit} bytes"),
            Self::MaxImages(limit) => format!("too many images and documents: {limit} + 1 > {limit}"),
            Self::MaxRequestBytes(limit) => format!("Request body exceeds the limit: {limit} bytes"),
            Self::MaxAspect(limit) => format!("absolute aspect ratio must be smaller than {}", limit + 1),
            Self::Kind(_) => "PDF, audio or video input is not supported".to_owned(),
            Self::MadeUpTurns => "reasoning_content is missing in assistant tool call message".to_owned(),
            Self::Policy(_) => "Rejected by the safety system".to_owned(),
            Self::BoundThinking => "The thinking block is bound to a different conversation".to_owned(),
            Self::NoDropBlock => "block_binding: Extra inputs are not permitted".to_owned(),
            Self::Tiles => "The request exceeds the context length".to_owned(),
            Self::File { .. } => "messages.0.content: Could not process image".to_owned(),
            Self::Unrelated => "messages[3].content must be a string".to_owned(),
        }
    }

    fn wrong_message(self) -> &'static str {
        match self {
            Self::TextOnly | Self::MaxImages(_) => "Could not process image",
            Self::MaxEdge(_) | Self::Format(_) => "image exceeds 20 MB maximum",
            Self::MinEdge(_) | Self::MaxRequestBytes(_) | Self::Kind(_) => "Too many images",
            Self::MaxImageBytes(_) | Self::Detail => "Unsupported image format",
            _ => "This model does not support image input",
        }
    }
}
