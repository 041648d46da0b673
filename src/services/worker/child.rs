//! The worker process. One thread does the jobs, and the main thread ends the process if one takes too long.

use std::{
    io::{self, Read, Write},
    ops::RangeInclusive,
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::{Arc, Mutex, mpsc, mpsc::RecvTimeoutError},
    thread,
    time::Duration,
};

use bytes::Bytes;
use cpu_time::ProcessTime;

use super::{Caps, DocumentTask, ImageTask, Job, OUT_OF_TIME, Task, frame};
use crate::{
    domain::{
        attachment::{Base64Style, FileProblem, Format, ImageInfo, Payload, Rendition},
        document::{DocumentProblem, DocumentType, FileKind, ImageReason},
    },
    media::{
        self,
        document::{Document, PdfPage},
    },
    util::sync::lock,
};

/// This is enough for the deepest chains of references that real drawings have. Deeper ones overflow the stack and end
/// the process.
const STACK_BYTES: usize = 64 << 20;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// All the pages of one job together get this many times the processor time of one page. Later pages stay unread.
const DOCUMENT_TIME_FACTOR: u32 = 10;

/// The pages of one job that follow this much text stay unread.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// Does jobs until standard input ends. `limit_memory` makes any allocation past a total abort the process.
pub fn serve(limit_memory: fn(usize)) -> io::Result<()> {
    lower_priority_and_disable_core_dumps();
    #[cfg(target_os = "linux")]
    super::sandbox::enter();
    let timer = Timer::default();
    let (job_started, jobs) = mpsc::channel();
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn({
        let timer = timer.clone();
        move || do_jobs(&timer, limit_memory, &job_started)
    })?;

    // Processor time, unlike the time of day, is the file's own fault, so running out of it can be remembered.
    for job_ended in jobs {
        while job_ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if timer.has_run_out()? {
                process::exit(OUT_OF_TIME);
            }
        }
    }
    worker.join().unwrap_or_else(|_| Err(io::Error::other("the worker panicked")))
}

/// The proxy needs the processor more urgently than a worker does, and an abort is an expected end for a worker.
pub(super) fn lower_priority_and_disable_core_dumps() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, nice, setrlimit};
        let _ = nice(5);
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    }
}

/// For each job, `job_started` gets a channel that closes when the job ends. An idle worker therefore never wakes up.
fn do_jobs(timer: &Timer, limit_memory: fn(usize), job_started: &mpsc::Sender<mpsc::Receiver<()>>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut open: Option<OpenDocument> = None;
    while let Ok(job) = read_piece(&mut input) {
        let Job { task, caps } = serde_json::from_slice(&job)?;
        if !matches!(task, Task::Document { is_open: true, .. }) {
            open = None;
        }
        limit_memory(usize::MAX);
        let file = read_piece(&mut input)?;
        let file_bytes = open.as_ref().map_or(file.len(), |open| open.payload_bytes);
        limit_memory(caps.memory_bytes.saturating_add(file_bytes));

        let (_running, job_ended) = mpsc::channel();
        timer.start(caps.processor_time)?;
        let _ = job_started.send(job_ended);
        match task {
            Task::Image(task) => write_rendition(|| do_image_task(&task, &file))?,
            Task::Document { task, .. } => {
                open.get_or_insert_with(|| OpenDocument::new(file)).do_task(task, timer, caps)?;
            }
        }
    }
    Ok(())
}

fn do_image_task(task: &ImageTask, file: &[u8]) -> Rendition {
    match task {
        ImageTask::Render { label, recipe } => media::render(file, *label, recipe),
        ImageTask::Transcribe => {
            media::transcribe(file).map_or(Rendition::Omitted(FileProblem::Undecodable), Rendition::Transcribed)
        }
        ImageTask::NoteImage => {
            let image = media::note_image(&String::from_utf8_lossy(file));
            let source = ImageInfo::new(Format::Png, image.size);
            Rendition::Redrawn { source, images: vec![image], undrawn_text: None }
        }
    }
}

/// The document of the last job, or the reason why it did not open.
struct OpenDocument {
    document: Result<Document, DocumentProblem>,
    base64_style: Base64Style,
    payload_bytes: usize,
}

impl OpenDocument {
    fn new(payload: Vec<u8>) -> Self {
        let payload_bytes = payload.len();
        let decoded = Payload::new(payload.into(), None).decode();
        let Ok((file, base64_style)) = decoded else {
            let document = Err(DocumentProblem::BadEncoding);
            return Self { document, base64_style: Base64Style::Sloppy, payload_bytes };
        };
        let on_panic = match FileKind::of_signature(&file) {
            FileKind::Pdf => DocumentProblem::Unreadable(DocumentType::Pdf),
            _ => DocumentProblem::UnknownType,
        };
        let document = unless_it_panics(|| Document::open(file)).unwrap_or(Err(on_panic));
        Self { document, base64_style, payload_bytes }
    }

    fn do_task(&self, task: DocumentTask, timer: &Timer, caps: Caps) -> io::Result<()> {
        let document = self.document.as_ref().map_err(|&problem| problem);
        match task {
            DocumentTask::Inspect => {
                write_answer(&frame::pack(&(document.map(Document::inspection), self.base64_style), &[]))
            }
            DocumentTask::Extract => {
                let extraction = document.and_then(|document| {
                    let on_panic = DocumentProblem::Unreadable(document.inspection().document_type);
                    unless_it_panics(|| document.extract()).unwrap_or(Err(on_panic))
                });
                write_answer(&frame::pack(&extraction, &[]))
            }
            DocumentTask::ReadPages(numbers) => read_pages(document.ok(), numbers, timer, caps),
            DocumentTask::DrawPage { number, recipe } => write_rendition(|| match document {
                Ok(document) => document.draw_page(number, &recipe),
                Err(_) => Rendition::Omitted(FileProblem::Undecodable),
            }),
        }
    }
}

/// Writes exactly one answer for each of the pages.
fn read_pages(document: Option<&Document>, numbers: RangeInclusive<u32>, timer: &Timer, caps: Caps) -> io::Result<()> {
    let started = ProcessTime::try_now()?;
    let mut text_bytes = 0;
    let mut pages = document.map(|document| document.read_pages(numbers.clone()));
    for _ in numbers {
        if text_bytes > MAX_TEXT_BYTES || started.try_elapsed()? > caps.processor_time * DOCUMENT_TIME_FACTOR {
            pages = None;
        }
        timer.start(caps.processor_time)?;
        let answer = match unless_it_panics(|| pages.as_mut()?.next()) {
            Some(page) => page.unwrap_or_else(PdfPage::unread),
            None => {
                // Drawing takes other paths than reading does, so it may still work.
                let mut failed = PdfPage::unread();
                failed.page.image = Some(ImageReason::UnreadableText);
                failed
            }
        };
        text_bytes += answer.page.text.len();
        write_answer(&frame::pack(&answer, &[]))?;
    }
    Ok(())
}

/// The processor time that the answer under way may take. Both threads share it.
#[derive(Clone, Default)]
struct Timer(Arc<Mutex<Option<(ProcessTime, Duration)>>>);

impl Timer {
    fn start(&self, allowed: Duration) -> io::Result<()> {
        *lock(&self.0) = Some((ProcessTime::try_now()?, allowed));
        Ok(())
    }

    fn has_run_out(&self) -> io::Result<bool> {
        let Some((started, allowed)) = *lock(&self.0) else { return Ok(false) };
        Ok(started.try_elapsed()? > allowed)
    }
}

pub(super) fn unless_it_panics<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
    // A codec panics if it cannot start a thread. That is not the file's fault, so it must give no answer to be stored.
    if outcome.is_none() && thread::Builder::new().spawn(|| {}).is_err() {
        process::exit(1);
    }
    outcome
}

fn write_rendition(render: impl FnOnce() -> Rendition) -> io::Result<()> {
    let rendition = unless_it_panics(render).unwrap_or(Rendition::Omitted(FileProblem::Undecodable));
    let blobs: Vec<_> = rendition.images().iter().map(|image| image.data.clone()).collect();
    write_answer(&frame::pack(&rendition, &blobs))
}

pub(super) fn write_answer(answer: &Bytes) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&(answer.len() as u64).to_be_bytes())?;
    output.write_all(answer)?;
    output.flush()
}

fn read_piece(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; size_of::<u64>()];
    input.read_exact(&mut len)?;
    let mut piece = vec![0; usize::try_from(u64::from_be_bytes(len)).map_err(io::Error::other)?];
    input.read_exact(&mut piece)?;
    Ok(piece)
}
