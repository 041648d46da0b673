//! Codecs and parsers run in processes of their own, because a few hundred bytes of SVG can abort a process or hang it,
//! and a thread can contain neither.
//!
//! A worker is this binary, started with a hidden subcommand. It reads jobs from its standard input, each a JSON
//! [`Job`] and a file, and writes each answer to its standard output as a [frame]. A length precedes all three.
//!
//! A worker keeps the last document that it opened. The pool knows which one that is, so the pages of a large PDF are
//! drawn without sending or parsing the file again.
//!
//! [`program`] runs ffmpeg and tesseract under the same caps and in the same kind of sandbox.

mod child;
pub mod confined;
pub mod frame;
mod pool;
mod process;
mod program;
#[cfg(target_os = "linux")]
mod sandbox;

use std::{ops::RangeInclusive, time::Duration};

pub use child::serve;
pub(super) use confined::FramesAnswer;
pub use pool::Pool;
pub(super) use pool::{JobError, WorkerPermit};
pub(super) use process::read_answer;
pub(super) use program::{Program, ProgramError, Running, start_frames, within};
use serde::{Deserialize, Serialize};

use crate::domain::attachment::{Format, Recipe};

/// The name of the hidden subcommand.
pub const COMMAND: &str = "worker";

/// The exit code of a worker whose job used up its processor time.
const OUT_OF_TIME: i32 = 75;

/// On a busy machine, an answer may take this many times its processor time to arrive.
const WALL_CLOCK_FACTOR: u32 = 4;

#[derive(Serialize, Deserialize)]
struct Job {
    task: Task,
    caps: Caps,
}

#[derive(Clone, Serialize, Deserialize)]
enum Task {
    Image(ImageTask),
    /// The file is the text of a payload, still in base64. It is empty if the worker has the document open already.
    Document {
        task: DocumentTask,
        is_open: bool,
    },
}

/// A task whose answer is a `Rendition`, with the data of its images as the frame's blobs.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum ImageTask {
    Render {
        label: Option<Format>,
        recipe: Recipe,
    },
    /// Gives the text of an SVG that could not be drawn.
    Transcribe,
    /// Draws the file, which is the text of a note.
    NoteImage,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum DocumentTask {
    /// The answer is a `Result<Inspection, DocumentProblem>` and the style of the base64.
    Inspect,
    /// The answer is a `Result<Extraction, DocumentProblem>`.
    Extract,
    /// Each page gets an answer of its own, which is a `PdfPage`, and its own share of processor time.
    ReadPages(RangeInclusive<u32>),
    /// The answer is that of an [`ImageTask`].
    DrawPage { number: u32, recipe: Recipe },
}

/// What a worker may use for one answer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Caps {
    pub processor_time: Duration,
    pub memory_bytes: usize,
}

impl Caps {
    /// The caps for work that may take as long as `factor` images.
    #[must_use]
    pub fn times(self, factor: u32) -> Self {
        Self { processor_time: self.processor_time.saturating_mul(factor), ..self }
    }

    fn wall_clock_time(self) -> Duration {
        self.processor_time.saturating_mul(WALL_CLOCK_FACTOR)
    }
}
