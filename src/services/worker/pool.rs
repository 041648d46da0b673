//! Hands jobs to worker processes, which it starts, reuses and retires.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{sleep, timeout},
};
use tracing::warn;

use super::{
    Caps, DocumentTask, ImageTask, Job, Task, frame,
    process::{Worker, hit_a_cap},
};
use crate::{
    domain::{
        attachment::{Payload, Rendition},
        digest::Digest,
    },
    util::sync::lock,
};

/// A caller waits this long for a worker. Clients give up after five minutes.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(240);

/// An idle worker is ended after this long, because it holds on to the memory of its last file.
const RETIRE_AFTER: Duration = Duration::from_secs(60);

/// If something else kills a worker, one more is tried.
const MAX_ATTEMPTS: usize = 2;

pub struct Pool {
    permits: Semaphore,
    size: usize,
    idle: Arc<Mutex<Vec<IdleWorker>>>,
    caps: Caps,
    kills: AtomicU64,
}

struct IdleWorker {
    worker: Worker,
    since: Instant,
}

/// Why a job has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::services) enum JobError {
    /// The file used up its processor time, memory or stack, and would do so again.
    TooCostly,
    /// Nothing suggests that the file is to blame.
    Transient,
}

/// The right to use one worker.
pub(in crate::services) struct WorkerPermit<'a> {
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(size: usize, caps: Caps) -> Self {
        Self { permits: Semaphore::new(size), size, idle: Arc::default(), caps, kills: AtomicU64::new(0) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn caps(&self) -> Caps {
        self.caps
    }

    /// How many workers have died or been killed during a job.
    pub fn kills(&self) -> u64 {
        self.kills.load(Relaxed)
    }

    /// Waits for a free worker. Callers are served in the order in which they came.
    pub(in crate::services) async fn permit(&self) -> Option<WorkerPermit<'_>> {
        let permit = timeout(QUEUE_TIMEOUT, self.permits.acquire()).await.ok()?.ok()?;
        Some(WorkerPermit { pool: self, _permit: permit })
    }

    /// Prefers a worker that has `document` open, then the one that was used last, and else starts one.
    fn take_worker(&self, document: Option<Digest>) -> io::Result<Worker> {
        let mut idle = lock(&self.idle);
        idle.retain_mut(|idle| idle.worker.is_alive());
        if let Some(position) = idle.iter().rposition(|idle| idle.worker.document == document) {
            return Ok(idle.remove(position).worker);
        }
        if let Some(last) = idle.pop() {
            return Ok(last.worker);
        }
        drop(idle);
        Worker::start()
    }

    fn return_worker(&self, worker: Worker) {
        lock(&self.idle).push(IdleWorker { worker, since: Instant::now() });
        let idle = Arc::downgrade(&self.idle);
        tokio::spawn(async move {
            sleep(RETIRE_AFTER).await;
            if let Some(idle) = idle.upgrade() {
                lock(&idle).retain(|idle| idle.since.elapsed() < RETIRE_AFTER);
            }
        });
    }
}

impl WorkerPermit<'_> {
    /// Returns the rendition and the data of its images.
    pub async fn run(&self, task: ImageTask, file: &[u8]) -> Result<(Rendition, Vec<Bytes>), JobError> {
        let mut answers = Vec::new();
        self.run_job(&Work::Image { task, file }, &mut answers).await?;
        answers.pop().and_then(frame::unpack).ok_or(JobError::Transient)
    }

    /// Runs a task that has one answer on the document that `payload` holds and `digest` names.
    pub async fn run_on_document<T: DeserializeOwned>(
        &self,
        task: DocumentTask,
        payload: &Payload,
        digest: Digest,
    ) -> Result<(T, Vec<Bytes>), JobError> {
        let (mut answers, result) = self.collect_answers(task, payload, digest).await;
        result?;
        answers.pop().and_then(frame::unpack).ok_or(JobError::Transient)
    }

    /// Runs a task that has many answers. Those that came before an error are returned with it.
    pub async fn collect_answers(
        &self,
        task: DocumentTask,
        payload: &Payload,
        digest: Digest,
    ) -> (Vec<Bytes>, Result<(), JobError>) {
        let mut answers = Vec::new();
        let result = self.run_job(&Work::Document { task, payload, digest }, &mut answers).await;
        (answers, result)
    }

    async fn run_job(&self, work: &Work<'_>, answers: &mut Vec<Bytes>) -> Result<(), JobError> {
        let pool = self.pool;
        for _ in 0..MAX_ATTEMPTS {
            let mut worker = pool.take_worker(work.document()).map_err(|error| {
                warn!("could not start a worker process: {error}");
                JobError::Transient
            })?;
            answers.clear();
            let Err(error) = exchange(&mut worker, work, pool.caps, answers).await else {
                pool.return_worker(worker);
                return Ok(());
            };
            pool.kills.fetch_add(1, Relaxed);
            if error.kind() == io::ErrorKind::TimedOut {
                warn!("a worker process took too long over a file and was stopped");
                return Err(JobError::Transient);
            }
            match worker.exit_status().await {
                Some(status) if hit_a_cap(status) => return Err(JobError::TooCostly),
                Some(status) => warn!("a worker process ended during a job: {status}"),
                None => warn!("a worker process stopped answering"),
            }
        }
        Err(JobError::Transient)
    }
}

/// A task with its file.
enum Work<'a> {
    Image { task: ImageTask, file: &'a [u8] },
    Document { task: DocumentTask, payload: &'a Payload, digest: Digest },
}

impl Work<'_> {
    fn document(&self) -> Option<Digest> {
        match self {
            Self::Image { .. } => None,
            Self::Document { digest, .. } => Some(*digest),
        }
    }

    fn answer_count(&self) -> usize {
        match self {
            Self::Document { task: DocumentTask::ReadPages(numbers), .. } => numbers.clone().count(),
            _ => 1,
        }
    }
}

async fn exchange(worker: &mut Worker, work: &Work<'_>, caps: Caps, answers: &mut Vec<Bytes>) -> io::Result<()> {
    let (task, file): (Task, &[u8]) = match work {
        Work::Image { task, file } => (Task::Image(task.clone()), file),
        Work::Document { task, payload, digest } => {
            let is_open = worker.document == Some(*digest);
            (Task::Document { task: task.clone(), is_open }, if is_open { &[] } else { payload.whole() })
        }
    };
    worker.document = work.document();
    let time_limit = caps.wall_clock_time();
    timeout(time_limit, worker.send(&Job { task, caps }, file)).await??;
    for _ in 0..work.answer_count() {
        answers.push(timeout(time_limit, worker.receive()).await??);
    }
    Ok(())
}
