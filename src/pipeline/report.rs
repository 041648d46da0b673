//! Builds the [`Report`] of a rewrite, which the log, the metrics and the inspector all print.

use super::{
    ScannedRequest,
    item::{Extent, Item, Outcome, Section},
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64Image, Format},
        note::file_reason,
        provider::ModelFamily,
        report::{FileReport, ImageFacts, ImageReport, PageReport, Report, Verdict, text_tokens},
        warning::Warning,
    },
    media,
};

const MAX_NAME_CHARS: usize = 200;

pub(super) fn report(request: &ScannedRequest<'_>, items: &[Item<'_>], bytes_out: usize) -> Report {
    let family = ModelFamily::of(&request.model);
    let (images, files): (Vec<_>, Vec<_>) =
        items.iter().enumerate().partition(|(_, item)| item.kind == AttachmentKind::Image);
    Report {
        dialect: request.context.endpoint.dialect,
        upstream: request.context.credentials.upstream.name.clone(),
        model: request.model.clone(),
        bytes_in: request.json.text().len(),
        bytes_out,
        images: images.into_iter().map(|(position, item)| image_report(position, item, family)).collect(),
        files: files.into_iter().map(|(position, item)| file_report(position, item)).collect(),
        recovered: Vec::new(),
    }
}

fn image_report(position: usize, item: &Item<'_>, family: &ModelFamily) -> ImageReport {
    let text = item.edit.text.as_deref().or(item.drawn_note.as_deref());
    let image_tokens: u64 = item.outcome.images().iter().map(|image| family.image_tokens(image.size)).sum();
    let mut report = ImageReport {
        handle: item.handle(),
        position,
        page: item.original.as_ref().and_then(|original| original.payload.page()).map(PageReport::from),
        frame: item.frame,
        verdict: item.verdict,
        reason: None,
        moved: item.edit.moved,
        text_too_small: false,
        warnings: warnings(item),
        original: as_declared(item),
        sent: item.outcome.images().iter().map(facts).collect(),
        places: Vec::new(),
        text: text.map(Into::into),
        tokens_before: 0,
        tokens_after: image_tokens + text.map_or(0, text_tokens),
        rendition: None,
    };
    match &item.outcome {
        Outcome::Rendered(source, rendered) => {
            report.original.format = Some(source.format);
            report.original.size = Some(source.size);
            // The client sent no image of a page, so there is no cost to compare with.
            report.tokens_before = if item.is_page() { 0 } else { family.image_tokens(source.size) };
            report.text_too_small = source.text_too_small;
            let places = rendered.rendition.images().iter().map(|image| image.place);
            report.places = places.collect::<Option<_>>().unwrap_or_default();
            report.rendition = Some(rendered.digest);
        }
        Outcome::Omitted(reason) => report.reason = Some(reason.clone()),
        _ => {}
    }
    if matches!(item.verdict, Verdict::Dropped | Verdict::Repeated) && !item.is_page() {
        report.original.size = item.original.as_ref().and_then(|original| media::size_in_header(&original.payload));
        report.tokens_before = report.original.size.map_or(0, |size| family.image_tokens(size));
    }
    report
}

fn file_report(position: usize, item: &Item<'_>) -> FileReport {
    let declared_type = item.original.as_ref().and_then(|original| original.payload.label());
    let found_type = match (item.inspection, &item.original) {
        (Some(inspection), _) => Some(inspection.document_type.mime()),
        (None, Some(original)) if !item.kind.is_document() => {
            media::file_kind(&original.payload, item.name().as_deref()).recording_mime()
        }
        (None, _) => None,
    };
    let mut report = FileReport {
        handle: item.handle(),
        position,
        name: item.name().map(|name| name.chars().take(MAX_NAME_CHARS).collect()),
        kind: item.kind,
        verdict: item.verdict,
        reason: None,
        is_lost: false,
        warnings: warnings(item),
        moved: item.edit.moved,
        media_type: found_type.or(declared_type).map(str::to_owned),
        bytes: item.base64_len(),
        pages: item.inspection.and_then(|inspection| inspection.pages),
        pages_sent: None,
        recording: None,
        text: item.edit.text.as_deref().map(Into::into),
        tokens_after: item.edit.text.as_deref().map_or(0, text_tokens),
    };
    match &item.outcome {
        Outcome::Converted(text) => {
            match &text.extent {
                &Extent::Document { media_type, pages, pages_sent } => {
                    report.media_type = Some(media_type.to_owned());
                    (report.pages, report.pages_sent) = (Some(pages), Some(pages_sent));
                }
                Extent::Recording(recording) => report.recording = Some(recording.clone()),
            }
            let lines = text.sections.iter().map(|(Section::Text(line) | Section::Image { caption: line })| &**line);
            report.text = Some(lines.collect::<Vec<_>>().join("\n").into());
            report.tokens_after = text.texts().map(text_tokens).sum();
        }
        Outcome::Omitted(reason) => {
            report.reason = Some(file_reason(reason));
            report.is_lost = item.verdict != Verdict::Untouched && reason.is_loss();
        }
        _ => {}
    }
    report
}

/// The warnings about a rendition no longer hold once a limit has removed it.
fn warnings(item: &Item<'_>) -> Vec<Warning> {
    if matches!(item.verdict, Verdict::Dropped | Verdict::Repeated) { Vec::new() } else { item.warnings.clone() }
}

/// What is known of the original without decoding it.
fn as_declared(item: &Item<'_>) -> ImageFacts {
    match &item.original {
        Some(original) if original.payload.page().is_none() => {
            let format = original.payload.label().and_then(Format::from_mime);
            ImageFacts { format, size: None, bytes: item.base64_len() }
        }
        _ => ImageFacts::default(),
    }
}

fn facts(image: &Base64Image) -> ImageFacts {
    ImageFacts { format: Some(image.format), size: Some(image.size), bytes: image.base64.len() }
}
