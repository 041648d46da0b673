//! Finds out by experiment why a provider refused a request, and what to change so that it goes through.
//!
//! An error's text is only a hint: many errors do not name their cause, and some name a wrong one. So [`Recovery`] asks
//! for probes, which are small requests without the user's text, until one difference explains the refusal. It is a
//! pure state machine. `server::proxy::exchange` does its I/O, and `simulation` tests it without any.
//!
//! | File | Job |
//! |---|---|
//! | `reply`, `aws_events`, `refusal`, `stated`, `envelope`, `echo` | Read what the provider answered |
//! | `sent`, `feature` | Describe what the provider was sent |
//! | `machine` | Decides each step of one conversation's recovery, within the budgets |
//! | `search`, `probe_results`, `probe` | Choose the next probe, or draw the conclusion |
//! | `fix`, `guess` | Choose the change to the request, and how long it is kept |
//! | `knowledge` | Decides to whom a stored lesson applies, and until when |
//! | `memory` | Remembers recent traffic, to spare probes |
//! | `stop` | Says why no more was done |

mod aws_events;
mod breaks;
mod echo;
mod envelope;
mod feature;
mod fix;
mod guess;
mod knowledge;
mod machine;
mod memory;
mod probe;
mod probe_results;
mod refusal;
mod reply;
mod search;
mod sent;
#[cfg(test)]
mod simulation;
mod stated;
mod stop;

pub use breaks::{Break, ErrorSearch};
pub use knowledge::{Knowledge, LessonChanges, Owner, StoredLesson};
pub use machine::{Event, Recovery, RecoverySettings, Route, Situation, Step};
pub use memory::{MemoryKey, ModelMemory, RecoveryMemory};
pub use probe::{Probe, ProbeAttachment, ProbeContent, TestImage};
pub use refusal::{Class, Hint, Refusal};
pub use reply::{Reply, ReplyReader};
pub use sent::{Sent, SentAttachment, SentImage};
pub use stop::{ClientGets, StopReason};
