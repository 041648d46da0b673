//! What pixgate does on a request's behalf: the stage that it is at, and the requests of its own that it makes.

use serde::{Deserialize, Serialize};

use crate::util::text::counted;

/// What a request that has no outcome yet is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Receiving,
    AskingAboutModel,
    Preparing,
    Transcribing,
    Describing,
    Probing,
    Sending,
}

/// One request of pixgate's own to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnCall {
    pub kind: CallKind,
    pub payer: Payer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Description,
    /// A recording counts once, however many pieces it is sent in.
    Transcript,
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payer {
    ClientKey,
    /// The key that the config's `auxiliary` section names.
    ConfiguredKey,
    /// The call had no key, or was a probe that got no answer.
    Nobody,
}

/// This is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallCounts {
    pub descriptions: u64,
    pub transcripts: u64,
    pub probes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallsByPayer {
    pub client_key: CallCounts,
    pub configured_key: CallCounts,
    pub unbilled: CallCounts,
}

impl CallCounts {
    pub fn count(&mut self, kind: CallKind) {
        *match kind {
            CallKind::Description => &mut self.descriptions,
            CallKind::Transcript => &mut self.transcripts,
            CallKind::Probe => &mut self.probes,
        } += 1;
    }

    pub fn add(&mut self, other: Self) {
        self.descriptions += other.descriptions;
        self.transcripts += other.transcripts;
        self.probes += other.probes;
    }

    /// Such as `2 descriptions, 1 probe`. It is `None` if there was no call.
    pub fn in_words(self) -> Option<String> {
        let counts = [(self.descriptions, "description"), (self.transcripts, "transcript"), (self.probes, "probe")];
        let words: Vec<_> =
            counts.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| counted(number, noun)).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }
}

impl CallsByPayer {
    pub fn count(&mut self, call: OwnCall) {
        match call.payer {
            Payer::ClientKey => self.client_key.count(call.kind),
            Payer::ConfiguredKey => self.configured_key.count(call.kind),
            Payer::Nobody => self.unbilled.count(call.kind),
        }
    }
}
