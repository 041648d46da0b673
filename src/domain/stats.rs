//! The figures behind `pixgate stats`. They hold counts and short hashes, and no content.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    activity::{CallCounts, CallKind},
    report::Report,
};

/// One process counts further models of one day under [`OTHER_MODELS`].
const MAX_MODELS: usize = 256;
const OTHER_MODELS: &str = "(other models)";

/// One process remembers at most this many attachments and conversations for a model and day, and counts no more.
const MAX_IDS: usize = 20_000;

/// The share of the input price that a token costs when it is read from the provider's prompt cache. This is
/// Anthropic's rate, and OpenAI's for its newer models.
pub const CACHED_PRICE_SHARE: f64 = 0.1;

/// What one process counted on one day. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DayStats {
    /// The date in UTC, such as `2026-12-25`.
    pub day: String,
    models: Vec<ModelStats>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct ModelStats {
    /// The provider's id in the catalogue. It is `None` for a local server, which costs nothing.
    provider: Option<String>,
    model: String,
    requests: u64,
    failed: u64,
    refusals_healed: u64,
    bytes_saved: i64,
    tokens_saved: i64,
    /// The part of `tokens_saved` that came from the first request with each attachment, and so was not cached yet.
    uncached_tokens_saved: i64,
    /// Ids, rather than counts, let one attachment or conversation count once over all days and processes.
    changed_attachments: BTreeSet<u64>,
    rescued_conversations: BTreeSet<u64>,
    frames: BTreeSet<u64>,
    lost_attachments: BTreeSet<u64>,
    own_calls: CallCounts,
}

/// One request to a model.
pub struct CountedRequest<'a> {
    pub provider: Option<&'a str>,
    pub model: &'a str,
    pub has_failed: bool,
    /// The report, if the request had attachments and was answered.
    pub report: Option<&'a Report>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub requests: u64,
    pub failed: u64,
    pub conversations_rescued: u64,
    pub refusals_healed: u64,
    pub attachments_changed: u64,
    /// The attachments of which a model did not get all.
    pub attachments_lost: u64,
    pub frames: u64,
    #[serde(flatten)]
    pub own_calls: CallCounts,
    pub bytes_saved: i64,
    pub tokens_saved: i64,
    /// It is `None` if no price is known.
    pub usd_saved: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub total: Figures,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub day: String,
    pub model: String,
    #[serde(flatten)]
    pub figures: Figures,
}

impl DayStats {
    pub fn new(day: String) -> Self {
        Self { day, models: Vec::new() }
    }

    pub fn count(&mut self, request: &CountedRequest<'_>) {
        let stats = self.model(request.provider, request.model);
        stats.requests += 1;
        stats.failed += u64::from(request.has_failed);
        let Some(report) = request.report else { return };
        stats.refusals_healed += u64::from(!report.recovered.is_empty());
        stats.bytes_saved += report.bytes_saved();
        stats.tokens_saved += report.tokens_saved();
        let losses = report.losses().into_iter().filter(|loss| loss.is_missing);
        let lost: BTreeSet<_> = losses.map(|loss| loss.handle.number()).collect();
        let mut is_rescued = !report.recovered.is_empty() && lost.is_empty();
        for change in report.changes() {
            is_rescued |= change.was_unacceptable && !lost.contains(&change.handle.number());
            if stats.changed_attachments.len() < MAX_IDS && stats.changed_attachments.insert(change.handle.number()) {
                stats.uncached_tokens_saved += change.tokens_saved;
            }
        }
        let room = |ids: &BTreeSet<u64>| MAX_IDS.saturating_sub(ids.len());
        stats.frames.extend(report.frames().map(|frame| frame.handle.number()).take(room(&stats.frames)));
        stats.lost_attachments.extend(lost.into_iter().take(room(&stats.lost_attachments)));
        if is_rescued && stats.rescued_conversations.len() < MAX_IDS {
            stats.rescued_conversations.insert(report.conversation());
        }
    }

    /// The request has been counted as answered.
    pub fn count_break(&mut self, request: &CountedRequest<'_>) {
        self.model(request.provider, request.model).failed += 1;
    }

    /// A call of pixgate's own counts under the model of the request that it was made for.
    pub fn count_call(&mut self, request: &CountedRequest<'_>, kind: CallKind) {
        self.model(request.provider, request.model).own_calls.count(kind);
    }

    fn model(&mut self, provider: Option<&str>, model: &str) -> &mut ModelStats {
        let find =
            |model: &str| self.models.iter().position(|own| own.model == model && own.provider.as_deref() == provider);
        let model = if self.models.len() >= MAX_MODELS && find(model).is_none() { OTHER_MODELS } else { model };
        let index = find(model).unwrap_or_else(|| {
            self.models.push(ModelStats {
                provider: provider.map(Into::into),
                model: model.into(),
                ..ModelStats::default()
            });
            self.models.len() - 1
        });
        &mut self.models[index]
    }
}

impl Summary {
    /// Adds up what all processes have counted. `price` gives the dollars for a million input tokens of a provider's model.
    pub fn of(days: &[DayStats], price: impl Fn(&str, &str) -> Option<f64>) -> Self {
        let mut rows = BTreeMap::<_, Sum>::new();
        let mut total = Sum::default();
        for (day, stats) in days.iter().flat_map(|day| day.models.iter().map(move |stats| (&day.day, stats))) {
            let cached_tokens = stats.tokens_saved - stats.uncached_tokens_saved;
            let tokens_at_full_price = stats.uncached_tokens_saved as f64 + cached_tokens as f64 * CACHED_PRICE_SHARE;
            let price = stats.provider.as_ref().and_then(|provider| price(provider, &stats.model));
            let usd_saved = price.map(|price| price * tokens_at_full_price / 1e6);
            rows.entry((day.clone(), stats.model.clone())).or_default().add(stats, usd_saved);
            total.add(stats, usd_saved);
        }
        let rows = rows.into_iter().map(|((day, model), sum)| Row { day, model, figures: sum.figures }).collect();
        Self { total: total.figures, rows }
    }
}

/// A row or the total, with the ids that it has counted.
#[derive(Default)]
struct Sum {
    figures: Figures,
    conversations: HashSet<u64>,
    attachments: HashSet<u64>,
    frames: HashSet<u64>,
    lost: HashSet<u64>,
}

impl Sum {
    fn add(&mut self, stats: &ModelStats, usd_saved: Option<f64>) {
        let figures = &mut self.figures;
        figures.requests += stats.requests;
        figures.failed += stats.failed;
        figures.conversations_rescued += count_new(&stats.rescued_conversations, &mut self.conversations);
        figures.refusals_healed += stats.refusals_healed;
        figures.attachments_changed += count_new(&stats.changed_attachments, &mut self.attachments);
        figures.frames += count_new(&stats.frames, &mut self.frames);
        figures.attachments_lost += count_new(&stats.lost_attachments, &mut self.lost);
        figures.own_calls.add(stats.own_calls);
        figures.bytes_saved += stats.bytes_saved;
        figures.tokens_saved += stats.tokens_saved;
        if let Some(usd) = usd_saved {
            *figures.usd_saved.get_or_insert(0.0) += usd;
        }
    }
}

fn count_new(ids: &BTreeSet<u64>, counted: &mut HashSet<u64>) -> u64 {
    ids.iter().filter(|id| counted.insert(**id)).count() as u64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_attachment_counts_once_in_each_row_and_in_the_total_and_repeated_tokens_cost_a_tenth() {
        let day = |day: &str, provider: Option<&str>, attachments: [u64; 2]| {
            let stats = json!({
                "provider": provider, "model": "m", "requests": 3, "tokens_saved": 3_000_000,
                "uncached_tokens_saved": 1_000_000, "changed_attachments": attachments, "rescued_conversations": [7],
            });
            serde_json::from_value(json!({"day": day, "models": [stats]})).unwrap()
        };
        let days = [
            day("2026-01-02", None, [2, 4]),
            day("2026-01-01", Some("p"), [1, 2]),
            day("2026-01-01", Some("p"), [2, 3]),
        ];
        let Summary { total, rows } = Summary::of(&days, |_, _| Some(5.0));
        let rows: Vec<_> = rows
            .iter()
            .map(|row| (&*row.day, row.figures.requests, row.figures.attachments_changed, row.figures.usd_saved))
            .collect();
        assert_eq!(rows, [("2026-01-01", 6, 3, Some(12.0)), ("2026-01-02", 3, 2, None)]);
        assert_eq!((total.requests, total.attachments_changed, total.conversations_rescued), (9, 4, 1));
    }
}
