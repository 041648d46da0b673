//! What happens to the attachments of a request.

mod clicks;
mod contracts;
mod conversion;
mod describe;
mod describer_faults;
mod describer_input;
#[cfg(feature = "pdf")]
mod documents;
mod expansions;
mod fidelity;
mod history;
mod images;
mod lessons;
mod local_servers;
mod losses;
mod probes;
mod recordings;
mod recovery;
mod refused_streams;
mod snapshots;
mod transcripts;
mod wrappings;
