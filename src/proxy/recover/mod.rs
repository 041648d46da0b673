//! Answers a refusal with a changed request, and remembers what worked.
//!
//! Over plain HTTP the answer is a resend. A refusal inside a stream or on a WebSocket comes too late for that, so
//! its case waits on the docket for the client's own next attempt.

mod culprit;
mod listen;

use std::{
    collections::{HashSet, VecDeque},
    sync::Mutex,
    time::{Duration, Instant},
    vec,
};

use tracing::info;

pub use listen::{Refusal, watch};

use super::{Outbound, Proxy};
use crate::{
    digest::Digest,
    discover::Target,
    profile::{Lesson, Treatment},
    rejection::{Complaint, Evidence, Rejection},
    report::Report,
    rewrite::{Rewritten, Subject},
    sync::lock,
};

const MAX_RESENDS: usize = 3;
const MAX_PROBES: u8 = 8;

/// Agents try again within seconds, and people within minutes.
const CASES_WAIT: Duration = Duration::from_secs(600);
const MAX_WAITING_CASES: usize = 256;

/// The attempts to get one request through.
#[derive(Clone)]
pub struct Case {
    target: Target,
    /// The request's newest image, by which a later attempt is known.
    newest: Digest,
    /// The stored lesson, with every change made since.
    pub lesson: Lesson,
    /// The refusals that those changes answer.
    answered: Vec<&'static str>,
    /// No change was found for the last refusal, so the next must reach the client.
    hopeless: bool,
    server_errors: u8,
    /// The last attempt showed the provider an image.
    showed_images: bool,
    probes_left: u8,
    /// The images that probes have found blameless.
    cleared: HashSet<Digest>,
    /// The lessons left to try, once probes have proved useless.
    guesses: Option<vec::IntoIter<Lesson>>,
}

#[derive(Default)]
pub struct Docket(Mutex<VecDeque<Waiting>>);

struct Waiting {
    case: Case,
    /// What the next attempt is to answer.
    rejection: Option<Rejection>,
    since: Instant,
}

enum Step {
    GiveUp,
    /// See whether it happens again.
    Wait,
    Amend(Rejection),
}

impl Proxy {
    /// The first attempt at `subject`, which takes up a waiting case if it has one.
    pub(super) async fn open_case(&self, outbound: &Outbound, subject: &Subject<'_>) -> (Case, Rewritten) {
        let target = subject.target();
        let newest = subject.newest();
        let (mut case, rejection) = match self.docket.take(&target, subject) {
            Some(Waiting { case, rejection, .. }) => (Case { newest, ..case }, rejection),
            None => (Case::new(target, newest), None),
        };
        if case.answered.is_empty() {
            case.lesson = self.rewriter.lessons.about(&case.target).await;
        }
        let mut attempt = self.rewriter.rewrite(subject, &case.lesson).await;
        if let Some(rejection) = rejection {
            match Box::pin(self.amend(outbound, subject, &mut case, &attempt, &rejection, false)).await {
                Some(amended) => attempt = amended,
                None => case.hopeless = true,
            }
        }
        case.showed_images = !attempt.sent.images.is_empty();
        (case, attempt)
    }

    /// The request to send after `refused` got `rejection`, if there is one worth sending.
    pub(super) async fn answer(
        &self,
        outbound: &Outbound,
        subject: &Subject<'_>,
        case: &mut Case,
        refused: &Rewritten,
        rejection: Option<Rejection>,
    ) -> Option<Rewritten> {
        match case.weigh(rejection) {
            Step::GiveUp => None,
            Step::Wait => {
                self.docket.file(case.clone(), None);
                None
            }
            Step::Amend(rejection) => Box::pin(self.amend(outbound, subject, case, refused, &rejection, true)).await,
        }
    }

    /// Files a refusal that came too late for a resend. Returns whether the client's next attempt will be changed.
    pub(super) fn defer(&self, mut case: Case, rejection: Option<Rejection>) -> bool {
        let rejection = match case.weigh(rejection) {
            Step::GiveUp => return false,
            Step::Wait => None,
            Step::Amend(rejection) => Some(rejection),
        };
        let will_change = rejection.is_some();
        self.docket.file(case, rejection);
        will_change
    }

    /// The provider has accepted the request, so its changes have proved themselves. They hold in this process at
    /// once, and the future, if there is one, stores them.
    pub(super) fn close_case(&self, mut case: Case) -> Option<impl Future<Output: Send> + use<>> {
        if case.lesson.is_passing {
            return None;
        }
        let refuted = case.lesson.fails_on_images && case.showed_images;
        case.lesson.fails_on_images &= !refuted;
        let learned = case.answered.iter().any(|&refusal| refusal != Complaint::BoundThinking.name());
        if learned {
            info!("learned of {}: {}; `pixgate models forget` undoes it", case.target, case.lesson);
        }
        (learned || refuted).then(|| self.rewriter.lessons.save(case.target, case.lesson))
    }

    /// Tries each reading of `rejection` until one changes the request.
    async fn amend(
        &self,
        outbound: &Outbound,
        subject: &Subject<'_>,
        case: &mut Case,
        refused: &Rewritten,
        rejection: &Rejection,
        exact: bool,
    ) -> Option<Rewritten> {
        let evidence =
            Evidence { sent: &refused.sent, dialect: subject.call.endpoint.dialect, turn: rejection.turn, exact };
        for complaint in &rejection.complaints {
            let mut lessons = vec![case.lesson.clone()];
            complaint.remedy(evidence, &mut lessons[0]);
            if matches!(complaint, Complaint::Corrupt | Complaint::DeadUrl) {
                lessons = self.blame(outbound, subject, case, &refused.sent, rejection, complaint).await;
            }
            for lesson in lessons {
                if lesson == case.lesson {
                    continue;
                }
                let amended = self.rewriter.rewrite(subject, &lesson).await;
                if amended.body != refused.body {
                    case.lesson = lesson;
                    case.answered.push(complaint.name());
                    case.showed_images = !amended.sent.images.is_empty();
                    return Some(amended);
                }
            }
        }
        None
    }
}

impl Case {
    pub fn new(target: Target, newest: Digest) -> Self {
        Self {
            target,
            newest,
            lesson: Lesson::default(),
            answered: Vec::new(),
            hopeless: false,
            server_errors: 0,
            showed_images: false,
            probes_left: MAX_PROBES,
            cleared: HashSet::new(),
            guesses: None,
        }
    }

    /// `report` with the refusals that were answered on the way to it.
    pub fn report(&self, report: Report) -> Report {
        Report { recovered: self.answered.clone(), ..report }
    }

    fn weigh(&mut self, rejection: Option<Rejection>) -> Step {
        let Some(rejection) = rejection.filter(|_| !self.hopeless && self.answered.len() < MAX_RESENDS) else {
            return Step::GiveUp;
        };
        if !rejection.is_server_error() {
            return Step::Amend(rejection);
        }
        self.server_errors += 1;
        match self.server_errors {
            // Without an image to blame, it is an outage.
            _ if !self.showed_images => Step::GiveUp,
            1 => Step::Wait,
            2 => Step::Amend(rejection),
            _ => Step::GiveUp,
        }
    }

    fn treated(&self, images: impl IntoIterator<Item = Digest>, treatment: Treatment) -> Lesson {
        let mut lesson = self.lesson.clone();
        images.into_iter().for_each(|image| lesson.treat(image, treatment));
        lesson
    }
}

impl Docket {
    fn file(&self, case: Case, rejection: Option<Rejection>) {
        let mut waiting = lock(&self.0);
        waiting.truncate(MAX_WAITING_CASES - 1);
        waiting.push_front(Waiting { case, rejection, since: Instant::now() });
    }

    fn take(&self, target: &Target, subject: &Subject<'_>) -> Option<Waiting> {
        let mut waiting = lock(&self.0);
        waiting.retain(|waiting| waiting.since.elapsed() < CASES_WAIT);
        let index =
            waiting.iter().position(|Waiting { case, .. }| case.target == *target && subject.has(case.newest))?;
        waiting.remove(index)
    }
}
