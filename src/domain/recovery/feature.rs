//! The properties of a request that a provider may refuse in general, whatever the files show.
//!
//! Each can be put on a test image by itself. If the plain test image is accepted and the one with the feature is
//! refused, that proves a rule about the feature rather than a fault in one file.

use bytes::Bytes;

use super::{Hint, Sent, probe::Baseline};
use crate::domain::{
    attachment::{AttachmentKind, Format},
    dialect::{Dialect, Role},
    provider::{Finding, Limit},
};

/// No provider is known to refuse anything within these, so they are not worth a probe.
pub(super) const SAFE_ASPECT: u64 = 2;
const SAFE_BYTES: u64 = 16 << 10;

/// The values of `detail` that clients send. A lesson stores the value, so it is never free text.
pub(super) const DETAIL_LEVELS: [&str; 5] = ["original", "high", "medium", "low", "auto"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feature {
    /// The request has both images and tools.
    Tools,
    /// An image stands in content of this role.
    Role(Role),
    Detail(&'static str),
    Format(Format),
    Animation,
    /// The request has an attachment of this kind. Office documents have no such feature, since their types vary.
    Kind(AttachmentKind),
    Link,
    Amount(Quantity, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Quantity {
    Count,
    /// This is the one quantity that has a lower limit rather than an upper one.
    ShortEdge,
    Aspect,
    LongEdge,
    Pixels,
    ImageBytes,
    RequestBytes,
}

/// Every feature of `sent`.
///
/// The search tests earlier features first. So where the probe for one feature needs another, as an animation needs
/// the GIF format, the needed one comes first. Otherwise the feature whose fix loses less comes first.
pub(super) fn features(sent: &Sent) -> Vec<Feature> {
    let amount = |quantity: Quantity| Some(Feature::Amount(quantity, quantity.in_request(sent)?));
    let images = || sent.image_attachments();
    let has_detail = |level: &&str| images().any(|image| image.detail.as_deref() == Some(level));
    let kinds = sent.attachments.iter().map(|own| own.kind).filter(|&kind| kind != AttachmentKind::OtherDocument);

    // A probe with several features may hold several test images, so the count is settled before all else.
    let all = (amount(Quantity::Count).into_iter())
        .chain((sent.has_tools && images().next().is_some()).then_some(Feature::Tools))
        .chain(images().filter(|image| image.role != Role::User).map(|image| Feature::Role(image.role)))
        .chain(DETAIL_LEVELS.into_iter().filter(has_detail).map(Feature::Detail))
        .chain(sent.images().map(|image| Feature::Format(image.format)))
        .chain(sent.images().any(|image| image.animated).then_some(Feature::Animation))
        .chain(kinds.map(Feature::Kind))
        .chain(sent.attachments.iter().any(|attachment| attachment.is_link).then_some(Feature::Link))
        .chain(Quantity::ALL.into_iter().filter_map(amount));
    let mut features = Vec::new();
    for feature in all {
        if !features.contains(&feature) {
            features.push(feature);
        }
    }
    features
}

/// The features of `sent` that a test file can have, and that go beyond the `plain` test image.
pub(super) fn testable_features(sent: &Sent, plain: Baseline) -> Vec<Feature> {
    let mut features = features(sent);
    features.retain_mut(|feature| match feature {
        Feature::Tools | Feature::Role(_) | Feature::Detail(_) | Feature::Kind(AttachmentKind::Pdf) => true,
        Feature::Format(format) => is_common(*format) && *format != plain.format(),
        Feature::Animation => sent.images().any(|image| image.animated && image.format == Format::Gif),
        Feature::Kind(AttachmentKind::Image) | Feature::Link => false,
        // Some providers take recordings only by link, so an inline test file says nothing of a link.
        Feature::Kind(kind) => {
            sent.attachments.iter().any(|own| own.kind == *kind && !own.is_link)
                && sent.dialect.test_part(*kind, Bytes::new()).is_some()
        }
        Feature::Amount(Quantity::Count, count) => {
            *count = sent.image_attachments().map(|attachment| attachment.count() as u64).sum();
            *count > 1
        }
        Feature::Amount(Quantity::ImageBytes | Quantity::RequestBytes, bytes) => *bytes > SAFE_BYTES,
        Feature::Amount(quantity, amount) => quantity.is_beyond(*amount, quantity.of_plain_probe(plain.side())),
    });
    features
}

/// Test images can be made in these formats.
pub(super) fn is_common(format: Format) -> bool {
    matches!(format, Format::Png | Format::Jpeg | Format::Gif | Format::Webp)
}

impl Feature {
    /// Whether a provider that accepts this feature must accept `other` too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Amount(quantity, amount), Self::Amount(other_quantity, other_amount)) => {
                quantity == other_quantity && !quantity.is_beyond(*other_amount, *amount)
            }
            _ => self == other,
        }
    }

    /// Whether `finding` is there to avoid this feature.
    pub fn breaks(&self, finding: &Finding, dialect: Dialect) -> bool {
        match (*self, finding) {
            (Self::Amount(quantity, amount), &Finding::Limit(kind, limit)) => {
                quantity.limit() == kind && quantity.is_beyond(amount, limit)
            }
            (Self::Kind(AttachmentKind::Image), Finding::FailsOnImages) => true,
            _ => self.finding(dialect) == *finding,
        }
    }

    pub fn matches(&self, hint: Hint) -> bool {
        let own = match self {
            Self::Tools | Self::Role(_) => Hint::Position,
            Self::Detail(_) => Hint::Detail,
            Self::Format(_) | Self::Animation | Self::Kind(_) => Hint::Format,
            Self::Link => Hint::NoUrls,
            Self::Amount(Quantity::Count, _) => Hint::Count,
            Self::Amount(Quantity::ImageBytes | Quantity::RequestBytes, _) => Hint::Bytes,
            Self::Amount(..) => Hint::Dimensions,
        };
        own == hint
    }

    /// The finding that avoids this feature. An amount becomes the limit, so it must be one that is accepted.
    pub fn finding(&self, dialect: Dialect) -> Finding {
        match *self {
            Self::Tools => Finding::NoImagesWithTools,
            Self::Role(role) => Finding::Position { dialect, role, accepted: false },
            Self::Detail(level) => Finding::RefusedDetail(level.to_owned()),
            Self::Format(format) => Finding::RefusedFormat(format),
            Self::Animation => Finding::NoAnimation,
            Self::Kind(AttachmentKind::Image) => Finding::Sees(false),
            Self::Kind(AttachmentKind::Pdf | AttachmentKind::OtherDocument) => Finding::NoPdf,
            Self::Kind(AttachmentKind::Audio) => Finding::NoAudio,
            Self::Kind(AttachmentKind::Video) => Finding::NoVideo,
            Self::Link => Finding::NoRemoteUrls,
            Self::Amount(quantity, amount) => Finding::Limit(quantity.limit(), amount),
        }
    }
}

impl Quantity {
    pub const ALL: [Self; 7] = [
        Self::Count,
        Self::ShortEdge,
        Self::Aspect,
        Self::LongEdge,
        Self::Pixels,
        Self::ImageBytes,
        Self::RequestBytes,
    ];

    /// The most extreme amount in `sent`.
    pub fn in_request(self, sent: &Sent) -> Option<u64> {
        let sizes = sent.images().map(|image| image.size);
        match self {
            Self::Count => Some(sent.attachments.iter().map(|attachment| attachment.count() as u64).sum()),
            Self::ShortEdge => sizes.map(|size| size.short().into()).min(),
            Self::LongEdge => sizes.map(|size| size.long().into()).max(),
            Self::Pixels => sizes.map(|size| size.pixels()).max(),
            Self::Aspect => sizes.map(|size| size.long().div_ceil(size.short().max(1)).into()).max(),
            Self::ImageBytes => sent.images().map(|image| image.bytes as u64).max(),
            Self::RequestBytes => Some(sent.bytes as u64),
        }
    }

    /// The amount that a probe with one plain test image shows to be accepted.
    pub fn of_plain_probe(self, plain_side: u32) -> u64 {
        let side = u64::from(plain_side);
        match self {
            Self::Count => 1,
            Self::Aspect => SAFE_ASPECT,
            Self::ShortEdge | Self::LongEdge => side,
            Self::Pixels => side * side,
            Self::ImageBytes | Self::RequestBytes => 2048,
        }
    }

    /// Whether `amount` breaks a limit of `limit`.
    pub fn is_beyond(self, amount: u64, limit: u64) -> bool {
        if self == Self::ShortEdge { amount < limit } else { amount > limit }
    }

    /// Whether any useful image could meet this limit.
    pub fn is_credible_limit(self, limit: u64) -> bool {
        match self {
            Self::ShortEdge => (2..=1024).contains(&limit),
            _ => limit >= self.of_plain_probe(64),
        }
    }

    fn limit(self) -> Limit {
        match self {
            Self::Count => Limit::MaxImages,
            Self::ShortEdge => Limit::MinEdge,
            Self::LongEdge => Limit::MaxEdge,
            Self::Pixels => Limit::MaxPixels,
            Self::Aspect => Limit::MaxAspect,
            Self::ImageBytes => Limit::MaxImageBytes,
            Self::RequestBytes => Limit::MaxRequestBytes,
        }
    }
}
