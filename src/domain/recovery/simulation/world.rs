//! A simulated proxy, which does for each request what `server::proxy::exchange` does, and checks the bounds.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::{
    conversation::{Conversation, probe_request},
    provider::{Provider, Wording},
};
use crate::domain::{
    provider::{Finding, KeyId, Lesson, ModelKey, Scope},
    recovery::{
        Event, Knowledge, MemoryKey, ProbeContent, Recovery, RecoveryMemory, Reply, Route, Sent, Situation, Step,
        StoredLesson,
        machine::{MAX_PROBES, MAX_RETRIES},
    },
};

/// One conversation with one provider, and everything that the proxy keeps about them.
pub struct World {
    seed: u64,
    pub rng: Rng,
    pub conversation: Conversation,
    pub provider: Provider,
    pub key: &'static str,
    pub route: Route,
    /// Every reply comes too late for a retry, as it does over WebSocket.
    pub replies_late: bool,
    pub store: Vec<Arc<StoredLesson>>,
    pub memory: RecoveryMemory,
    start: Instant,
    pub elapsed: Duration,
    pub cost: Cost,
    /// The lesson that the last answered request was written with.
    pub answered_with: Lesson,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub sends: usize,
    pub probes: usize,
    /// The probes that were accepted, and the real attachments in those.
    pub billed: usize,
    pub billed_real_files: usize,
}

/// One request of a client.
struct Exchange {
    key: MemoryKey,
    knowledge: Knowledge,
    recovery: Recovery,
    sent: Sent,
    event: Event,
    sends: u8,
    probes: u8,
}

impl World {
    pub fn random(seed: u64, rule_count: usize, status: u16) -> Self {
        let mut rng = Rng::with_seed(seed);
        let conversation = Conversation::random(&mut rng);
        let rules = (0..rule_count).map(|_| conversation.random_broken_rule(&mut rng)).collect();
        let wording = *rng.choice(&[Wording::True, Wording::Misleading, Wording::Meaningless]).unwrap();
        Self {
            seed,
            rng,
            conversation,
            provider: Provider::new(rules, wording, status),
            key: "first",
            route: Route::WithProbes,
            replies_late: false,
            store: Vec::new(),
            memory: RecoveryMemory::default(),
            start: Instant::now(),
            elapsed: Duration::ZERO,
            cost: Cost::default(),
            answered_with: Lesson::default(),
        }
    }

    pub fn tries_until_answered(&mut self, max_tries: usize) -> Option<usize> {
        (1..=max_tries).find(|_| self.try_side_by_side(1) == 1)
    }

    /// Returns the number of the try that was answered.
    pub fn heal(&mut self, max_tries: usize) -> usize {
        self.tries_until_answered(max_tries).unwrap_or_else(|| panic!("{self}: no answer"))
    }

    /// The sends and the probes of one request, which must be answered.
    pub fn cost_of_a_turn(&mut self) -> (usize, usize) {
        let before = self.cost;
        self.heal(1);
        (self.cost.sends - before.sends, self.cost.probes - before.probes)
    }

    /// Sends the conversation `count` times at once, with their steps in random order. Returns how many were answered.
    pub fn try_side_by_side(&mut self, count: usize) -> usize {
        self.elapsed += Duration::from_secs(5);
        let mut open: Vec<_> = (0..count).map(|_| self.begin()).collect();
        let mut answered = 0;
        for _ in 0..count * 200 {
            let mut exchange = open.swap_remove(if count == 1 { 0 } else { self.rng.usize(..open.len()) });
            match self.step(&mut exchange) {
                None => open.push(exchange),
                Some(is_answered) => {
                    answered += usize::from(is_answered);
                    self.memory.put(&exchange.key, exchange.recovery, self.start + self.elapsed);
                }
            }
            if open.is_empty() {
                return answered;
            }
        }
        panic!("{self}: the try does not end");
    }

    pub fn findings(&self) -> Vec<&Finding> {
        self.store.iter().map(|lesson| &lesson.finding).collect()
    }

    /// No finding is wider than the truth, and the next turn needs no recovery.
    pub fn assert_healed(&mut self) {
        for finding in self.findings() {
            assert!(self.provider.bears_out(finding), "{self}: {finding:?} is wrong");
        }
        self.provider.outage_chance = 0.0;
        self.provider.outage_left = 0;
        assert_eq!(self.cost_of_a_turn(), (1, 0), "{self}");
    }

    fn begin(&mut self) -> Exchange {
        let key = Some(KeyId::of(vec![self.key.as_bytes()]));
        let scope = Scope { model: ModelKey::default(), key, dialect: self.conversation.dialect };
        let knowledge = Knowledge::new(scope.clone(), self.store.clone(), self.elapsed.as_secs());
        let key = MemoryKey { scope, counts_tokens: self.route == Route::CountsTokens };
        let now = self.start + self.elapsed;
        let mut recovery = self.memory.take(&key, self.conversation.attachments.iter().map(|own| own.id), now);
        recovery.start_try(self.route, now);
        let sent = self.conversation.rewritten(&recovery.lesson(&knowledge));
        Exchange { key, knowledge, recovery, sent, event: Event::Rewritten, sends: 0, probes: 0 }
    }

    /// Returns whether the model answered, once the exchange is over.
    fn step(&mut self, exchange: &mut Exchange) -> Option<bool> {
        let Exchange { key, knowledge, recovery, sent, event, sends, probes } = exchange;
        let lesson = recovery.lesson(knowledge);
        let at = &mut Situation { sent, knowledge, memory: self.memory.model(key), now: self.start + self.elapsed };
        *event = match recovery.next(std::mem::replace(event, Event::Waited), at) {
            Step::Rewrite => {
                *sent = self.conversation.rewritten(&recovery.lesson(knowledge));
                Event::Rewritten
            }
            // The path in an error always leads to the first attachment, which is seldom the cause.
            Step::Locate(_) => Event::Located(sent.attachments.iter().take(1).map(|own| own.id).collect()),
            Step::Wait(_) => Event::Waited,
            Step::Probe(probe) => {
                let request = probe_request(&probe, self.conversation.request(sent, &lesson));
                let reply = self.provider.reply(&request, &mut self.rng);
                let real = probe.attachments.iter().filter(|own| matches!(own.content, ProbeContent::Real(_)));
                *probes += 1;
                assert!(*probes <= MAX_PROBES, "{self}: too many probes");
                self.cost.probes += 1;
                self.cost.billed += usize::from(reply == Reply::Answered);
                self.cost.billed_real_files += if reply == Reply::Answered { real.count() } else { 0 };
                Event::Probed(reply)
            }
            Step::Send => {
                assert!(*sends <= if self.replies_late { 0 } else { MAX_RETRIES }, "{self}: too many retries");
                *sends += 1;
                self.cost.sends += 1;
                let reply = self.provider.reply(&self.conversation.request(sent, &lesson), &mut self.rng);
                if self.replies_late { Event::RepliedLate(reply) } else { Event::Replied(reply) }
            }
            Step::GiveUp(..) => {
                assert!(*sends > 0, "{self}: the request was never sent");
                return Some(false);
            }
            Step::Finish(changes) => {
                self.store.retain(|stored| !changes.disproved.contains(stored));
                for new in changes.learned {
                    self.store.retain(|old| (old.owner, old.finding.subject()) != (new.owner, new.finding.subject()));
                    self.store.push(new.into());
                }
                self.answered_with = lesson;
                return Some(true);
            }
        };
        None
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Provider { rules, wording, .. } = &self.provider;
        let count = self.conversation.attachments.len();
        write!(
            f,
            "seed {}, {count} attachments, {wording:?} wording, {rules:?}, learned {:?}",
            self.seed,
            self.findings()
        )
    }
}
