//! A request as the provider got it, reduced to the facts that a refusal could depend on.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::feature::features;
use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::{Dialect, Role},
    digest::Digest,
    provider::Finding,
};

#[derive(Clone, Debug)]
pub struct Sent {
    pub dialect: Dialect,
    /// The length of the body, uncompressed.
    pub bytes: usize,
    pub has_tools: bool,
    /// Whether it has messages that strict providers refuse, and that pixgate could have mended.
    pub has_illegal_messages: bool,
    /// The first message in which pixgate changed anything.
    pub first_edited_turn: Option<usize>,
    /// The attachments that went out as files or links rather than as text, in the order of the conversation.
    pub attachments: Vec<SentAttachment>,
    /// The GIFs that became frames, and the documents that were lifted out of a tool's text, with the kinds that they
    /// came as. Without pixgate they might have taken fewer tokens.
    pub expanded: Vec<(Digest, AttachmentKind)>,
}

#[derive(Clone, Debug)]
pub struct SentAttachment {
    /// The digest of the client's file or link, which stays the same however pixgate encodes the file.
    pub id: Digest,
    /// The id of the client's attachment. It differs from `id` for the image of a document's page.
    pub source: Digest,
    /// The URL, file id or file name by which an error may refer to it.
    pub name: Option<String>,
    pub kind: AttachmentKind,
    /// The index of its message.
    pub turn: usize,
    pub in_current_turn: bool,
    /// The role of the content that it ended up in. It is `User` for an attachment that pixgate could not move.
    pub role: Role,
    pub detail: Option<String>,
    /// It is a URL or a file id, which the provider resolves.
    pub is_link: bool,
    /// The length of all its base64.
    pub bytes: usize,
    /// The inline image, or its tiles. The list is empty for a link and for every other kind.
    pub images: Vec<SentImage>,
}

#[derive(Clone, Copy, Debug)]
pub struct SentImage {
    pub format: Format,
    pub size: Size,
    /// The length of its `data:` URL.
    pub bytes: usize,
    pub animated: bool,
}

/// Identifies attachments as they were sent. It changes when one is moved or encoded anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SentVersion(u64);

impl Sent {
    pub(super) fn version(&self) -> SentVersion {
        SentVersion(hash(self.attachments.iter().map(SentAttachment::version).collect::<Vec<_>>())).and(&self.expanded)
    }

    /// Whether the request has what `finding` is there to avoid.
    pub(super) fn breaks(&self, finding: &Finding) -> bool {
        match finding {
            Finding::Workaround(id, _) => self.attachments.iter().any(|attachment| attachment.id == *id),
            Finding::StrictMessages => self.has_illegal_messages,
            Finding::NoContentLists => self.dialect.quirks().join_text_parts.is_some(),
            _ => features(self).iter().any(|feature| feature.breaks(finding, self.dialect)),
        }
    }

    /// Whether pixgate has replaced every attachment with text, which leaves lists of text parts that it could join.
    pub(super) fn has_only_text_parts(&self) -> bool {
        self.breaks(&Finding::NoContentLists) && self.attachments.is_empty() && self.first_edited_turn.is_some()
    }

    /// The roles other than the user's in whose content an attachment stands.
    pub(super) fn other_roles(&self) -> impl Iterator<Item = Role> {
        let is_used = |role: &Role| self.attachments.iter().any(|attachment| attachment.role == *role);
        [Role::System, Role::Model, Role::Tool].into_iter().filter(is_used)
    }

    /// The attachments that are images, inline or by link.
    pub(super) fn image_attachments(&self) -> impl Iterator<Item = &SentAttachment> {
        self.attachments.iter().filter(|attachment| attachment.kind == AttachmentKind::Image)
    }

    /// Every inline image and tile.
    pub(super) fn images(&self) -> impl Iterator<Item = &SentImage> {
        self.attachments.iter().flat_map(|attachment| &attachment.images)
    }

    /// The length of everything in the body but the attachments.
    pub(super) fn text_bytes(&self) -> usize {
        self.bytes.saturating_sub(self.attachments.iter().map(|attachment| attachment.bytes).sum())
    }
}

impl SentVersion {
    /// The version with a change outside the attachments.
    pub(super) fn and(self, change: impl Hash) -> Self {
        Self(hash((self, change)))
    }
}

impl SentAttachment {
    pub(super) fn version(&self) -> SentVersion {
        let encoding = self.images.first().map(|image| (image.format, image.size.width, image.size.height));
        SentVersion(hash((
            self.id,
            self.kind,
            self.images.len(),
            self.role,
            &self.detail,
            self.is_link,
            self.bytes,
            encoding,
        )))
    }

    /// How many parts of the request it takes.
    pub(super) fn count(&self) -> usize {
        self.images.len().max(1)
    }
}

/// A hash that is compared only within this process.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
