//! How far one image has come on its way through a rewrite.

use crate::{
    describe::Telling,
    note::Reason,
    picture::{Embed, Rendition, Source},
    plan::Needs,
    worker::Rendered,
};

pub(super) enum Fate {
    /// Still to be rendered.
    Pixels(Needs),
    /// Still to be described.
    Words,
    Shown(Source, Rendered),
    /// Its URL or file id stays, for the provider to resolve.
    Linked,
    Described(String),
    Recognized(String),
    Transcribed(String),
    Withheld(Reason),
}

impl Fate {
    pub fn of(rendered: Option<Rendered>, label: Option<&str>) -> Self {
        let Some(rendered) = rendered else { return Self::Withheld(Reason::Unprocessed) };
        match rendered.rendition {
            Rendition::Kept(source) | Rendition::Redrawn { source, .. } => Self::Shown(source, rendered),
            Rendition::Transcribed(text) => Self::Transcribed(text),
            Rendition::Omitted(flaw) => Self::Withheld(Reason::of(flaw, label)),
        }
    }

    pub fn pictures(&self) -> &[Embed] {
        match self {
            Self::Shown(_, rendered) => &rendered.embeds,
            _ => &[],
        }
    }

    /// Whether the provider gets it as an image.
    pub fn is_image(&self) -> bool {
        matches!(self, Self::Shown(..) | Self::Linked)
    }
}

impl From<Telling> for Fate {
    fn from(telling: Telling) -> Self {
        match telling {
            Telling::Description(text) => Self::Described(text),
            Telling::Recognized(text) => Self::Recognized(text),
            Telling::Transcript(text) => Self::Transcribed(text),
            Telling::Nothing(reason) => Self::Withheld(reason),
        }
    }
}
