//! One row for each transition. A row gives the events so far, and the step and the phase that the last one leads to.

use std::sync::Arc;

use super::*;
use crate::domain::{
    attachment::{AttachmentKind, Format, Size},
    dialect::{Dialect, Role},
    provider::{KeyId, Limit, ModelKey, Scope},
    recovery::{Owner, SentAttachment, SentImage, StoredLesson},
};

#[derive(Clone, Copy, Debug)]
enum Happens {
    /// A try of the client begins, and its request has been rewritten.
    Try,
    /// The request has been rewritten, and has changed if the lesson has.
    Rewritten,
    /// The config has kept the lesson from changing the request.
    Overridden,
    Located,
    Waited,
    Request(Says),
    Late(Says),
    Probe(Says),
    /// Another request begins to probe for the vague refusal, finds a limit on images, or leaves.
    OtherLeads,
    OtherFinds,
    OtherLeaves,
    /// The vague refusal has taught this key, an hour ago, or another key.
    OwnLessonIsDue,
    OtherKeyIsTextOnly,
}

#[derive(Clone, Copy, Debug)]
enum Says {
    Yes,
    Nothing,
    No(u16, &'static str),
}

use Happens::*;
use Says::*;

const VAGUE: Says = No(400, "Error 1210");
const OTHER: Says = No(400, "Unknown field");
const STATED: Says = No(400, "At most 1 image");
const WITH_PATH: Says = No(400, "messages.0.content.0: bad");
const POLICY: Says = No(400, "Flagged by moderation");
const OUTAGE: Says = No(500, "Oops");
const RATE: Says = No(429, "Slow down");
const CONTEXT: Says = No(400, "The prompt is too long");

/// These lead to the conclusion that the model is text-only.
fn text_only() -> Vec<Happens> {
    [&[Try, Request(VAGUE), Probe(Yes)][..], &[Probe(VAGUE); 7], &[Probe(Yes)]].concat()
}

#[test]
fn each_event_leads_to_its_step_and_phase() {
    let after_text_only = |more: &[Happens]| [&text_only()[..], more].concat();
    let rows: &[(&[Happens], &str, &str)] = &[
        // From Idle and Trying
        (&[Try], "Send", "Trying"),
        (&[Try, Request(Yes)], "Finish 0", "Idle"),
        (&[Try, Request(Nothing)], "GiveUp(Unrelated, LastReply)", "Idle"),
        (&[Try, Request(RATE)], "GiveUp(Unrelated, LastReply)", "Idle"),
        (&[Try, Request(OUTAGE)], "GiveUp(FirstFailure, LastReply)", "Idle"),
        (&[Try, Request(OUTAGE), Try, Request(OUTAGE)], "Probe", "Probing"),
        (&[Try, Request(POLICY)], "GiveUp(FirstOnPolicy, LastReply)", "Idle"),
        (&[Try, Request(POLICY), Try, Request(POLICY)], "Rewrite", "Fixing"),
        (&[Try, Request(Yes), Try, Request(VAGUE)], "GiveUp(JustAccepted, FirstReply)", "Idle"),
        (&[Try, Request(VAGUE)], "Probe", "Probing"),
        (&[Try, Request(STATED)], "Rewrite", "Fixing"),
        (&[Try, Request(WITH_PATH)], "Locate", "Locating"),
        (&[Try, Late(VAGUE)], "GiveUp(Deferred, FirstReply)", "Deferred"),
        (&[OtherLeads, Try, Request(VAGUE)], "Wait", "Waiting"),
        (&[OwnLessonIsDue, Try, Request(VAGUE)], "Rewrite", "Fixing"),
        (&[OwnLessonIsDue, Try, Request(OTHER)], "Probe", "Probing"),
        // From Locating and Waiting
        (&[Try, Request(WITH_PATH), Located], "Probe", "Probing"),
        (&[OtherLeads, Try, Request(VAGUE), Waited], "Wait", "Waiting"),
        (&[OtherLeads, Try, Request(VAGUE), OtherFinds, Waited], "Rewrite", "Fixing"),
        (&[OtherLeads, Try, Request(VAGUE), OtherLeaves, Waited], "Probe", "Probing"),
        // From Probing
        (&[Try, Request(VAGUE), Probe(Yes)], "Probe", "Probing"),
        (&[Try, Request(VAGUE), Probe(VAGUE)], "GiveUp(ControlRefused, FirstReply)", "Idle"),
        (&[Try, Request(VAGUE), Probe(OTHER)], "GiveUp(NothingHelps, FirstReply)", "Idle"),
        (&[Try, Request(VAGUE), Probe(OUTAGE)], "GiveUp(ProbeUnclear, FirstReply)", "Deferred"),
        (&[Try, Request(VAGUE), Probe(RATE)], "GiveUp(ProbeUnclear, FirstReply)", "Deferred"),
        (&[Try, Request(VAGUE), Probe(Yes), Probe(Yes)], "GiveUp(AttachmentsAccepted, FirstReply)", "Idle"),
        (&[Try, Request(VAGUE), Probe(Yes), Probe(POLICY)], "GiveUp(NothingHelps, FirstReply)", "Idle"),
        (&[&text_only()[..8], &[Probe(Yes)]].concat(), "GiveUp(Inconsistent, FirstReply)", "Idle"),
        (&text_only(), "Rewrite", "Fixing"),
        (&[OtherKeyIsTextOnly, Try, Request(VAGUE), Probe(VAGUE)], "Rewrite", "Fixing"),
        (&[OtherKeyIsTextOnly, Try, Request(VAGUE), Probe(Yes)], "Probe", "Probing"),
        // From Fixing, and from Trying with a fix
        (&after_text_only(&[Rewritten]), "Send", "Trying"),
        (&after_text_only(&[Overridden]), "GiveUp(OverriddenByConfig, FirstReply)", "Idle"),
        (&after_text_only(&[Rewritten, Request(Yes)]), "Finish 1", "Idle"),
        (&after_text_only(&[Rewritten, Request(OTHER)]), "GiveUp(NoAttachments, FirstReply)", "Idle"),
        (&after_text_only(&[Rewritten, Request(RATE), Try, Request(Yes)]), "Finish 1", "Idle"),
        (&after_text_only(&[Rewritten, Request(CONTEXT), Try, Request(Yes)]), "Finish 0", "Idle"),
        (&after_text_only(&[Rewritten, Request(CONTEXT), Try, Request(VAGUE), Probe(VAGUE)]), "Rewrite", "Fixing"),
        (&[Try, Request(STATED), Rewritten, Request(STATED)], "Rewrite", "Withdrawing"),
        // From Withdrawing
        (&[Try, Request(STATED), Rewritten, Request(STATED), Rewritten], "Probe", "Probing"),
        // From Deferred, Restoring and TryingLast
        (&[Try, Late(VAGUE), Try], "Probe", "Probing"),
        (&[Try, Late(STATED), Try], "Rewrite", "Fixing"),
        (&[Try, Late(VAGUE), Try, Probe(RATE)], "Send", "TryingLast"),
        (&[Try, Late(VAGUE), Try, Probe(RATE), Late(VAGUE)], "GiveUp(ProbeUnclear, FirstReply)", "Deferred"),
        (&[Try, Late(VAGUE), Try, Probe(VAGUE), Late(VAGUE)], "GiveUp(AlreadyInvestigated, FirstReply)", "Idle"),
        (&[Try, Late(STATED), Try, Rewritten, Late(VAGUE), Try, Probe(VAGUE)], "Rewrite", "Restoring"),
        (&[Try, Late(STATED), Try, Rewritten, Late(VAGUE), Try, Probe(VAGUE), Rewritten], "Send", "TryingLast"),
        // A client that leaves
        (&[Try, Request(VAGUE), Try], "Send", "Trying"),
    ];
    for &(story, step, phase) in rows {
        assert_eq!(play(story), [step, phase], "{story:?}");
    }
}

/// Returns the last step and the name of the phase.
fn play(story: &[Happens]) -> [String; 2] {
    let now = Instant::now();
    let scope = Scope { model: ModelKey::default(), key: Some(KeyId::NONE), dialect: Dialect::Responses };
    let mut knowledge = Knowledge::new(scope.clone(), Vec::new(), 3600);
    let (mut recovery, mut memory) = (Recovery::default(), ModelMemory::default());
    let mut sent = request(&Lesson::default());
    let Reply::Refused(Refusal { fingerprint: vague, .. }) = reply(VAGUE) else { unreachable!() };
    let one_image = Finding::Limit(Limit::MaxImages, 1);
    let mut step = Step::Send;
    for &happens in story {
        let event = match happens {
            Try | Rewritten => {
                if matches!(happens, Try) {
                    recovery.end_try(&mut memory);
                    recovery.start_try(Route::WithProbes, now);
                }
                sent = request(&recovery.lesson(&knowledge));
                Event::Rewritten
            }
            Overridden => Event::Rewritten,
            Located => Event::Located(vec![sent.attachments[0].id]),
            Waited => Event::Waited,
            Request(says) => Event::Replied(reply(says)),
            Late(says) => Event::RepliedLate(reply(says)),
            Probe(says) => Event::Probed(reply(says)),
            OtherLeads | OtherFinds | OtherLeaves => {
                let investigation = match happens {
                    OtherLeads => Some(Investigation { findings: Vec::new(), ended_at: None }),
                    OtherFinds => Some(Investigation { findings: vec![one_image.clone()], ended_at: None }),
                    _ => None,
                };
                memory.set_investigation(vague, investigation);
                continue;
            }
            OwnLessonIsDue | OtherKeyIsTextOnly => {
                let (key, finding) = match happens {
                    OwnLessonIsDue => (KeyId::NONE, one_image.clone()),
                    _ => (KeyId::of(vec![b"other"]), Finding::Sees(false)),
                };
                let (model, owner, evidence) = (ModelKey::default(), Owner::Key(key, scope.dialect), String::new());
                let lesson =
                    StoredLesson { model, owner, finding, evidence, refusal: Some(vague), since: 0, until: 3600 };
                knowledge = Knowledge::new(scope.clone(), vec![Arc::new(lesson)], 3600);
                continue;
            }
        };
        step = recovery.next(event, &mut Situation { sent: &sent, knowledge: &knowledge, memory: &mut memory, now });
    }
    let name = |debug: String| debug.split('(').next().unwrap().to_owned();
    let step = match step {
        Step::GiveUp(..) => format!("{step:?}"),
        Step::Finish(changes) => format!("Finish {}", changes.learned.len()),
        _ => name(format!("{step:?}")),
    };
    [step, name(format!("{:?}", recovery.phase))]
}

fn reply(says: Says) -> Reply {
    match says {
        Yes => Reply::Answered,
        Nothing => Reply::Unclear,
        No(status, message) => Reply::Refused(Refusal::read(status, message.as_bytes())),
    }
}

/// A request with two small images, as far as `lesson` leaves them.
fn request(lesson: &Lesson) -> Sent {
    let image = |id: Digest| SentAttachment {
        id,
        source: id,
        name: None,
        kind: AttachmentKind::Image,
        turn: 0,
        in_current_turn: true,
        role: Role::User,
        detail: None,
        is_link: false,
        bytes: 500,
        images: vec![SentImage { format: Format::Png, size: Size::new(64, 64), bytes: 500, animated: false }],
    };
    let count = if lesson.sees == Some(false) { 0 } else { lesson.limits.max_images.unwrap_or(2) };
    let ids = [b"1", b"2"].map(|file| Digest::of(file)).into_iter().filter(|id| lesson.workaround(id).is_none());
    let attachments = ids.take(count).map(image).collect();
    Sent {
        dialect: Dialect::Responses,
        bytes: 2000,
        has_tools: false,
        expanded: Vec::new(),
        has_illegal_messages: false,
        first_edited_turn: None,
        attachments,
    }
}
