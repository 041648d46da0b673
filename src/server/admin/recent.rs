//! The open and recent requests that the inspector lists. They are kept only in memory, within limits on number and size.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
};

use serde::Serialize;

use super::{RequestOutcome, RequestRecord, milliseconds, record::Content};
use crate::{
    domain::report::{FileReport, ImageReport, Report, Verdict},
    util::sync::lock,
};

const MAX_REPORTS: usize = 200;
const MAX_BYTES: usize = 16 << 20;

/// Beyond this size a report keeps only its newest images, and likewise its newest files.
const MAX_REPORT_BYTES: usize = MAX_BYTES / 4;

/// Requests without attachments are kept in a list of their own, so that they never evict those with attachments.
const MAX_TEXT_GROUPS: usize = 50;

/// The inspector lists only the newest open requests.
const MAX_OPEN_LINES: usize = 50;

#[derive(Default)]
pub struct RecentRequests {
    last_id: u64,
    /// A client's connection has one open request at a time, so the limit on connections bounds this.
    open: BTreeMap<u64, Arc<Mutex<RequestRecord>>>,
    text_groups: VecDeque<Completed>,
    reports: VecDeque<Completed>,
    bytes: usize,
}

/// One request, or the first of a group of consecutive requests without attachments that all ended in the same way.
struct Completed {
    record: RequestRecord,
    requests: u64,
    summary: Option<Arc<Summary>>,
    bytes: usize,
}

/// One row of the inspector's list.
#[derive(Serialize)]
pub struct Line {
    id: u64,
    /// When the request started, in milliseconds since 1970.
    time: u64,
    upstream: String,
    model: Option<String>,
    calls_model: bool,
    content: Content,
    /// It is 0 while the client has no response.
    status: u16,
    outcome: RequestOutcome,
    cause: Option<String>,
    added_ms: f64,
    requests: u64,
    images: Option<Arc<Summary>>,
}

#[derive(Serialize)]
struct Summary {
    model: String,
    verdicts: BTreeMap<Verdict, usize>,
    file_verdicts: BTreeMap<Verdict, usize>,
    recovered: usize,
    /// Whether more images were dropped than in the conversation's previous request. That breaks its prompt cache once.
    cut_moved: bool,
    /// The index of the newest image that can be shown, among those that the report keeps.
    thumbnail: Option<usize>,
    #[serde(skip)]
    conversation: u64,
}

impl RecentRequests {
    /// Gives `record` its id, and lists it until it is added as completed.
    pub fn open(&mut self, record: RequestRecord) -> Arc<Mutex<RequestRecord>> {
        self.last_id += 1;
        let record = Arc::new(Mutex::new(RequestRecord { id: self.last_id, ..record }));
        self.open.insert(self.last_id, record.clone());
        record
    }

    pub fn add(&mut self, record: RequestRecord) {
        self.open.remove(&record.id);
        if record.report.is_some() { self.add_with_report(record) } else { self.add_text_request(record) }
    }

    /// Returns the rows, newest first.
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for record in self.open.values().rev().take(MAX_OPEN_LINES) {
            let record = lock(record);
            lines.push(line(&record, 1, record.report.as_ref().map(|report| self.summarize(report).into())));
        }
        for Completed { record, requests, summary, .. } in self.reports.iter().chain(&self.text_groups) {
            lines.push(line(record, *requests, summary.clone()));
        }
        lines.sort_by_key(|line| Reverse(line.id));
        lines
    }

    pub fn record(&self, id: u64) -> Option<RequestRecord> {
        let completed = || self.reports.iter().chain(&self.text_groups).find(|completed| completed.record.id == id);
        self.open.get(&id).map(|record| lock(record).clone()).or_else(|| Some(completed()?.record.clone()))
    }

    fn add_text_request(&mut self, record: RequestRecord) {
        if let Some(group) = self.text_groups.back_mut()
            && group.record.id + group.requests == record.id
            && ended_alike(&group.record, &record)
        {
            group.requests += 1;
            return;
        }
        if self.text_groups.len() == MAX_TEXT_GROUPS {
            self.text_groups.pop_front();
        }
        self.text_groups.push_back(Completed { record, requests: 1, summary: None, bytes: 0 });
    }

    fn add_with_report(&mut self, mut record: RequestRecord) {
        let Some(report) = &mut record.report else { return };
        let mut summary = self.summarize(report);
        let (kept_files, file_bytes) = newest_that_fit(&report.files, size_of_file);
        if kept_files < report.files.len() {
            let files = &mut Arc::make_mut(report).files;
            *files = files.split_off(files.len() - kept_files);
        }
        let (kept, image_bytes) = newest_that_fit(&report.images, size_of_image);
        let bytes = file_bytes + image_bytes;
        if kept < report.images.len() {
            let images = &mut Arc::make_mut(report).images;
            *images = images.split_off(images.len() - kept);
            summary.thumbnail = thumbnail(report);
        }
        self.bytes += bytes;
        self.reports.push_back(Completed { record, requests: 1, summary: Some(summary.into()), bytes });
        while (self.reports.len() > MAX_REPORTS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.reports.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }

    fn summarize(&self, report: &Report) -> Summary {
        let verdicts: BTreeMap<_, _> = report.counts().collect();
        let conversation = report.conversation();
        let mut earlier = self.reports.iter().rev().filter_map(|completed| completed.summary.as_deref());
        let previous = earlier.find(|summary| summary.conversation == conversation);
        let cut_moved =
            previous.is_some_and(|previous| verdicts.get(&Verdict::Dropped) > previous.verdicts.get(&Verdict::Dropped));
        let recovered = report.recovered.len();
        Summary {
            model: report.model.clone(),
            verdicts,
            file_verdicts: report.file_counts().collect(),
            recovered,
            cut_moved,
            thumbnail: thumbnail(report),
            conversation,
        }
    }
}

fn line(record: &RequestRecord, requests: u64, images: Option<Arc<Summary>>) -> Line {
    Line {
        id: record.id,
        time: record.time,
        upstream: record.upstream_name().to_owned(),
        model: record.model.clone(),
        calls_model: record.calls_model,
        content: record.content,
        status: record.status.unwrap_or(0),
        outcome: record.outcome,
        cause: record.cause.clone(),
        added_ms: milliseconds(record.added),
        requests,
        images,
    }
}

fn ended_alike(one: &RequestRecord, other: &RequestRecord) -> bool {
    (one.status, one.outcome, one.content, one.calls_model)
        == (other.status, other.outcome, other.content, other.calls_model)
        && (one.upstream_name(), &one.model) == (other.upstream_name(), &other.model)
        && (&one.cause, &one.provider_message) == (&other.cause, &other.provider_message)
}

fn thumbnail(report: &Report) -> Option<usize> {
    report
        .images
        .iter()
        .rposition(|image| (image.original.bytes > 0 || image.page.is_some()) && image.verdict != Verdict::Omitted)
}

/// Returns how many of the newest `entries` fit in [`MAX_REPORT_BYTES`], and their size.
fn newest_that_fit<T>(entries: &[T], size_of_entry: fn(&T) -> usize) -> (usize, usize) {
    let mut kept = 0;
    let mut bytes = 0;
    for size in entries.iter().rev().map(size_of_entry) {
        if bytes + size > MAX_REPORT_BYTES {
            break;
        }
        kept += 1;
        bytes += size;
    }
    (kept, bytes)
}

fn size_of_image(image: &ImageReport) -> usize {
    size_of::<ImageReport>() + size_of_val(&*image.sent) + image.text.as_deref().map_or(0, str::len)
}

fn size_of_file(file: &FileReport) -> usize {
    let texts = [file.text.as_deref(), file.reason.as_deref(), file.media_type.as_deref()];
    size_of::<FileReport>() + texts.into_iter().flatten().map(str::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{dialect::Dialect, digest::Digest, report::ImageFacts};

    fn add(recent: &mut RecentRequests, record: RequestRecord) {
        let opened = lock(&recent.open(record)).clone();
        recent.add(opened);
    }

    fn described(images: usize, text_bytes: usize) -> RequestRecord {
        let text: Arc<str> = "x".repeat(text_bytes).into();
        let image = |index: usize| ImageReport {
            handle: Digest::of(&index.to_le_bytes()).handle(),
            page: None,
            frame: None,
            verdict: Verdict::Described,
            reason: None,
            moved: false,
            text_too_small: false,
            warnings: Vec::new(),
            original: ImageFacts::default(),
            sent: Vec::new(),
            text: Some(text.clone()),
            tokens_before: 0,
            tokens_after: 0,
            rendition: None,
        };
        let report = Report {
            dialect: Dialect::Chat,
            upstream: "up".to_owned(),
            model: "blind".to_owned(),
            bytes_in: 0,
            bytes_out: 0,
            images: (0..images).map(image).collect(),
            files: Vec::new(),
            recovered: Vec::new(),
        };
        RequestRecord { report: Some(report.into()), ..RequestRecord::default() }
    }

    #[test]
    fn text_traffic_is_bounded_and_pushes_no_report_out() {
        let mut recent = RecentRequests::default();
        (0..MAX_REPORTS + 1).for_each(|_| add(&mut recent, described(1, 10)));
        (0..1000).for_each(|index| {
            add(&mut recent, RequestRecord { status: Some([200, 404][index / 2 % 2]), ..RequestRecord::default() })
        });
        let lines = recent.lines();
        assert_eq!((lines.len(), lines[0].id, lines[0].requests), (MAX_REPORTS + MAX_TEXT_GROUPS, 1200, 2));
        assert!(recent.record(1).is_none() && recent.record(2).is_some());
    }

    #[test]
    fn long_descriptions_are_bounded_in_bytes() {
        let mut recent = RecentRequests::default();
        (0..10).for_each(|_| add(&mut recent, described(1000, 8000)));
        let kept: Vec<_> = (1..=10).filter_map(|id| recent.record(id)?.report).collect();
        assert_eq!(kept.len(), 4);
        assert!(kept.iter().map(|report| report.images.len() * 8000).sum::<usize>() <= MAX_BYTES);
        assert_eq!(kept[3].images.last().unwrap().handle, Digest::of(&999_usize.to_le_bytes()).handle());
        assert_eq!(recent.lines()[0].images.as_ref().unwrap().verdicts[&Verdict::Described], 1000);
    }
}
