//! Turns sound and video into what a model takes: frames, a transcript, or sound in a common format.
//!
//! Each result is made once and stored. `ffmpeg` has the command lines, `frames` and `transcript` do the work, and
//! `transcriber` chooses and calls the server that hears.

mod ffmpeg;
mod frames;
mod transcriber;
mod transcript;

use std::{
    io::Write,
    num::NonZeroUsize,
    sync::{Arc, Mutex, Once, atomic::AtomicU64},
    time::Duration,
};

use bytes::Bytes;
pub use ffmpeg::Ffmpeg;
pub use frames::Frames;
use lru::LruCache;
use tempfile::NamedTempFile;
use tokio::{
    sync::{OnceCell, Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};
use tracing::warn;
pub use transcriber::{Transcriber, TranscriberSettings};

use super::{
    blocking::on_blocking_thread,
    http::Client,
    observer::Observer,
    store::{Key, Namespace, Store},
    worker::{Caps, Pool, frame},
};
use crate::{
    domain::{
        attachment::{AttachmentKind, Base64File, Original, Payload, encode},
        digest::Digest,
        document::FileKind,
        recording::{RecordingProblem, Time, Tracks},
    },
    util::{log_once, sync::lock},
};

/// This is part of the key of everything that is made of a recording but its transcript. Changing it changes the past of
/// every conversation under way, so a better choice of frames is no reason to do it.
const EPOCH: &[u8] = b"1";

/// A request waits this long for ffmpeg, which leaves time for the rest. Gemini CLI gives up after 60 s.
const FFMPEG_WAIT: Duration = Duration::from_secs(45);

/// A request waits only this long for work that an earlier request has given up waiting for.
const LATER_WAIT: Duration = Duration::from_secs(2);

/// Work that has not had its turn after this long is given up.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(240);

const MAX_TRANSCRIPTIONS: usize = 4;
const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone)]
pub struct Recordings(Arc<Inner>);

struct Inner {
    client: Client,
    store: Store,
    caps: Caps,
    /// Recordings have permits of their own, because one can take minutes, and images must not wait for that.
    ffmpeg_permits: Semaphore,
    transcription_permits: Semaphore,
    /// The keys of work that has missed a request's deadline and is still under way.
    overdue: Mutex<LruCache<Key, ()>>,
    backoffs: Mutex<LruCache<Digest, transcript::Backoff>>,
    counters: Counters,
}

/// The calls to transcribers.
#[derive(Default)]
pub struct Counters {
    pub transcribed: AtomicU64,
    pub failed: AtomicU64,
}

/// Is told how far into the recording the work has come.
pub type OnProgress = Arc<dyn Fn(Time) + Send + Sync>;

/// One sound, video or GIF that is being worked on.
#[derive(Clone)]
pub struct Recording {
    shared: Arc<Inner>,
    digest: Digest,
    is_gif: bool,
    kind: FileKind,
    base64_len: usize,
    /// The payload keeps its whole request in memory and in the memory limit, so it is dropped once `file` is written.
    payload: Arc<Mutex<Option<Payload>>>,
    /// ffmpeg has to seek in an MP4, so it cannot read one from a pipe. The file is deleted with the last clone.
    file: Arc<OnceCell<NamedTempFile>>,
    /// The time at which the request that waits for the results began. Any other caller waits to the end.
    request_began: Option<Instant>,
    on_progress: Option<OnProgress>,
    observer: Observer,
    /// The observer hears of a transcript once, when its first piece has been paid for.
    transcript_counted: Arc<Once>,
}

impl Recordings {
    pub fn new(client: Client, store: Store, pool: &Pool) -> Self {
        Self(Arc::new(Inner {
            client,
            store,
            caps: pool.caps(),
            ffmpeg_permits: Semaphore::new(pool.size()),
            transcription_permits: Semaphore::new(MAX_TRANSCRIPTIONS),
            overdue: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            backoffs: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            counters: Counters::default(),
        }))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    pub fn open(&self, original: &Original) -> Recording {
        let payload = &original.payload;
        Recording {
            shared: self.0.clone(),
            digest: original.digest,
            is_gif: payload.starts_like_gif(),
            kind: FileKind::of_non_image(&payload.head(), payload.label(), payload.name().as_deref()),
            base64_len: payload.text().len(),
            payload: Arc::new(Mutex::new(Some(payload.clone()))),
            file: Arc::default(),
            request_began: None,
            on_progress: None,
            observer: Observer::default(),
            transcript_counted: Once::new().into(),
        }
    }
}

impl Recording {
    /// Work that outlasts the request's patience gives [`RecordingProblem::Unfinished`], and goes on for a later one.
    #[must_use]
    pub fn for_request(self, began: Instant) -> Self {
        Self { request_began: Some(began), ..self }
    }

    #[must_use]
    pub fn with_observer(self, observer: Observer) -> Self {
        Self { observer, ..self }
    }

    #[must_use]
    pub fn with_progress(self, on_progress: OnProgress) -> Self {
        Self { on_progress: Some(on_progress), ..self }
    }

    pub async fn tracks(&self) -> Result<Tracks, RecordingProblem> {
        let probe = async |recording: Self| {
            let ffmpeg = find_ffmpeg()?;
            let _permit = permit(&recording.shared.ffmpeg_permits).await?;
            Ok(frame::pack(&ffmpeg.probe(recording.file().await?, recording.shared.caps).await?, &[]))
        };
        let stored = self.get_or_make(b"tracks", probe).await?;
        frame::unpack(stored).map(|(tracks, _)| tracks).ok_or(RecordingProblem::Unprocessed)
    }

    /// Gives the sound as MP3, which every target that hears takes.
    pub async fn mp3(&self) -> Result<Base64File, RecordingProblem> {
        let transcode = async |recording: Self| {
            let (ffmpeg, tracks) = (find_ffmpeg()?, recording.tracks().await?);
            let _permit = permit(&recording.shared.ffmpeg_permits).await?;
            let mp3 = ffmpeg.mp3(recording.file().await?, tracks, recording.caps_for(tracks)).await?;
            on_blocking_thread(move || encode(&mp3)).await.ok_or(RecordingProblem::Unprocessed)
        };
        let base64 = self.get_or_make(b"mp3", transcode).await?;
        Ok(Base64File { kind: AttachmentKind::Audio, mime: "audio/mpeg".to_owned(), base64 })
    }

    /// Returns what is stored for `step`, or else has `make` make it.
    ///
    /// A result holds for good. A lasting problem holds for this ffmpeg and these caps, so it has a key of its own.
    async fn get_or_make<F>(&self, step: &[u8], make: impl FnOnce(Self) -> F) -> Result<Bytes, RecordingProblem>
    where
        F: Future<Output = Result<Bytes, RecordingProblem>> + Send + 'static,
    {
        let store = &self.shared.store;
        let key = Namespace::Renditions.key(Digest::of_parts(&[b"recording", EPOCH, step, self.digest.as_bytes()]));
        if let Some(stored) = store.get(key).await {
            return Ok(stored);
        }
        let conditions = format!("{:?} {:?}", Ffmpeg::find().as_ref().map(Ffmpeg::identity), self.shared.caps);
        let attempt_key = key.namespace.key(Digest::of_parts(&[key.digest.as_bytes(), conditions.as_bytes()]));
        let attempt = || {
            let (shared, making) = (self.shared.clone(), make(self.in_background()));
            async move {
                let outcome = make_and_store(&shared.store, key, attempt_key, making).await;
                lock(&shared.overdue).pop(&attempt_key);
                // The result goes straight to those who wait, since the store may not have kept it.
                Some(frame::pack(&outcome.as_ref().err(), outcome.as_ref().ok().cloned().as_slice()))
            }
        };
        let outcome = self.wait(attempt_key, FFMPEG_WAIT, store.join_flight(attempt_key, attempt)).await?;
        let (problem, mut result) = outcome.and_then(frame::unpack::<Option<_>>).unwrap_or_default();
        result.pop().ok_or(problem.unwrap_or(RecordingProblem::Unprocessed))
    }

    /// Waits for `work`, which goes on by itself, as long as the request may.
    async fn wait<T>(&self, key: Key, limit: Duration, work: impl Future<Output = T>) -> Result<T, RecordingProblem> {
        let Some(began) = self.request_began else { return Ok(work.await) };
        let is_overdue = lock(&self.shared.overdue).get(&key).is_some();
        let result = timeout_at(began + if is_overdue { limit.min(LATER_WAIT) } else { limit }, work).await;
        result.map_err(|_| {
            lock(&self.shared.overdue).put(key, ());
            RecordingProblem::Unfinished
        })
    }

    fn in_background(&self) -> Self {
        Self { request_began: None, ..self.clone() }
    }

    /// A program gets the time for two images, and for one more for each two seconds of the recording.
    fn caps_for(&self, tracks: Tracks) -> Caps {
        self.shared.caps.times(2 + tracks.length.unwrap_or(Time::MAX_LENGTH).0 / 2000)
    }

    fn report(&self, reached: Time) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(reached);
        }
    }

    async fn decoded(&self) -> Result<Vec<u8>, RecordingProblem> {
        let Some(payload) = lock(&self.payload).clone() else {
            let path = self.file.get().ok_or(RecordingProblem::Unprocessed)?.path().to_owned();
            return on_blocking_thread(move || std::fs::read(path).ok())
                .await
                .flatten()
                .ok_or(RecordingProblem::Unprocessed);
        };
        let decoded = on_blocking_thread(move || payload.decode()).await.ok_or(RecordingProblem::Unprocessed)?;
        decoded.map(|(file, _)| file).map_err(|_| RecordingProblem::BadEncoding)
    }

    async fn file(&self) -> Result<&std::path::Path, RecordingProblem> {
        let write = async || {
            let bytes = self.decoded().await?;
            let write = move || {
                NamedTempFile::with_prefix("pixgate-").and_then(|mut file| file.write_all(&bytes).map(|()| file))
            };
            on_blocking_thread(write).await.ok_or(RecordingProblem::Unprocessed)?.map_err(|error| {
                warn!("a recording could not be written to the temporary folder, which TMPDIR sets: {error}");
                RecordingProblem::Unprocessed
            })
        };
        let file = self.file.get_or_try_init(write).await?;
        *lock(&self.payload) = None;
        Ok(file.path())
    }
}

async fn make_and_store(
    store: &Store,
    key: Key,
    problem_key: Key,
    making: impl Future<Output = Result<Bytes, RecordingProblem>>,
) -> Result<Bytes, RecordingProblem> {
    // A run that has just ended may have stored the result.
    if let Some(stored) = store.get(key).await {
        return Ok(stored);
    }
    if let Some((problem, _)) = store.get(problem_key).await.and_then(frame::unpack) {
        return Err(problem);
    }
    match making.await {
        Ok(result) => Ok(store.add(key, result).await),
        Err(problem) => {
            if problem.is_lasting() {
                store.add(problem_key, frame::pack(&problem, &[])).await;
            }
            Err(problem)
        }
    }
}

fn find_ffmpeg() -> Result<Ffmpeg, RecordingProblem> {
    Ffmpeg::find().ok_or_else(|| {
        if log_once::first_time("ffmpeg") {
            warn!("a recording could not be converted, since ffmpeg and ffprobe are not both on PATH");
        }
        RecordingProblem::NoFfmpeg
    })
}

async fn permit(permits: &Semaphore) -> Result<SemaphorePermit<'_>, RecordingProblem> {
    timeout(QUEUE_TIMEOUT, permits.acquire()).await.ok().and_then(Result::ok).ok_or(RecordingProblem::Unprocessed)
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;
    use crate::services::store::{Location, Quotas, Retention};

    #[tokio::test]
    async fn work_is_overdue_only_until_it_ends() {
        let retention = Retention { quotas: Quotas::default(), keep_originals: Duration::ZERO };
        let pool = Pool::new(1, Caps { processor_time: Duration::ZERO, memory_bytes: 0 });
        let recordings =
            Recordings::new(Client::new(None).unwrap(), Store::new(&Location::Memory, retention).unwrap(), &pool);
        let recording = recordings.open(&Original::new(Payload::new(encode(b"sound"), None)));
        let (release, released) = oneshot::channel();
        let slow = async |_| Err(released.await.unwrap());
        let late = recording.clone().for_request(Instant::now() - FFMPEG_WAIT);
        assert_eq!(late.get_or_make(b"step", slow).await, Err(RecordingProblem::Unfinished));
        assert_eq!(lock(&recordings.0.overdue).len(), 1);

        release.send(RecordingProblem::TooLong).unwrap();
        assert_eq!(recording.get_or_make(b"step", async |_| Ok(Bytes::new())).await, Err(RecordingProblem::TooLong));
        assert!(lock(&recordings.0.overdue).is_empty());
    }
}
