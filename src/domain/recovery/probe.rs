//! The experiments that the search can ask for, and the request that carries out each.

use std::fmt;

use super::{
    Sent, SentAttachment,
    feature::{DETAIL_LEVELS, Feature, Quantity, SAFE_ASPECT, is_common},
    sent::SentVersion,
};
use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::Role,
    report::ByteCount,
};

/// A test image for a long edge is a strip, so that it costs few tokens. All strips have this shape, so any that is
/// accepted is the control for those that are refused.
const STRIP_ASPECT: u64 = 8;

/// No provider is known to refuse this length, so a strip of it tests only the shape. Shorter test images are no strips.
pub(super) const SHORTEST_STRIP: u64 = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Experiment {
    /// The control for any attachment.
    NoAttachment,
    /// The control for a position. It has no attachment, but a made-up turn for each role in which the request has one.
    MadeUpTurns,
    /// One plain test image from the user.
    KnownGood(Baseline),
    /// Test images that have these features and no others.
    Features(Vec<Feature>),
    /// These attachments of the refused request, in their real positions.
    Real(Vec<SentVersion>),
    /// The same, with a test image in place of each other image.
    RealAndStandIns(Vec<SentVersion>),
}

/// What probes may use besides what they test.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub baseline: Baseline,
    /// Whether an attachment stands in a made-up turn of its real role, rather than in a user message.
    pub keeps_positions: bool,
    pub uses_strips: bool,
}

/// The plain test image, which is the small one unless the provider refuses that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Baseline {
    Small,
    /// This one passes a high minimum size, and has a `detail` if the client's images do.
    Large,
    /// This is the large one for a provider that takes no PNG.
    Jpeg,
}

/// A request without the user's text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Probe {
    pub attachments: Vec<ProbeAttachment>,
    pub declares_tool: bool,
    /// The body is padded to this length with JSON white space, which costs no tokens.
    pub min_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeAttachment {
    /// Neighbours with the same turn and role share a message.
    pub turn: usize,
    pub role: Role,
    pub content: ProbeContent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeContent {
    /// The attachment with this index in [`Sent::attachments`].
    Real(usize),
    TestImage(TestImage),
    /// A known-good PDF, sound or video.
    TestFile(AttachmentKind),
    /// The turn has only text.
    Nothing,
}

/// An image of one flat colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestImage {
    pub format: Format,
    pub size: Size,
    pub animated: bool,
    /// The file is padded until its `data:` URL is about this long. Only a PNG or a JPEG is padded.
    pub min_bytes: usize,
    pub detail: Option<&'static str>,
}

impl Experiment {
    pub fn shortest_strip() -> Self {
        Self::Features(vec![Feature::Amount(Quantity::LongEdge, SHORTEST_STRIP)])
    }

    pub fn real_attachments(&self) -> Option<&[SentVersion]> {
        if let Self::Real(versions) | Self::RealAndStandIns(versions) = self { Some(versions) } else { None }
    }

    pub fn probe(&self, sent: &Sent, style: Style) -> Probe {
        let plain = style.baseline.image(sent);
        let mut probe = match self {
            Self::NoAttachment => Probe { declares_tool: sent.has_tools, ..Probe::default() },
            Self::MadeUpTurns => {
                let attachments =
                    sent.other_roles().map(|role| ProbeAttachment { turn: 0, role, content: ProbeContent::Nothing });
                return Probe { attachments: attachments.collect(), declares_tool: sent.has_tools, min_bytes: 0 };
            }
            Self::KnownGood(baseline) => {
                Probe { attachments: vec![test_attachment(0, Role::User, baseline.image(sent))], ..Probe::default() }
            }
            Self::Features(features) => feature_probe(features, sent, plain, style),
            Self::Real(versions) => real_probe(versions, sent, None),
            Self::RealAndStandIns(versions) => real_probe(versions, sent, Some(plain)),
        };
        if !style.keeps_positions {
            probe.attachments.iter_mut().for_each(|attachment| attachment.role = Role::User);
        }
        probe
    }
}

impl Probe {
    pub(super) fn into_test_images(self) -> impl Iterator<Item = TestImage> {
        self.attachments.into_iter().filter_map(|attachment| match attachment.content {
            ProbeContent::TestImage(image) => Some(image),
            _ => None,
        })
    }
}

/// Says what the probe holds, for the inspector and the log.
impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.attachments.len();
        let real = self.attachments.iter().filter(|own| matches!(own.content, ProbeContent::Real(_))).count();
        let first = self.attachments.first();
        match first.map(|attachment| &attachment.content) {
            _ if real > 0 => write!(f, "{real} of the request's attachments")?,
            None | Some(ProbeContent::Real(_)) => f.write_str("no attachment")?,
            Some(ProbeContent::Nothing) => f.write_str("no attachment, in made-up turns")?,
            Some(_) if count > 1 => write!(f, "{count} test files")?,
            Some(ProbeContent::TestFile(kind)) => write!(f, "a test {}", kind.noun())?,
            Some(ProbeContent::TestImage(image)) => {
                let animated = if image.animated { "animated " } else { "" };
                write!(f, "a test image, {animated}{} {}", image.format.mime(), image.size)?;
                if image.min_bytes > 0 {
                    write!(f, ", of {}", ByteCount(image.min_bytes as u64))?;
                }
                if let Some(level) = image.detail {
                    write!(f, ", with detail {level}")?;
                }
                match first.map(|attachment| attachment.role) {
                    Some(Role::Tool) => f.write_str(", in a tool result")?,
                    Some(Role::Model) => f.write_str(", in an assistant message")?,
                    _ if self.declares_tool => f.write_str(", beside a tool")?,
                    _ => {}
                }
            }
        }
        if self.min_bytes > 0 { write!(f, ", in a body of {}", ByteCount(self.min_bytes as u64)) } else { Ok(()) }
    }
}

impl Baseline {
    /// They are tried in this order.
    pub const ALL: [Self; 3] = [Self::Small, Self::Large, Self::Jpeg];

    pub fn format(self) -> Format {
        if self == Self::Jpeg { Format::Jpeg } else { Format::Png }
    }

    pub fn side(self) -> u32 {
        match self {
            Self::Small => 64,
            Self::Large | Self::Jpeg => 512,
        }
    }

    pub fn image(self, sent: &Sent) -> TestImage {
        let has_detail = self != Self::Small && sent.attachments.iter().any(|attachment| attachment.detail.is_some());
        let size = Size::new(self.side(), self.side());
        TestImage { format: self.format(), size, animated: false, min_bytes: 0, detail: has_detail.then_some("high") }
    }
}

/// If there is a `stand_in`, it takes the place of each image that is not among `versions`.
fn real_probe(versions: &[SentVersion], sent: &Sent, stand_in: Option<TestImage>) -> Probe {
    let is_real = |attachment: &SentAttachment| versions.contains(&attachment.version());
    let others = sent.attachments.iter().filter(|own| !is_real(own)).flat_map(|own| &own.images);
    // Only one stand-in has its real size, which is enough to meet a limit on that.
    let mut largest = others.map(|image| image.size).max_by_key(|size| size.pixels());
    let mut attachments = Vec::new();
    for (index, attachment) in sent.attachments.iter().enumerate() {
        let SentAttachment { turn, role, .. } = *attachment;
        if is_real(attachment) {
            attachments.push(ProbeAttachment { turn, role, content: ProbeContent::Real(index) });
        } else if let Some(plain) = stand_in {
            let detail = DETAIL_LEVELS.into_iter().find(|&level| attachment.detail.as_deref() == Some(level));
            for image in &attachment.images {
                let size = largest.take_if(|size| *size == image.size).unwrap_or(plain.size);
                let format = if is_common(image.format) { image.format } else { plain.format };
                attachments.push(test_attachment(turn, role, TestImage { format, size, detail, ..plain }));
            }
        }
    }
    // A probe that stands for the whole request is as large as that.
    let is_whole = stand_in.is_some() || attachments.len() == sent.attachments.len();
    Probe { attachments, declares_tool: sent.has_tools, min_bytes: if is_whole { sent.bytes } else { 0 } }
}

fn feature_probe(features: &[Feature], sent: &Sent, plain: TestImage, style: Style) -> Probe {
    let mut probe = Probe::default();
    // Each list holds the values that one property must take. Test image `n` gets the `n`th value of every list, so
    // that there are as few images as possible.
    let mut files = Vec::new();
    let mut roles = Vec::new();
    let mut details = Vec::new();
    let mut count = 0;
    let mut min_bytes = 0;
    for &feature in features {
        match feature {
            Feature::Tools => {
                probe.declares_tool = true;
                count = count.max(1);
            }
            Feature::Role(role) => {
                // Anthropic and Bedrock refuse a tool's result in a request that declares no tool.
                probe.declares_tool |= role == Role::Tool && sent.has_tools;
                roles.push(role);
            }
            Feature::Detail(level) => details.push(level),
            Feature::Format(format) => files.push(TestImage { format, ..plain }),
            Feature::Animation => files.push(TestImage { format: Format::Gif, animated: true, ..plain }),
            Feature::Kind(kind) => {
                probe.attachments.push(ProbeAttachment {
                    turn: 0,
                    role: Role::User,
                    content: ProbeContent::TestFile(kind),
                });
            }
            Feature::Link => {}
            Feature::Amount(Quantity::Count, amount) => count = amount as usize,
            Feature::Amount(Quantity::RequestBytes, amount) => probe.min_bytes = amount as usize,
            Feature::Amount(Quantity::ImageBytes, amount) => min_bytes = amount as usize,
            Feature::Amount(quantity, amount) => {
                let size = test_size(quantity, amount, sent, plain.size, style);
                // An image that is as long as the strip makes the strip needless.
                files.retain(|strip| quantity != Quantity::Pixels || strip.size.long() != size.long());
                files.push(TestImage { size, ..plain });
            }
        }
    }
    if min_bytes > 0 {
        match files.iter_mut().find(|file| file.format == plain.format) {
            Some(file) => file.min_bytes = min_bytes,
            None => files.push(TestImage { min_bytes, ..plain }),
        }
    }

    // The test images are spread over messages as the real ones are, since some limits apply to each message.
    let mut turns = sent.image_attachments().flat_map(|image| std::iter::repeat_n(image.turn, image.count()));
    for index in 0..count.max(files.len()).max(roles.len()).max(details.len()) {
        let mut image = files.get(index).copied().unwrap_or(plain);
        image.detail = details.get(index).copied().or(image.detail);
        let role = roles.get(index).copied().unwrap_or(Role::User);
        probe.attachments.push(test_attachment(turns.next().unwrap_or(usize::MAX), role, image));
    }
    probe
}

/// The size of a test image that has `amount` of a quantity of size, and as little of the others as possible.
fn test_size(quantity: Quantity, amount: u64, sent: &Sent, plain: Size, style: Style) -> Size {
    let sizes = sent.images().map(|image| image.size);
    let (width, height) = match quantity {
        Quantity::ShortEdge => (amount, amount),
        Quantity::LongEdge => {
            let aspect = if style.uses_strips && amount >= SHORTEST_STRIP { STRIP_ASPECT } else { SAFE_ASPECT };
            (amount, amount.div_ceil(aspect).max(plain.height.into()))
        }
        Quantity::Aspect => {
            // The image is short, so that no limit on its length is met, and never thinner than the real one.
            let thinnest = sizes.max_by_key(|size| size.long().div_ceil(size.short().max(1))).unwrap_or(plain);
            let short = (SHORTEST_STRIP / amount.max(1)).clamp(u64::from(plain.height / 2), plain.height.into());
            let short = short.min(thinnest.short().into());
            (short.saturating_mul(amount), short)
        }
        _ => {
            let largest = sizes.max_by_key(|size| size.pixels()).unwrap_or(plain);
            let width = (f64::from(largest.long()) * (amount as f64 / largest.pixels() as f64).sqrt()).round() as u64;
            (width, amount.div_ceil(width.max(1)))
        }
    };
    let side = |length: u64| u32::try_from(length).unwrap_or(u32::MAX).max(1);
    Size::new(side(width), side(height))
}

fn test_attachment(turn: usize, role: Role, image: TestImage) -> ProbeAttachment {
    ProbeAttachment { turn, role, content: ProbeContent::TestImage(image) }
}
