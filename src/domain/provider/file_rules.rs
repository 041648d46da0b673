//! What a provider does with documents, sound and video.

use serde::Deserialize;

use crate::domain::{dialect::Dialect, document::DocumentType};

/// One entry of a provider's `files` in `providers.yaml`. What it leaves unset is unknown, or has no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileRules {
    /// The entry applies to these dialects, or to all if the list is empty.
    pub(super) dialects: Vec<Dialect>,
    /// The entry applies to the models that match one of these globs, or to all if the list is empty.
    pub(super) models: Vec<String>,
    /// The types of document that reach the model. A type that is dropped without an error does not count.
    pub documents: Option<Vec<DocumentType>>,
    /// Whether the provider reads a PDF for any model, even one that cannot see.
    pub converts_pdf: bool,
    pub audio: Option<bool>,
    pub video: Option<bool>,
    /// Whether a model that hears takes sound in no other format.
    pub only_wav_and_mp3: bool,
    /// Whether Chat's `image_url` part can carry other files.
    pub in_image_parts: Option<bool>,
    /// Whether it refuses every encrypted PDF, even one that opens without a password.
    pub refuses_locked: bool,
    /// The size of one document, before base64.
    pub max_file_bytes: Option<usize>,
    /// The types to which `max_file_bytes` does not apply.
    pub of_any_size: Vec<DocumentType>,
    /// The size of all documents of a request, before base64.
    pub max_total_bytes: Option<usize>,
    /// The pages of one PDF.
    pub max_file_pages: Option<usize>,
    /// The pages of all PDFs of a request.
    pub max_total_pages: Option<usize>,
    /// The documents of a request.
    pub max_documents: Option<usize>,
    /// Whether each page of a PDF counts towards `max_images`. Otherwise a file counts as one image.
    pub pages_count_as_images: bool,
}

impl FileRules {
    /// Whether a document of this type reaches the model. `None` means that it is unknown.
    pub fn takes(&self, document_type: DocumentType) -> Option<bool> {
        Some(self.documents.as_ref()?.contains(&document_type))
    }
}
