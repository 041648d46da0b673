//! The open and recent requests that the inspector lists. They are kept only in memory, within limits on number and size.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    iter::zip,
    sync::{Arc, Mutex},
};

use serde::Serialize;

use super::{RequestOutcome, RequestRecord, milliseconds, record::Content};
use crate::{
    domain::{
        activity::{CallsByPayer, Stage},
        digest::Handle,
        report::{FileReport, ImageReport, Report, Verdict},
    },
    util::sync::lock,
};

const MAX_REPORTS: usize = 200;
const MAX_BYTES: usize = 16 << 20;

/// Beyond this size a report keeps only its newest images, and likewise its newest files, and at least one of each.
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
    stage: Option<Stage>,
    /// Only its changes matter, which tell the page to read the request again.
    own_calls: CallsByPayer,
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
    /// The number of attachments of which the model does not get all.
    lost: usize,
    /// The number of those that it gets in a poorer form.
    reduced: usize,
    /// Whether more images were dropped than in the conversation's previous request. That breaks its prompt cache once.
    cut_moved: bool,
    /// The index and the handle of the newest image that can be shown, among those that the report keeps.
    thumbnail: Option<(usize, Handle)>,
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

    /// Takes what has become known of a request since it was added.
    pub fn correct(&mut self, record: RequestRecord) {
        if let Some(completed) = self.reports.iter_mut().find(|completed| completed.record.id == record.id) {
            completed.record = RequestRecord { report: completed.record.report.take(), ..record };
            return;
        }
        let is_in = |group: &Completed| (group.record.id..group.record.id + group.requests).contains(&record.id);
        let Some(index) = self.text_groups.iter().position(is_in) else { return };
        let Some(Completed { record: first, requests, .. }) = self.text_groups.remove(index) else { return };
        // The request leaves its group, which falls into the parts before and after it.
        let before = record.id - first.id;
        let next = RequestRecord { id: record.id + 1, time: record.time, ..first.clone() };
        for (record, requests) in [(next, requests - before - 1), (record, 1), (first, before)] {
            if requests > 0 {
                self.text_groups.insert(index, Completed { record, requests, summary: None, bytes: 0 });
            }
        }
        self.text_groups.drain(..self.text_groups.len().saturating_sub(MAX_TEXT_GROUPS));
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
        self.share_texts(report, summary.conversation);
        let (kept, image_bytes) = newest_that_fit(&report.images, size_of_image);
        let bytes = file_bytes + image_bytes;
        if kept < report.images.len() {
            let images = &mut Arc::make_mut(report).images;
            *images = images.split_off(images.len() - kept);
            summary.thumbnail = thumbnail(report);
        }
        self.bytes += bytes;
        self.reports.push_back(Completed { record, requests: 1, summary: Some(summary.into()), bytes });
        while (self.reports.len() > MAX_REPORTS || (self.bytes > MAX_BYTES && self.reports.len() > 1))
            && let Some(oldest) = self.reports.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
    }

    /// Every turn has the text of the same documents. It is kept once, and counts for the newest request that has it.
    fn share_texts(&mut self, report: &mut Arc<Report>, conversation: u64) {
        let is_previous = |completed: &&mut Completed| {
            completed.summary.as_ref().is_some_and(|summary| summary.conversation == conversation)
        };
        let Some(Completed { record: RequestRecord { report: Some(previous), .. }, bytes, .. }) =
            self.reports.iter_mut().rfind(is_previous)
        else {
            return;
        };
        if previous.files.is_empty() {
            return;
        }
        for (file, earlier) in zip(&mut Arc::make_mut(report).files, &previous.files) {
            if let Some(text) = earlier.text.as_ref().filter(|_| file.text == earlier.text) {
                file.text = Some(text.clone());
                let moved = text.len().min(*bytes);
                *bytes -= moved;
                self.bytes -= moved;
            }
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
        let losses = report.losses();
        let lost = losses.iter().filter(|loss| loss.is_missing).count();
        Summary {
            lost,
            reduced: losses.len() - lost,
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
        stage: record.current_stage(),
        own_calls: record.own_calls,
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

fn thumbnail(report: &Report) -> Option<(usize, Handle)> {
    let can_be_shown =
        |image: &ImageReport| (image.original.bytes > 0 || image.page.is_some()) && image.verdict != Verdict::Omitted;
    report.images.iter().rposition(can_be_shown).map(|index| (index, report.images[index].handle))
}

/// Returns how many of the newest `entries` fit in [`MAX_REPORT_BYTES`], and their size.
fn newest_that_fit<T>(entries: &[T], size_of_entry: fn(&T) -> usize) -> (usize, usize) {
    let mut kept = 0;
    let mut bytes = 0;
    for size in entries.iter().rev().map(size_of_entry) {
        if kept > 0 && bytes + size > MAX_REPORT_BYTES {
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
    let texts = [file.text.as_deref(), file.name.as_deref(), file.reason.as_deref(), file.media_type.as_deref()];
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
            position: index,
            page: None,
            frame: None,
            verdict: Verdict::Described,
            reason: None,
            moved: false,
            text_too_small: false,
            warnings: Vec::new(),
            original: ImageFacts::default(),
            sent: Vec::new(),
            places: Vec::new(),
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
    fn a_request_that_breaks_off_leaves_its_group() {
        let mut recent = RecentRequests::default();
        let answered = RequestRecord { outcome: RequestOutcome::Answered, ..RequestRecord::default() };
        (0..5).for_each(|_| add(&mut recent, answered.clone()));
        recent.correct(RequestRecord { id: 3, outcome: RequestOutcome::BrokeOff, ..answered.clone() });
        add(&mut recent, answered);
        let lines: Vec<_> = recent.lines().iter().map(|line| (line.id, line.requests, line.outcome.into())).collect();
        assert_eq!(lines, [(4, 3, "answered"), (3, 1, "broke_off"), (1, 2, "answered")]);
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
