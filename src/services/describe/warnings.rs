//! Remembers why an image got no description or no OCR text, so that the report can tell the user.

use super::{DescribeJob, Describer, ImageText};
use crate::{
    domain::{note::OmitReason, warning::Warning},
    util::sync::lock,
};

/// The last failure of each kind for one image.
#[derive(Clone, Default)]
pub(super) struct Failures {
    pub describer: Option<Warning>,
    pub ocr: Option<Warning>,
}

impl Describer {
    /// Explains why `text` is not a description of the whole image, as far as this process knows.
    pub fn warnings(&self, job: &DescribeJob, text: &ImageText) -> Vec<Warning> {
        let failures = || lock(&self.0.failures).get(&job.subject.digest()).cloned().unwrap_or_default();
        match text {
            ImageText::Ocr(text) => {
                let result = if text.trim().is_empty() { Warning::OcrFoundNothing } else { Warning::OnlyOcrText };
                failures().describer.into_iter().chain([result]).collect()
            }
            ImageText::Description(description) => description.gaps.clone().map(Warning::Gaps).into_iter().collect(),
            ImageText::SvgText(_) => vec![Warning::SvgNotDrawn],
            ImageText::None(OmitReason::DescriberFailed | OmitReason::NoDescriber) => {
                let Failures { describer, ocr } = failures();
                describer.into_iter().chain(ocr).collect()
            }
            ImageText::None(OmitReason::TooManyToDescribe) => vec![Warning::TooManyToDescribe],
            ImageText::None(_) => Vec::new(),
        }
    }

    pub(super) fn record_failure(&self, job: &DescribeJob, change: impl FnOnce(&mut Failures)) {
        change(lock(&self.0.failures).get_or_insert_mut(job.subject.digest(), Failures::default));
    }
}
