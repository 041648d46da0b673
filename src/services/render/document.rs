//! Inspects and converts a document once, and keeps the results in the store.

use std::{collections::BTreeSet, ops::RangeInclusive, sync::Arc};

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::Renderer;
use crate::{
    domain::{
        attachment::{Base64Style, Original, encode},
        digest::Digest,
        document::{Conversion, DocumentProblem, DocumentType, Extraction, Inspection, LeftOut, Overview, Unit},
    },
    media::document::PdfPage,
    services::{
        store::{Key, Namespace},
        worker::{DocumentTask, JobError, Pool, frame},
    },
};

/// This is part of the key of every inspection and conversion. Changing it changes the past of every conversation
/// under way, so better extraction is no reason to do it. Stored results that are wrong are one.
const EPOCH: &[u8] = b"2";

/// Each page that hits a cap costs a worker and seconds. After this many, a worker's other pages stay unread.
const MAX_COSTLY_PAGES: usize = 3;

/// Two workers read half of a PDF's pages each, unless it is too short to gain from that, or too large to hold twice.
const MIN_SPLIT_PAGES: u32 = 12;
const MAX_SPLIT_BYTES: usize = 8 << 20;

/// An inspection, with what it takes to pass the document on as it is.
#[derive(Clone, Debug)]
pub struct Inspected {
    pub inspection: Result<Inspection, DocumentProblem>,
    /// How the original's base64 was written.
    pub base64_style: Base64Style,
    /// The file in standard base64, without a prefix.
    pub base64: Bytes,
}

impl Renderer {
    /// Finds out whether a provider would take the document. `None` means that pixgate itself failed, for now.
    pub async fn inspect(&self, original: &Original) -> Option<Inspected> {
        let compute = || inspect_anew(self.pool.clone(), original.clone());
        let (_, stored) = self.get_or_compute(key(b"inspection", original), is_final_inspection, compute).await?;
        let ((inspection, base64_style), mut rewritten) = frame::unpack(stored)?;
        let base64 = rewritten.pop().unwrap_or_else(|| original.payload.text());
        Some(Inspected { inspection, base64_style, base64 })
    }

    /// Gives the whole text of the document. `None` means that pixgate itself failed, for now.
    pub async fn convert(&self, original: &Original) -> Option<Result<Conversion, DocumentProblem>> {
        let compute = || self.clone().convert_anew(original.clone());
        let (_, stored) = self.get_or_compute(key(b"conversion", original), is_final_conversion, compute).await?;
        unpack_conversion(stored)
    }

    async fn convert_anew(self, original: Original) -> Option<Bytes> {
        let extraction = match self.inspect(&original).await?.inspection {
            Ok(inspection) => extract(&self.pool, &original, inspection).await?,
            Err(problem) => Err(problem),
        };
        let pack = || match extraction.map(Conversion::new) {
            Ok(conversion) => frame::pack(&Ok::<_, DocumentProblem>(&conversion.overview), &conversion.buffers()),
            Err(problem) => frame::pack(&Err::<Overview, _>(problem), &[]),
        };
        spawn_blocking(pack).await.ok()
    }
}

fn unpack_conversion(stored: Bytes) -> Option<Result<Conversion, DocumentProblem>> {
    let (overview, buffers): (Result<Overview, DocumentProblem>, _) = frame::unpack(stored)?;
    Some(match overview {
        Ok(overview) => Ok(Conversion::from_buffers(overview, buffers.try_into().ok()?)),
        Err(problem) => Err(problem),
    })
}

fn is_final_inspection(stored: &Bytes) -> bool {
    let header = frame::unpack::<(Result<Inspection, DocumentProblem>, Base64Style)>(stored.clone());
    header.is_some_and(|((inspection, _), _)| !matches!(inspection, Err(DocumentProblem::TooCostly)))
}

fn is_final_conversion(stored: &Bytes) -> bool {
    match unpack_conversion(stored.clone()) {
        Some(Ok(conversion)) => !conversion.has_unread_pages(),
        Some(Err(DocumentProblem::TooCostly)) | None => false,
        Some(Err(_)) => true,
    }
}

/// The label is no part of the key, because the bytes alone decide a document's type.
fn key(step: &[u8], original: &Original) -> Key {
    let is_percent_encoded = [u8::from(original.payload.is_percent_encoded())];
    // A build without a parser must not leave its failures to a build that has it, since they may share a store.
    let parsers = [u8::from(cfg!(feature = "pdf")), u8::from(cfg!(feature = "office"))];
    let parts = [EPOCH, step, original.digest.as_bytes(), &is_percent_encoded, &parsers];
    Namespace::Renditions.key(Digest::of_parts(&parts))
}

async fn inspect_anew(pool: Arc<Pool>, original: Original) -> Option<Bytes> {
    let permit = pool.permit().await?;
    let (inspection, base64_style): (Result<Inspection, DocumentProblem>, Base64Style) =
        match permit.run_on_document(DocumentTask::Inspect, &original.payload, original.digest).await {
            Ok((answer, _)) => answer,
            // The file may still be passed on, for which its base64 may have to be written anew.
            Err(JobError::TooCostly) => {
                let payload = original.payload.clone();
                match spawn_blocking(move || payload.decode().map(|(_, style)| style)).await.ok()? {
                    Ok(style) => (Err(DocumentProblem::TooCostly), style),
                    Err(_) => (Err(DocumentProblem::BadEncoding), Base64Style::Sloppy),
                }
            }
            Err(JobError::Transient) => return None,
        };
    // The file itself is stored only if its base64 has to be written anew.
    let mut rewritten = None;
    if base64_style != Base64Style::Standard {
        rewritten = spawn_blocking(move || original.payload.decode().ok().map(|(file, _)| encode(&file))).await.ok()?;
    }
    Some(frame::pack(&(inspection, base64_style), rewritten.as_slice()))
}

async fn extract(
    pool: &Pool,
    original: &Original,
    inspection: Inspection,
) -> Option<Result<Extraction, DocumentProblem>> {
    if let Some(page_count) = inspection.pages {
        return extract_pdf(pool, original, page_count, inspection).await;
    }
    match pool.permit().await?.run_on_document(DocumentTask::Extract, &original.payload, original.digest).await {
        Ok((extraction, _)) => Some(extraction),
        Err(JobError::TooCostly) => Some(Err(DocumentProblem::TooCostly)),
        Err(JobError::Transient) => None,
    }
}

async fn extract_pdf(
    pool: &Pool,
    original: &Original,
    page_count: u32,
    inspection: Inspection,
) -> Option<Result<Extraction, DocumentProblem>> {
    let is_split = page_count >= MIN_SPLIT_PAGES && inspection.bytes <= MAX_SPLIT_BYTES;
    let middle = if is_split { page_count / 2 } else { page_count };
    let (first, second) =
        tokio::join!(read_pages(pool, original, 1..=middle), read_pages(pool, original, middle + 1..=page_count));

    let answers = first?.into_iter().chain(second?).collect::<Vec<_>>();
    if answers.iter().all(Option::is_none) {
        return Some(Err(DocumentProblem::TooCostly));
    }

    let mut pages = Vec::new();
    let mut left_out = BTreeSet::new();
    for answer in answers {
        let mut read = answer.unwrap_or_else(PdfPage::unread);
        left_out.append(&mut read.left_out);
        pages.push(read.page);
    }
    if inspection.is_cut_short {
        if pages.iter().all(|page| page.text.is_empty() && page.image.is_none()) {
            return Some(Err(DocumentProblem::Damaged));
        }
        left_out.insert(LeftOut::MissingEnd);
    }
    Some(Ok(Extraction { overview: Overview { document_type: DocumentType::Pdf, unit: Unit::Page, left_out }, pages }))
}

/// Returns an entry for each of `numbers`. If a page ends its worker, its entry is `None`, and another worker goes on
/// with the next page.
async fn read_pages(pool: &Pool, original: &Original, numbers: RangeInclusive<u32>) -> Option<Vec<Option<PdfPage>>> {
    let count = numbers.clone().count();
    let mut pages = Vec::new();
    let mut costly_pages = 0;
    while pages.len() < count && costly_pages < MAX_COSTLY_PAGES {
        let task = DocumentTask::ReadPages(numbers.start() + pages.len() as u32..=*numbers.end());
        let (answers, result) = pool.permit().await?.collect_answers(task, &original.payload, original.digest).await;
        for answer in answers {
            pages.push(Some(frame::unpack(answer)?.0));
        }
        match result {
            Ok(()) => {}
            Err(JobError::TooCostly) => {
                pages.push(None);
                costly_pages += 1;
            }
            Err(JobError::Transient) => return None,
        }
    }
    pages.resize_with(count, || None);
    Some(pages)
}
