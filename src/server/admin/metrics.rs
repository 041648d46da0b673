//! Prometheus metrics. Every label comes from a closed set or from the config, never from a request's text.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        histogram::Histogram,
        info::Info,
    },
    registry::Registry,
};

use super::RequestRecord;
use crate::{domain::report::Verdict, services::Services};

pub const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The histogram buckets, in seconds. They range from scanning a short text to waiting for a describer.
const BUCKETS: [f64; 13] = [0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 15.0, 60.0];

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    requests: Family<RequestLabels, Counter>,
    outcomes: Family<Label, Counter>,
    breaks: Counter,
    bytes_in: Counter,
    bytes_out: Counter,
    images: Family<Label, Counter>,
    files: Family<[(&'static str, &'static str); 2], Counter>,
    frames: Counter,
    transcripts: Counter,
    tokens_in: Counter,
    tokens_out: Counter,
    recoveries: Family<Label, Counter>,
    added_to_text: Histogram,
    added_to_images: Histogram,
    added_to_files: Histogram,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    upstream: String,
    status: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        // Every verdict starts at zero, because Prometheus misses the first increase of a series that appears later.
        let images = labelled("verdict", Verdict::ALL.map(|verdict| (verdict.name(), 0)));
        let files = Family::<_, Counter>::default();
        for kind in ["document", "audio", "video"] {
            for verdict in Verdict::OF_FILES {
                files.get_or_create(&[("kind", kind), ("verdict", verdict.name())]).inc_by(0);
            }
        }
        Self {
            files,
            requests: Family::default(),
            outcomes: Family::default(),
            breaks: Counter::default(),
            bytes_in: Counter::default(),
            bytes_out: Counter::default(),
            images,
            frames: Counter::default(),
            transcripts: Counter::default(),
            tokens_in: Counter::default(),
            tokens_out: Counter::default(),
            recoveries: Family::default(),
            added_to_text: Histogram::new(BUCKETS),
            added_to_images: Histogram::new(BUCKETS),
            added_to_files: Histogram::new(BUCKETS),
        }
    }
}

impl Metrics {
    pub fn count(&self, record: &RequestRecord) {
        self.requests
            .get_or_create(&RequestLabels {
                upstream: record.upstream_name().to_owned(),
                status: record.status_or_499(),
            })
            .inc();
        self.outcomes.get_or_create(&[("outcome", record.outcome.into())]).inc();
        let Some(report) = &record.report else {
            if record.bytes > 0 {
                self.bytes_in.inc_by(record.bytes as u64);
                self.bytes_out.inc_by(record.bytes as u64);
                self.added_to_text.observe(record.added.as_secs_f64());
            }
            return;
        };
        self.bytes_in.inc_by(report.bytes_in as u64);
        self.bytes_out.inc_by(report.bytes_out as u64);
        let added = if report.images.is_empty() { &self.added_to_files } else { &self.added_to_images };
        added.observe(record.added.as_secs_f64());
        for file in &report.files {
            self.files.get_or_create(&[("kind", file.kind.noun()), ("verdict", file.verdict.name())]).inc();
        }
        self.frames.inc_by(report.frames().count() as u64);
        self.transcripts.inc_by(report.transcribed().count() as u64);
        for image in &report.images {
            self.images.get_or_create(&[("verdict", image.verdict.name())]).inc();
            if image.tokens_before > 0 && record.answered_report().is_some() {
                self.tokens_in.inc_by(image.tokens_before);
                self.tokens_out.inc_by(image.tokens_after);
            }
        }
        for &refusal in &report.recovered {
            self.recoveries.get_or_create(&[("refusal", refusal)]).inc();
        }
    }

    pub fn count_break(&self) {
        self.breaks.inc();
    }

    /// Returns the metrics as text. The registry is built on each call, because the store, the describer and the
    /// workers keep their own counters.
    pub fn encode(&self, services: &Services) -> String {
        let store = services.store.counters();
        let describer = services.describer.counters();
        let read = |(value, count): (&'static str, &AtomicU64)| (value, count.load(Relaxed));
        let lookups = [("memory", &store.memory_hits), ("backend", &store.backend_hits), ("miss", &store.misses)];
        let calls =
            [("described", &describer.described), ("failed", &describer.failed), ("ocr", &describer.recognized)];
        let transcriber = services.recordings.counters();
        let transcriptions = [("transcribed", &transcriber.transcribed), ("failed", &transcriber.failed)].map(read);
        let by_direction =
            |into: &Counter, out: &Counter| labelled("direction", [("in", into.get()), ("out", out.get())]);

        let mut registry = Registry::with_prefix("pixgate");
        registry.register("build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        registry.register("requests", "Requests, and messages on WebSockets", self.requests.clone());
        registry.register("outcomes", "How requests ended, whatever their status", self.outcomes.clone());
        registry.register("broken_answers", "Answers that began and then broke off", self.breaks.clone());
        registry.register("request_bytes", "Inspected bodies", by_direction(&self.bytes_in, &self.bytes_out));
        registry.register("images", "Images, on every turn that carries them", self.images.clone());
        registry.register("files", "Documents, sound and video, on every turn that carries them", self.files.clone());
        registry.register("frames", "Frames of recordings, on every turn that carries them", self.frames.clone());
        registry.register("transcripts", "Transcripts, on every turn that carries them", self.transcripts.clone());
        registry.register("image_tokens", "Estimated cost of images", by_direction(&self.tokens_in, &self.tokens_out));
        registry.register("recoveries", "Refusals that a retry overcame", self.recoveries.clone());
        registry.register("store_lookups", "Where values were found", labelled("result", lookups.map(read)));
        registry.register("store_errors", "Failed reads and writes", ConstCounter::new(store.errors.load(Relaxed)));
        registry.register("describer_calls", "Calls to the describer and OCR", labelled("outcome", calls.map(read)));
        registry.register("transcriber_calls", "Calls to transcribers", labelled("outcome", transcriptions));
        registry.register("worker_kills", "Workers lost in a job", ConstCounter::new(services.renderer.pool().kills()));
        registry.register("panics", "Requests that hit a bug", ConstCounter::new(services.panics.load(Relaxed)));
        registry.register(
            "text_added_seconds",
            "Time added to requests without attachments",
            self.added_to_text.clone(),
        );
        registry.register("image_added_seconds", "Time added to requests with images", self.added_to_images.clone());
        registry.register(
            "file_added_seconds",
            "Time added to requests with only other files",
            self.added_to_files.clone(),
        );

        let mut exposition = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut exposition, &registry);
        exposition
    }
}

fn labelled<const N: usize>(label: &'static str, counts: [(&'static str, u64); N]) -> Family<Label, Counter> {
    let family = Family::<Label, Counter>::default();
    for (value, count) in counts {
        family.get_or_create(&[(label, value)]).inc_by(count);
    }
    family
}
