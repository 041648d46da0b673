//! Decides whether a document, sound or video goes to the target as a file, and in which part.

use super::{FileOverrides, Mode, ModelSettings};
use crate::domain::{
    attachment::{AttachmentKind, Base64File},
    dialect::{Dialect, OtherFiles, PartType},
    document::{DocumentProblem, DocumentType, Inspection},
    provider::FileRules,
};

/// What the sources other than the config and the provider's row say about a model.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelFacts {
    pub sees: bool,
    pub lesson_takes_pdf: Option<bool>,
    pub lesson_takes_audio: Option<bool>,
    pub lesson_takes_video: Option<bool>,
    pub upstream_takes_pdf: Option<bool>,
    pub catalogue_lists_pdf: bool,
}

/// Which files one model takes in one dialect. Wherever an answer is `None`, it is unknown, and the file is left alone.
#[derive(Clone, Debug)]
pub struct FileSupport<'a> {
    pub rules: &'a FileRules,
    dialect: Dialect,
    config: FileOverrides,
    pdf: Option<bool>,
    audio: Option<bool>,
    video: Option<bool>,
    sees: bool,
    /// Whether the model could get no more than text out of a document, so that converting one loses nothing.
    prefers_text: bool,
}

/// A document, and how the client sent it.
#[derive(Clone, Copy)]
pub struct SentDocument<'a> {
    pub inspection: Result<Inspection, DocumentProblem>,
    pub kind: AttachmentKind,
    pub label: Option<&'a str>,
    /// The part is `None` for a paste token.
    pub part: Option<PartType>,
    /// Whether its base64 and its prefix are as the dialect defines them.
    pub is_well_encoded: bool,
}

/// What to do with a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilePlan<'a> {
    Keep,
    /// It stays in its part, with standard base64 and this media type.
    Mend(&'a str),
    /// It goes into the dialect's own part for it, with this media type.
    NewPart(&'a str),
    /// It becomes text or, if that fails, a note with the reason.
    Convert,
}

/// A sound or video, and how the client sent it.
#[derive(Clone, Copy)]
pub struct SentRecording<'a> {
    pub kind: AttachmentKind,
    /// The media type that its bytes show.
    pub found: Option<&'static str>,
    pub label: Option<&'a str>,
    /// The part is `None` for a paste token.
    pub part: Option<PartType>,
    pub base64_len: usize,
    /// The target refused it as it is, and takes others of its kind.
    pub was_refused: bool,
}

/// What to do with a sound or video. [`FilePlan`] explains the variants that it has too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordingPlan<'a> {
    Keep,
    Mend(&'a str),
    NewPart(&'a str),
    /// It goes into the dialect's own part for sound, as MP3.
    Transcode,
    /// It becomes frames and a transcript.
    Convert,
}

impl<'a> FileSupport<'a> {
    pub fn new(dialect: Dialect, rules: &'a FileRules, settings: &ModelSettings, facts: ModelFacts) -> Self {
        let row = if rules.converts_pdf { Some(true) } else { rules.takes(DocumentType::Pdf) };
        // The upstream speaks of the model, so its yes does not hold on a route that the row says takes no PDF.
        let upstream = if row == Some(false) { None } else { facts.upstream_takes_pdf };
        let catalogue = facts.catalogue_lists_pdf.then_some(true);
        let pdf = settings.files.pdf.or(facts.lesson_takes_pdf).or(upstream).or(row).or(catalogue);
        let prefers_text =
            settings.files.pdf.is_none() && (settings.mode == Mode::Text || (!facts.sees && pdf.is_none()));
        let audio = settings.files.audio.or(facts.lesson_takes_audio).or(rules.audio);
        let video = settings.files.video.or(facts.lesson_takes_video).or(rules.video);
        Self { rules, dialect, config: settings.files, pdf, audio, video, sees: facts.sees, prefers_text }
    }

    pub fn takes_document(&self, document_type: DocumentType) -> Option<bool> {
        if document_type == DocumentType::Pdf {
            return self.pdf;
        }
        // No server is known that refuses PDFs and takes other documents.
        let like_pdf = (self.pdf == Some(false)).then_some(false);
        self.config.office.or(self.rules.takes(document_type)).or(like_pdf)
    }

    /// Whether the target is known not to take a file of this kind. Word stands for all documents but PDF.
    pub fn refuses(&self, kind: AttachmentKind) -> bool {
        self.takes(kind) == Some(false)
    }

    fn takes(&self, kind: AttachmentKind) -> Option<bool> {
        match kind {
            AttachmentKind::Image => None,
            AttachmentKind::Pdf => self.pdf,
            AttachmentKind::OtherDocument => self.takes_document(DocumentType::Docx),
            AttachmentKind::Audio => self.audio,
            AttachmentKind::Video => self.video,
        }
    }

    /// Whether a file of `kind` can work in a part of this type.
    pub fn can_stay_in(&self, part: PartType, kind: AttachmentKind) -> bool {
        // Gateways such as LiteLLM pass on whatever a Chat part holds, so an unknown server is given the chance.
        let passes_anything_on = self.rules.in_image_parts.unwrap_or(self.rules.documents.is_none());
        match part {
            PartType::Any | PartType::Audio | PartType::Video => true,
            PartType::Document => kind.is_document() || passes_anything_on,
            PartType::Image => match self.dialect.quirks().image_part_carries {
                OtherFiles::UpToServer => passes_anything_on,
                OtherFiles::Sound => kind == AttachmentKind::Audio,
                OtherFiles::None => false,
            },
        }
    }

    pub fn plan<'d>(&self, document: SentDocument<'d>) -> FilePlan<'d> {
        match document.inspection {
            Ok(inspection) if self.prefers_text || self.would_refuse(inspection) => FilePlan::Convert,
            Ok(inspection) => self.plan_for_type(inspection.document_type, document),
            // That pixgate cannot read a file proves nothing against it.
            Err(DocumentProblem::Unreadable(document_type)) => self.plan_for_type(document_type, document),
            Err(DocumentProblem::TooCostly) if document.kind == AttachmentKind::Pdf => {
                self.plan_for_type(DocumentType::Pdf, document)
            }
            Err(DocumentProblem::TooCostly | DocumentProblem::UnknownType) => self.plan_for_unknown_type(document),
            Err(_) => FilePlan::Convert,
        }
    }

    pub fn plan_recording<'r>(&self, recording: SentRecording<'r>) -> RecordingPlan<'r> {
        let SentRecording { kind, found, label, part, base64_len, was_refused } = recording;
        let can_carry =
            |mime: &str| self.dialect.can_carry(&Base64File { kind, mime: mime.to_owned(), base64: "".into() });
        // The client sent no file for a token, so nothing is lost by the form that is sure to reach the model.
        let is_unsure_token = part.is_none() && (self.takes(kind) != Some(true) || base64_len > MAX_TOKEN_BASE64);
        let is_unseen = kind == AttachmentKind::Video && !self.sees && self.config.video.is_none();
        if self.refuses(kind) || is_unsure_token || is_unseen {
            return RecordingPlan::Convert;
        }
        let is_sound = kind == AttachmentKind::Audio;
        let in_another_format =
            if is_sound && can_carry(MP3) { RecordingPlan::Transcode } else { RecordingPlan::Convert };
        let has_refused_format =
            is_sound && self.rules.only_wav_and_mp3 && found.is_some_and(|mime| ![WAV, MP3].contains(&mime));
        if was_refused || has_refused_format {
            return in_another_format;
        }
        let mime = found.or(label);
        match part.filter(|&part| self.can_stay_in(part, kind)) {
            Some(PartType::Image | PartType::Any) if is_labelled_image(label) => {
                mime.map_or(RecordingPlan::Keep, RecordingPlan::Mend)
            }
            Some(_) => RecordingPlan::Keep,
            None => mime.filter(|mime| can_carry(mime)).map_or(in_another_format, RecordingPlan::NewPart),
        }
    }

    fn would_refuse(&self, inspection: Inspection) -> bool {
        let exceeds =
            |amount: usize, limits: [Option<usize>; 2]| limits.into_iter().flatten().any(|limit| amount > limit);
        let rules = self.rules;
        let max_file_bytes = rules.max_file_bytes.filter(|_| !rules.of_any_size.contains(&inspection.document_type));
        inspection.is_cut_short
            || (inspection.is_locked && rules.refuses_locked)
            || exceeds(inspection.bytes, [max_file_bytes, rules.max_total_bytes])
            || exceeds(inspection.pages.unwrap_or(0) as usize, [rules.max_file_pages, rules.max_total_pages])
    }

    fn plan_for_type<'d>(&self, document_type: DocumentType, document: SentDocument<'d>) -> FilePlan<'d> {
        let takes = self.takes_document(document_type);
        let is_known_to_take = takes == Some(true);
        let correct_label = document.label.filter(|label| label_fits(label, document_type));
        let mime = correct_label.unwrap_or(document_type.mime());
        if takes == Some(false) {
            return FilePlan::Convert;
        }
        let Some(part) = document.part else {
            // The client sent no file, so nothing is lost by the form that is sure to reach the model.
            return if is_known_to_take && !document_type.is_text() {
                FilePlan::NewPart(mime)
            } else {
                FilePlan::Convert
            };
        };
        // Text under another type's label is mostly an error page that was saved in place of the real file.
        let fits_any_text =
            |label| label == UNSPECIFIC_TYPE || (label == CSV_ON_WINDOWS && document_type == DocumentType::Text);
        let is_mislabelled = correct_label.is_none() && document.label.is_some_and(|label| !fits_any_text(label));
        if document_type.is_text() && (is_mislabelled || part == PartType::Image) {
            return FilePlan::Convert;
        }
        if !self.can_stay_in(part, document.kind) {
            return FilePlan::NewPart(mime);
        }
        let needs_mending = correct_label.is_none() || !document.is_well_encoded;
        if needs_mending && (is_known_to_take || is_labelled_image(document.label)) {
            FilePlan::Mend(mime)
        } else {
            FilePlan::Keep
        }
    }

    fn plan_for_unknown_type(&self, document: SentDocument<'_>) -> FilePlan<'static> {
        let is_in_file_part = document.part.is_some_and(|part| part != PartType::Image);
        // Every PDF has a header, so a file without one is no PDF for the provider either.
        let is_false_pdf = document.label == Some(DocumentType::Pdf.mime()) && self.pdf.is_some();
        if is_in_file_part && !is_false_pdf && !is_labelled_image(document.label) && !self.refuses(document.kind) {
            FilePlan::Keep
        } else {
            FilePlan::Convert
        }
    }
}

/// A larger recording is converted rather than put in for a token, since it would be uploaded again on every turn.
const MAX_TOKEN_BASE64: usize = 20_000_000;

const WAV: &str = "audio/wav";
const MP3: &str = "audio/mpeg";

const UNSPECIFIC_TYPE: &str = "application/octet-stream";

/// Windows gives a CSV file this type where Excel is installed.
const CSV_ON_WINDOWS: &str = "application/vnd.ms-excel";

pub fn is_labelled_image(label: Option<&str>) -> bool {
    label.is_some_and(|label| label.starts_with("image/"))
}

/// A label that pixgate does not know may be more exact than the type, as `text/csv` is.
fn label_fits(label: &str, document_type: DocumentType) -> bool {
    match DocumentType::from_mime(label) {
        Some(declared) => declared == document_type || (declared.is_text() && document_type.is_text()),
        None => {
            let is_media = ["image/", "audio/", "video/"].iter().any(|kind| label.starts_with(kind));
            document_type != DocumentType::Pdf && label != UNSPECIFIC_TYPE && !is_media
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{FilePlan::*, *};
    use crate::domain::{
        policy::{DocumentSettings, ImageSettings, Policy},
        provider::Provider,
    };

    const PDF: &str = "application/pdf";
    const SEES: ModelFacts = ModelFacts {
        sees: true,
        lesson_takes_pdf: None,
        lesson_takes_audio: None,
        lesson_takes_video: None,
        upstream_takes_pdf: None,
        catalogue_lists_pdf: false,
    };

    fn support(provider: &str, dialect: Dialect, config: Option<bool>, facts: ModelFacts) -> FileSupport<'static> {
        let policy = Policy::new(Mode::Auto, ImageSettings::default(), DocumentSettings::default(), &BTreeMap::new());
        let mut settings = policy.for_model("m");
        settings.files.pdf = config;
        FileSupport::new(dialect, Provider::named(provider).unwrap().file_rules(dialect, "m"), &settings, facts)
    }

    fn document(document_type: DocumentType, label: &str) -> SentDocument<'_> {
        let inspection = Inspection { document_type, bytes: 9, pages: None, is_locked: false, is_cut_short: false };
        let kind = if document_type == DocumentType::Pdf { AttachmentKind::Pdf } else { AttachmentKind::OtherDocument };
        let part = Some(PartType::Document);
        SentDocument { inspection: Ok(inspection), kind, label: Some(label), part, is_well_encoded: true }
    }

    #[test]
    fn the_config_beats_a_lesson_then_the_upstream_the_row_and_the_catalogue() {
        let pdf = |provider, config, facts| support(provider, Dialect::Chat, config, facts).pdf;
        let refused = ModelFacts { lesson_takes_pdf: Some(false), upstream_takes_pdf: Some(true), ..SEES };
        assert_eq!(pdf("openai", Some(true), refused), Some(true));
        assert_eq!(pdf("openai", None, refused), Some(false));
        assert_eq!(pdf("openai", None, ModelFacts { upstream_takes_pdf: Some(false), ..SEES }), Some(false));
        let listed = ModelFacts { catalogue_lists_pdf: true, ..SEES };
        assert_eq!([pdf("groq", None, listed), pdf("zai", None, listed)], [Some(false), Some(true)]);
        assert_eq!([pdf("openai", None, SEES), pdf("zai", None, SEES)], [Some(true), None]);
    }

    #[test]
    fn only_a_known_target_gets_a_label_mended_and_a_token_as_a_file() {
        let [known, unknown] = ["openai", "generic"].map(|provider| support(provider, Dialect::Chat, None, SEES));
        let plans = |document| [known.plan(document), unknown.plan(document)];
        let pdf = document(DocumentType::Pdf, PDF);
        assert_eq!(plans(pdf), [Keep, Keep]);
        assert_eq!(plans(document(DocumentType::Pdf, UNSPECIFIC_TYPE)), [Mend(PDF), Keep]);
        assert_eq!(plans(SentDocument { part: None, ..pdf }), [NewPart(PDF), Convert]);
        assert_eq!(plans(SentDocument { part: Some(PartType::Image), ..pdf }), [NewPart(PDF), Keep]);
        assert_eq!(plans(document(DocumentType::Text, "text/csv")), [Convert, Keep]);
        assert_eq!(plans(document(DocumentType::Html, PDF)), [Convert, Convert]);
    }

    #[test]
    fn a_file_that_only_pixgate_cannot_read_goes_to_a_target_that_takes_its_type() {
        let unreadable = |problem| SentDocument { inspection: Err(problem), ..document(DocumentType::Pdf, PDF) };
        let plan = |provider, problem| support(provider, Dialect::Anthropic, None, SEES).plan(unreadable(problem));
        assert_eq!(plan("anthropic", DocumentProblem::Unreadable(DocumentType::Pdf)), Keep);
        assert_eq!(plan("ollama", DocumentProblem::Unreadable(DocumentType::Pdf)), Convert);
        assert_eq!(plan("anthropic", DocumentProblem::Damaged), Convert);
    }

    #[test]
    fn a_locked_long_or_large_pdf_is_converted_only_where_it_would_be_refused() {
        let pdf = document(DocumentType::Pdf, PDF);
        let good = pdf.inspection.unwrap();
        let plans = |inspection| {
            let targets = [("anthropic", Dialect::Anthropic), ("bedrock", Dialect::Converse)];
            let sent = SentDocument { inspection: Ok(inspection), ..pdf };
            targets.map(|(provider, dialect)| support(provider, dialect, None, SEES).plan(sent))
        };
        assert_eq!(plans(Inspection { is_locked: true, ..good }), [Convert, Keep]);
        assert_eq!(plans(Inspection { pages: Some(601), ..good }), [Convert, Keep]);
        assert_eq!(plans(Inspection { bytes: 5 << 20, ..good }), [Keep, Convert]);
    }

    #[test]
    fn bedrock_limits_the_size_of_a_pdf_only_for_older_models() {
        let takes_any_pdf = |model| {
            let rules = Provider::named("bedrock").unwrap().file_rules(Dialect::Converse, model);
            rules.of_any_size.contains(&DocumentType::Pdf)
        };
        let models =
            ["us.anthropic.claude-sonnet-4-6", "amazon.nova-pro-v1:0", "anthropic.claude-3-5-sonnet-20241022-v2:0"];
        assert_eq!(models.map(takes_any_pdf), [true, true, false]);
    }

    #[test]
    fn a_text_only_model_gets_text_unless_its_provider_is_known_to_read_pdfs_for_it() {
        let blind = ModelFacts::default();
        let plan = |provider| support(provider, Dialect::Chat, None, blind).plan(document(DocumentType::Pdf, PDF));
        assert_eq!([plan("generic"), plan("openrouter")], [Convert, Keep]);
    }
}
