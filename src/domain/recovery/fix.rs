//! The fixes for a refusal, each with what showed it and how long it holds.

use std::{collections::HashSet, time::Duration};

use super::{
    Class, Hint, Refusal, SentAttachment, Situation, feature::Feature, guess, probe_results::ProbeResults,
    refusal::Fingerprint, search::Conclusion,
};
use crate::domain::{
    attachment::AttachmentKind,
    dialect::Role,
    provider::{Finding, Workaround},
};

/// A fix that is in doubt holds this long for its conversation. Then the original form is tried again.
pub(super) const BRIEFLY: Duration = Duration::from_secs(10 * 60);

/// A fix holds longer if it loses nothing, or if finding it again takes large probes.
const A_DAY: Duration = Duration::from_secs(24 * 3600);

/// A fix with this lifetime is dropped as soon as the model has answered.
const UNTIL_ANSWERED: Duration = Duration::ZERO;

#[derive(Debug)]
pub(super) struct Fix {
    pub findings: Vec<Finding>,
    pub basis: Basis,
    /// The refusal that it is meant to heal.
    pub refusal: Fingerprint,
    /// What becomes of it once the model has answered.
    pub keep: Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    /// Probes showed a rule about all attachments.
    Rule,
    /// Probes showed that particular attachments are refused.
    Attachments,
    /// Only the refusal suggests it, so it is withdrawn if that comes back.
    Untested,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Keep {
    /// It is stored. The evidence is in words for `pixgate models`.
    AsLesson {
        evidence: String,
    },
    InConversation(Duration),
}

/// The fixes that need no probe, in the order in which to try them.
///
/// `is_same_request` is false if the refused request was an earlier try of the client, whose text may have changed since.
pub(super) fn untested(refusal: &Refusal, may_probe: bool, is_same_request: bool, at: &Situation<'_>) -> Vec<Fix> {
    let temporary = |findings, lasts| Fix::temporary(findings, Basis::Untested, lasts, refusal);
    let stored = |findings, evidence| Fix::stored(findings, Basis::Untested, evidence, refusal, at);
    let mut fixes = match refusal.class {
        Class::Unrelated => {
            let blamed = refusal.expansions_to_blame(at.sent);
            // A document's base64 may be longer still than its pages, so the images are first tried alone.
            let fix = |with_documents: bool| {
                let chosen = blamed.iter().filter(|(_, kind)| with_documents || !kind.is_document());
                temporary(chosen.map(|(id, _)| Finding::Workaround(*id, Workaround::NoExpansion)).collect(), A_DAY)
            };
            vec![fix(false), fix(true)]
        }
        Class::BoundThinking => {
            let block_turn = refusal.paths.first().and_then(|path| path.split(['.', '[', ']']).nth(1)?.parse().ok());
            // An edit after the thinking block cannot have invalidated it.
            let is_our_doing =
                at.sent.first_edited_turn.is_some_and(|edited| edited <= block_turn.unwrap_or(usize::MAX));
            vec![temporary(is_our_doing.then_some(Finding::DropBoundThinking).into_iter().collect(), UNTIL_ANSWERED)]
        }
        Class::ContentPolicy => {
            let evidence = "two requests with it were refused on content policy, and one without it was answered";
            let fix = |findings| if is_same_request { stored(findings, evidence) } else { temporary(findings, A_DAY) };
            guess::for_policy(refusal, at.sent, at.memory).into_iter().map(fix).collect()
        }
        Class::Invalid if at.sent.has_only_text_parts() && !at.sent.has_illegal_messages => {
            let evidence = "a request with lists of text parts was refused, and was answered with strings";
            vec![stored(vec![Finding::NoContentLists], evidence)]
        }
        Class::Invalid | Class::Failed => {
            let due = at.knowledge.own_guesses(refusal, at.sent).into_iter().map(|lesson| lesson.finding.clone());
            let stated = "the error stated this limit, the request exceeded it, and one within it was answered";
            let mut borrowed = borrowed(refusal, at);
            borrowed.retain(|finding| !takes_all_images(finding));
            let mend = at.sent.has_illegal_messages.then_some(Finding::StrictMessages);
            let mut fixes = vec![
                stored(due.collect(), BORROWED),
                stored(stated_limit(refusal, at).into_iter().collect(), stated),
                stored(mend.into_iter().collect(), "it was answered once its messages were mended"),
                temporary(shared(refusal, at), BRIEFLY),
                stored(borrowed, BORROWED),
            ];
            if !may_probe {
                fixes.extend(guess::from_text(refusal, at.sent).into_iter().map(|guess| temporary(guess, BRIEFLY)));
            }
            fixes
        }
    };
    fixes.retain(|fix| !fix.findings.is_empty());
    fixes
}

const BORROWED: &str = "an earlier lesson suggested this, and the request was answered with it";

/// The fix that another scope's "text-only" suggests. It is tried only after a known-good image has been refused.
pub(super) fn borrowed_text_only(refusal: &Refusal, at: &Situation<'_>) -> Option<Fix> {
    let mut findings = borrowed(refusal, at);
    findings.retain(takes_all_images);
    let evidence =
        "a known-good image was refused, as an earlier lesson suggested, and the request was answered without images";
    findings.contains(&Finding::Sees(false)).then(|| Fix::stored(findings, Basis::Untested, evidence, refusal, at))
}

/// What the same refusal has taught in other scopes, unless this scope's own traffic speaks against it.
fn borrowed(refusal: &Refusal, at: &Situation<'_>) -> Vec<Finding> {
    let mut findings = at.knowledge.other_guesses(refusal, at.sent);
    findings.retain(|finding| !is_contradicted(finding, at));
    findings
}

fn takes_all_images(finding: &Finding) -> bool {
    matches!(finding, Finding::Sees(false) | Finding::FailsOnImages)
}

/// What another request's probes have just found for this refusal. That request stores it, if it is to be stored.
pub(super) fn shared(refusal: &Refusal, at: &Situation<'_>) -> Vec<Finding> {
    let findings = at.memory.investigation(refusal.fingerprint, at.now).map(|investigation| &investigation.findings);
    findings.filter(|findings| findings.iter().any(|own| at.sent.breaks(own))).cloned().unwrap_or_default()
}

/// The limit that `refusal` states, if the request exceeds it.
pub(super) fn stated_limit(refusal: &Refusal, at: &Situation<'_>) -> Option<Finding> {
    let (quantity, limit) = refusal.stated_limit.filter(|_| !refusal.is_temporary)?;
    Some(Feature::Amount(quantity, limit).finding(at.sent.dialect)).filter(|finding| at.sent.breaks(finding))
}

/// The fixes that follow from `conclusion`, least loss first.
pub(super) fn concluded(conclusion: &Conclusion, refusal: &Refusal, at: &Situation<'_>) -> Vec<Fix> {
    let attachments = &at.sent.attachments;
    // A fault that lasts as long as the probes do looks like a rule. A hang-up has no words that could say so.
    let may_pass = refusal.is_temporary && !refusal.is_hang_up;
    let fix = |findings, basis, evidence, is_in_doubt| {
        if is_in_doubt || may_pass {
            Fix::temporary(findings, basis, BRIEFLY, refusal)
        } else {
            Fix::stored(findings, basis, evidence, refusal, at)
        }
    };
    match *conclusion {
        Conclusion::AttachmentsAccepted => Vec::new(),
        Conclusion::AcceptedFromUser => {
            let positions = at.sent.other_roles().map(|role| Feature::Role(role).finding(at.sent.dialect));
            vec![Fix::temporary(positions.collect(), Basis::Untested, A_DAY, refusal)]
        }
        Conclusion::TextOnly { by_failure } => {
            let findings = by_failure.then_some(Finding::FailsOnImages).into_iter().chain([Finding::Sees(false)]);
            let evidence = "three known-good images were refused, and text was accepted after them";
            vec![fix(findings.collect(), Basis::Rule, evidence, refusal.is_hang_up)]
        }
        Conclusion::Feature(feature) => {
            let evidence = match feature {
                Feature::Amount(..) => "this much was accepted, and a probe that went further was refused",
                Feature::Kind(_) => "a known-good file of this kind was refused, and text was accepted after it",
                _ => "a known-good image was refused in this way, and accepted otherwise",
            };
            let finding = feature.finding(at.sent.dialect);
            let is_in_doubt = finding.is_implausible();
            vec![fix(vec![finding], Basis::Rule, evidence, is_in_doubt)]
        }
        Conclusion::File(index) => {
            let file = &attachments[index];
            let for_file = |finding: Finding| {
                // A provider may refuse a new link only until it has processed the upload, or the link's host is back.
                let is_new_link = file.is_link && file.in_current_turn && finding != Finding::NoRemoteUrls;
                let is_in_doubt =
                    is_new_link || (!file.is_link && at.memory.has_just_accepted_attachment(file, at.now));
                fix(vec![finding], Basis::Attachments, "it was refused by itself", is_in_doubt)
            };
            workarounds(file, refusal).into_iter().map(for_file).collect()
        }
        Conclusion::Together => {
            let older_half: Vec<_> = attachments[..attachments.len() / 2].iter().map(|own| own.id).collect();
            vec![Fix::temporary(guess::for_each(&older_half, Workaround::Drop), Basis::Attachments, A_DAY, refusal)]
        }
    }
}

/// What to try for one attachment that is refused by itself, least loss first.
fn workarounds(attachment: &SentAttachment, refusal: &Refusal) -> Vec<Finding> {
    let workaround = |workaround| Finding::Workaround(attachment.id, workaround);
    let mut findings = Vec::new();
    // For an image, a test image has already shown that its position is accepted.
    if attachment.role != Role::User && attachment.kind != AttachmentKind::Image {
        findings.push(workaround(Workaround::Move));
    }
    if !attachment.is_link {
        findings.push(workaround(Workaround::Reencode));
    } else if refusal.hints.contains(&Hint::NoUrls) {
        findings.push(Finding::NoRemoteUrls);
    }
    findings.push(workaround(Workaround::Omit));
    findings
}

/// When the probes have run out and two attachments needed the same workaround, the others like them get it too. A long
/// history can hold more expired links than probes could ever test one by one.
pub(super) fn for_the_rest(
    refusal: &Refusal,
    fixes: &[Fix],
    results: &ProbeResults,
    at: &Situation<'_>,
) -> Option<Fix> {
    let proven = fixes.iter().filter(|fix| fix.basis == Basis::Attachments).flat_map(|fix| &fix.findings);
    let count = |wanted| {
        proven
            .clone()
            .filter(|finding| matches!(finding, Finding::Workaround(_, workaround) if *workaround == wanted))
            .count()
    };
    let accepted: HashSet<_> = results.accepted_attachments().collect();
    let not_yet_accepted = at.sent.attachments.iter().filter(|attachment| !accepted.contains(&attachment.version()));

    let omits = count(Workaround::Omit);
    let reencodes = count(Workaround::Reencode);
    let workaround = |attachment: &SentAttachment| {
        // An inline image or a document is never lost on a guess.
        let workaround =
            if attachment.is_link || matches!(attachment.kind, AttachmentKind::Audio | AttachmentKind::Video) {
                (omits >= 2).then_some(Workaround::Omit)
            } else {
                (reencodes >= omits + 2).then_some(Workaround::Reencode)
            };
        Some(Finding::Workaround(attachment.id, workaround?))
    };
    let findings: Vec<_> = not_yet_accepted.filter_map(workaround).collect();
    (!findings.is_empty()).then(|| Fix::temporary(findings, Basis::Untested, BRIEFLY, refusal))
}

/// Whether a recently answered request had what `finding` avoids. A part of the provider may then only be down.
fn is_contradicted(finding: &Finding, at: &Situation<'_>) -> bool {
    at.memory.accepted_features(at.now).any(|feature| feature.breaks(finding, at.sent.dialect))
}

impl Fix {
    /// A fix that becomes a lesson, unless recent traffic contradicts it.
    fn stored(findings: Vec<Finding>, basis: Basis, evidence: &str, refusal: &Refusal, at: &Situation<'_>) -> Self {
        if findings.iter().any(|finding| is_contradicted(finding, at)) {
            return Self::temporary(findings, basis, BRIEFLY, refusal);
        }
        let cause = if refusal.is_in_body {
            "an error inside a response".to_owned()
        } else {
            format!("status {}", refusal.status)
        };
        let keep = Keep::AsLesson { evidence: format!("after {cause}, {evidence}") };
        Self { findings, basis, refusal: refusal.fingerprint, keep }
    }

    fn temporary(findings: Vec<Finding>, basis: Basis, lasts: Duration, refusal: &Refusal) -> Self {
        Self { findings, basis, refusal: refusal.fingerprint, keep: Keep::InConversation(lasts) }
    }

    pub fn is_proven(&self) -> bool {
        self.basis != Basis::Untested
    }
}
