//! Why recovery did no more about a refusal. The inspector and the log give this reason.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Unrelated,
    NoAttachments,
    FirstOnPolicy,
    FirstFailure,
    JustAccepted,
    AlreadyInvestigated,
    ControlRefused,
    AttachmentsAccepted,
    ProbeUnclear,
    Inconsistent,
    OverriddenByConfig,
    NothingHelps,
    /// The work goes on with the client's next try.
    Deferred,
}

/// Which reply the client gets when recovery gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientGets {
    /// No change helped, so the client learns what was wrong with its own request.
    FirstReply,
    /// The client can act on it, as on a rate limit, an outage or a full context.
    LastReply,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unrelated => "the attachments are not the cause",
            Self::NoAttachments => "no attachment was left in the request",
            Self::FirstOnPolicy => "if that happens again, the attachment becomes a note",
            Self::FirstFailure => "pixgate takes one failure for an outage, and investigates a second",
            Self::JustAccepted => "the same attachments were accepted just before",
            Self::AlreadyInvestigated => "pixgate found no fix for this error a moment ago",
            Self::ControlRefused => "a probe without attachments was refused too, so they are not the cause",
            Self::AttachmentsAccepted => "probes showed that the attachments are not the cause",
            Self::ProbeUnclear => "a probe met an outage or got no clear reply",
            Self::Inconsistent => "the provider both refused and accepted the same probe, so it refuses at random",
            Self::OverriddenByConfig => "probes found the cause, but the config rules out its fix",
            Self::NothingHelps => "no change to the attachments helped",
            Self::Deferred => "pixgate goes on with this when the client tries again",
        })
    }
}
