//! Decides to whom a stored lesson applies, and until when.
//!
//! Probes can be misled, so no lesson is final or shared. It applies unasked only in the scope that met the refusal, and
//! only until it is due. Then a request goes out without it, and the reply either confirms it or ends it. For everybody
//! else it is only the first fix to try after the same refusal.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Refusal, Sent, refusal::Fingerprint};
use crate::domain::{
    dialect::Dialect,
    provider::{Finding, KeyId, Lesson, ModelKey, ProvenFinding, Scope, Workaround},
};

/// A new lesson is due after this many seconds. Each confirmation doubles that, up to [`LONGEST_PERIOD`].
const FIRST_PERIOD: u64 = 3600;
const LONGEST_PERIOD: u64 = 7 * 86_400;

/// One finding, with whose it is and for how long. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredLesson {
    pub model: ModelKey,
    pub owner: Owner,
    pub finding: Finding,
    /// What showed it, in pixgate's own words. The provider's may quote the prompt, so they are never stored.
    pub evidence: String,
    /// The refusal that taught it, if that is known.
    pub refusal: Option<Fingerprint>,
    /// When it was last shown to hold, and when it stops applying, in seconds since 1970.
    pub since: u64,
    pub until: u64,
}

/// To whom a lesson applies before any refusal. This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Key(KeyId, Dialect),
    /// `pixgate doctor` found it. It may be about images that are dropped in silence, which no request could check.
    Everyone,
    /// It is not known who met the refusal, so the lesson applies to nobody unasked.
    Unknown,
}

/// The stored lessons of one model, as one request sees them.
pub struct Knowledge {
    scope: Scope,
    /// They are sorted oldest first.
    lessons: Vec<Arc<StoredLesson>>,
    now: u64,
}

/// What an answered request changes in the store. Both lists are usually empty.
#[derive(Debug, Default, PartialEq)]
pub struct LessonChanges {
    pub learned: Vec<StoredLesson>,
    pub disproved: Vec<StoredLesson>,
}

impl Knowledge {
    /// `now` is in seconds since 1970.
    pub fn new(scope: Scope, mut lessons: Vec<Arc<StoredLesson>>, now: u64) -> Self {
        lessons.retain(|lesson| lesson.is_of_use(now));
        lessons.sort_by_key(|lesson| (lesson.since, lesson.owner != Owner::Everyone));
        Self { scope, lessons, now }
    }

    /// What applies before any refusal.
    pub fn lesson(&self) -> Lesson {
        self.in_force().collect()
    }

    pub(super) fn in_force(&self) -> impl Iterator<Item = &Finding> {
        self.lessons.iter().filter(|lesson| self.applies(lesson)).map(|lesson| &lesson.finding)
    }

    fn applies(&self, lesson: &StoredLesson) -> bool {
        let is_for_this_request = match lesson.owner {
            Owner::Key(key, dialect) => {
                self.scope.key.is_none_or(|own| own == key)
                    && (dialect == self.scope.dialect || is_policy(&lesson.finding))
            }
            Owner::Everyone => true,
            Owner::Unknown => self.scope.key.is_none(),
        };
        is_for_this_request && self.now < lesson.until
    }

    fn owner(&self) -> Owner {
        self.scope.key.map_or(Owner::Unknown, |key| Owner::Key(key, self.scope.dialect))
    }

    /// This scope's lessons that are to be checked.
    fn due(&self) -> impl Iterator<Item = &StoredLesson> {
        let is_due = |lesson: &&StoredLesson| lesson.owner == self.owner() && lesson.until <= self.now;
        self.lessons.iter().map(Arc::as_ref).filter(is_due)
    }

    /// The due lessons that could explain why `sent` met `refusal`.
    pub(super) fn own_guesses(&self, refusal: &Refusal, sent: &Sent) -> Vec<&StoredLesson> {
        self.due().filter(|lesson| lesson.could_explain(refusal, sent)).collect()
    }

    /// The findings of other scopes that could explain it, and of several on one subject only the newest.
    pub(super) fn other_guesses(&self, refusal: &Refusal, sent: &Sent) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for lesson in self.lessons.iter().filter(|lesson| lesson.owner != self.owner()) {
            if lesson.could_explain(refusal, sent) && !(lesson.refusal.is_none() && lesson.finding.is_implausible()) {
                findings.retain(|older| older.subject() != lesson.finding.subject());
                findings.push(lesson.finding.clone());
            }
        }
        findings
    }

    /// The due lessons that the answer to `sent` has shown to be needless. `applied` went into that request.
    pub(super) fn disproved(&self, sent: &Sent, applied: &[&Finding]) -> Vec<StoredLesson> {
        let was_applied = |finding: &Finding| applied.iter().any(|own| own.subject() == finding.subject());
        self.due().filter(|lesson| sent.breaks(&lesson.finding) && !was_applied(&lesson.finding)).cloned().collect()
    }

    /// The lessons to store for `findings`, which together have healed `refusal`.
    ///
    /// One refusal confirms only one of them. So they fall due at different times, and a needless one is then tested by
    /// itself.
    pub(super) fn learn(&self, findings: &[Finding], refusal: Fingerprint, evidence: &str) -> Vec<StoredLesson> {
        let earlier = |finding: &Finding| self.due().find(|lesson| lesson.finding == *finding);
        // No request can test this one without the text-only that it comes with.
        let is_companion = |finding: &Finding| *finding == Finding::FailsOnImages;
        let confirmed =
            findings.iter().filter(|own| !is_companion(own)).filter_map(earlier).max_by_key(|own| own.period());
        let lesson = |finding: &Finding| {
            let period = match confirmed {
                _ if is_policy(finding) => LONGEST_PERIOD,
                Some(lesson) if lesson.finding == *finding || is_companion(finding) => 2 * lesson.period(),
                _ => FIRST_PERIOD,
            };
            StoredLesson {
                model: self.scope.model.clone(),
                owner: self.owner(),
                finding: finding.clone(),
                evidence: earlier(finding).map_or(evidence, |lesson| &lesson.evidence).to_owned(),
                refusal: Some(refusal),
                since: self.now,
                until: self.now + period.clamp(FIRST_PERIOD, LONGEST_PERIOD),
            }
        };
        findings.iter().map(lesson).collect()
    }
}

impl StoredLesson {
    pub fn of_doctor(model: ModelKey, ProvenFinding { finding, evidence }: ProvenFinding, now: u64) -> Self {
        Self {
            model,
            owner: Owner::Everyone,
            finding,
            evidence,
            refusal: None,
            since: now,
            until: now + LONGEST_PERIOD,
        }
    }

    /// Whether it is checked by a request when its time is up, rather than forgotten.
    pub fn is_checked_again(&self) -> bool {
        self.refusal.is_some() && !is_policy(&self.finding)
    }

    /// Whether it still applies to anybody, or may still be tried after a refusal.
    pub fn is_of_use(&self, now: u64) -> bool {
        now < self.until || self.is_checked_again()
    }

    fn period(&self) -> u64 {
        self.until.saturating_sub(self.since).min(LONGEST_PERIOD)
    }

    fn could_explain(&self, refusal: &Refusal, sent: &Sent) -> bool {
        self.refusal.is_none_or(|own| own == refusal.fingerprint)
            && !is_policy(&self.finding)
            && sent.breaks(&self.finding)
    }
}

/// Checking such a finding would mean sending again what a content filter has refused.
fn is_policy(finding: &Finding) -> bool {
    matches!(finding, Finding::Workaround(_, Workaround::Withhold))
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key, dialect) => write!(f, "{key}, in the {dialect} dialect"),
            Self::Everyone => f.write_str("every key"),
            Self::Unknown => f.write_str("any key, but only after a refusal"),
        }
    }
}
