//! Everything that refusals have shown about one model on one upstream.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Finding, LimitOverrides};
use crate::domain::{
    dialect::{Dialect, Role},
    digest::Digest,
};

/// The sum of the [`Finding`]s that apply to a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lesson {
    /// Whether the model sees, where that has been shown.
    pub sees: Option<bool>,
    pub limits: LimitOverrides,
    /// What to do with single attachments that the provider refuses, whatever its limits say.
    pub workarounds: BTreeMap<Digest, Workaround>,
    /// The backend answers images with a 5xx, so its other models are not asked to describe them.
    pub fails_on_images: bool,
    pub takes_pdf: Option<bool>,
    pub takes_audio: Option<bool>,
    pub takes_video: Option<bool>,
    /// The model sees, but not in a request that also has tools.
    pub no_images_with_tools: bool,
    pub no_content_lists: bool,
    /// The roles whose content may not hold an image.
    pub refused_roles: Vec<(Dialect, Role)>,
    pub refused_details: Vec<String>,
    /// Anthropic is asked to drop the thinking blocks that an edit has unbound.
    pub drop_bound_thinking: bool,
}

/// This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Workaround {
    /// The attachment goes to user content.
    Move,
    /// An image is encoded anew, and a document is converted.
    Reencode,
    /// What pixgate made of it is too long for the model. An image or a GIF is sent as one image, and a document in a
    /// tool's text stays text.
    #[serde(rename = "untile")]
    NoExpansion,
    /// The attachment is dropped from the history, to make room for newer ones.
    Drop,
    /// The model gets a description of the image.
    Describe,
    Omit,
    /// A content filter refused the attachment, so it becomes a note and is never converted or described.
    Withhold,
}

impl Lesson {
    pub fn workaround(&self, attachment: &Digest) -> Option<Workaround> {
        self.workarounds.get(attachment).copied()
    }

    /// Whether an image in content of this role has to move to user content.
    pub fn moves(&self, dialect: Dialect, role: Role) -> bool {
        self.refused_roles.contains(&(dialect, role))
    }
}

/// A later finding overrules an earlier one on the same subject.
impl<'a> FromIterator<&'a Finding> for Lesson {
    fn from_iter<I: IntoIterator<Item = &'a Finding>>(findings: I) -> Self {
        let mut lesson = Self::default();
        findings.into_iter().for_each(|finding| finding.apply_to(&mut lesson));
        lesson
    }
}

impl fmt::Display for Workaround {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Move => "moved to user content",
            Self::Reencode => "encoded anew or converted",
            Self::NoExpansion => "not expanded",
            Self::Drop => "dropped",
            Self::Describe => "described",
            Self::Omit => "omitted",
            Self::Withhold => "withheld on content policy",
        })
    }
}
