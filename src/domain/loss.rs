//! What a model did not get of a request's attachments.

use std::collections::HashMap;

use super::{
    digest::Handle,
    note::OmitReason,
    report::{ImageReport, Report, Verdict},
    warning::Warning,
};

/// What is amiss with one of the client's attachments. The pages and frames of a file count as part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub handle: Handle,
    pub name: Option<String>,
    /// The model lacks all or a part of it. Otherwise it has only got it in a poorer form.
    pub is_missing: bool,
    /// Whole sentences, each of them once.
    pub causes: Vec<String>,
}

impl Report {
    /// An attachment that repeats another, or that the model had in an earlier turn, is no loss.
    pub fn losses(&self) -> Vec<Loss> {
        let mut losses = Losses::default();
        for file in &self.files {
            let omission = file.reason.as_ref().filter(|_| file.is_lost);
            losses.add(file.handle, omission.map(|reason| format!("It was left out: {reason}.")), &file.warnings);
        }
        for image in &self.images {
            let subject = if image.file().is_some() { "An image in it" } else { "It" };
            let omission = image.omission().map(|reason| format!("{subject} was left out: {reason}."));
            losses.add(image.file().unwrap_or(image.handle), omission, &image.warnings);
        }
        for file in &self.files {
            if let Some(&index) = losses.indices.get(&file.handle) {
                losses.list[index].name.clone_from(&file.name);
            }
        }
        losses.list
    }

    /// Whether the attachment went out in some form, with all its pages and frames.
    pub fn has_sent(&self, handle: Handle) -> bool {
        let images = self.images.iter().filter(|image| image.file().unwrap_or(image.handle) == handle);
        let files = self.files.iter().filter(|file| file.handle == handle).map(|file| file.verdict);
        let mut verdicts = images.map(|image| image.verdict).chain(files).peekable();
        verdicts.peek().is_some() && verdicts.all(|verdict| !matches!(verdict, Verdict::Omitted | Verdict::Dropped))
    }
}

impl ImageReport {
    /// The document or recording that the image was taken from.
    fn file(&self) -> Option<Handle> {
        self.page.map(|page| page.document).or(self.frame.map(|frame| frame.recording))
    }

    fn omission(&self) -> Option<&OmitReason> {
        self.reason.as_ref().filter(|reason| self.verdict != Verdict::Untouched && reason.is_loss())
    }
}

#[derive(Default)]
struct Losses {
    list: Vec<Loss>,
    indices: HashMap<Handle, usize>,
}

impl Losses {
    fn add(&mut self, handle: Handle, omission: Option<String>, warnings: &[Warning]) {
        if omission.is_none() && warnings.is_empty() {
            return;
        }
        let index = *self.indices.entry(handle).or_insert_with(|| {
            self.list.push(Loss { handle, name: None, is_missing: false, causes: Vec::new() });
            self.list.len() - 1
        });
        let loss = &mut self.list[index];
        loss.is_missing |= omission.is_some() || warnings.iter().any(Warning::is_loss);
        for cause in omission.into_iter().chain(warnings.iter().map(ToString::to_string)) {
            if !loss.causes.contains(&cause) {
                loss.causes.push(cause);
            }
        }
    }
}
