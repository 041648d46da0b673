//! Gets a recording's sound transcribed, once. Long sound is cut into pieces, each of which is stored by itself, so a
//! failure wastes none that was paid for.

use std::{fmt::Write, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::{Bytes, BytesMut};
use http::StatusCode;
use tokio::{io::AsyncReadExt, time::Instant};
use tracing::{info, warn};

use super::{
    Ffmpeg, Recording, Transcriber, find_ffmpeg, permit,
    transcriber::{CallError, SoundFile},
};
use crate::{
    domain::{
        activity::{CallKind, Stage},
        digest::Digest,
        document::FileKind,
        recording::{RecordingProblem, Time, Tracks},
        text_entry::{ModelText, StoredText, TextEntry},
    },
    media::recording::sound,
    services::{
        blocking::on_blocking_thread,
        store::{Key, Namespace},
        worker::within,
    },
    util::{log_once, sync::lock},
};

/// The types and extensions that hosted transcribers take. Every transcriber takes the first two.
const FORMATS: [(&str, &str); 5] =
    [("audio/wav", "wav"), ("audio/mpeg", "mp3"), ("audio/flac", "flac"), ("audio/ogg", "ogg"), ("audio/mp4", "m4a")];

/// A WAV or MP3 of no more base64 than this is a few minutes long at most, and is sent as it is.
const SHORT_BASE64: usize = 1 << 20;

/// Hosted transcribers and vLLM take 25 MB. Without ffmpeg, a file of no more base64 than this is sent as it is.
const MAX_UPLOAD_BASE64: usize = 32_000_000;

/// Most servers give no times, so the start of each piece is all that ties speech to frames. A recording is cut into
/// about this many pieces, within these lengths. The longest is 9.6 MB, and its text fits any model's output.
const PIECES: u32 = 20;
const MIN_VIDEO_PIECE: Time = Time(30_000);
const MIN_SOUND_PIECE: Time = Time(120_000);
const MAX_PIECE: Time = Time(300_000);

/// A server that finds a piece too large gets shorter ones, down to this length.
const MIN_PIECE: Time = Time(5000);

const FIRST_PAUSE: Duration = Duration::from_secs(15);
const MAX_PAUSE: Duration = Duration::from_secs(3600);

/// Keeps every turn of a conversation from sending the same sound to a transcriber that fails on it.
pub(super) struct Backoff {
    problem: RecordingProblem,
    pause: Duration,
    until: Instant,
}

impl Recording {
    /// The text is empty if nothing is said. Without a `transcriber`, only a stored transcript can be had.
    pub async fn transcript(&self, transcriber: Option<&Transcriber>) -> Result<String, RecordingProblem> {
        let store = &self.shared.store;
        let key = transcript_key(self.digest);
        if let Some(text) = store.text_entry(key).await.and_then(final_text) {
            return Ok(text);
        }
        let transcriber = transcriber.ok_or(RecordingProblem::NoTranscriber)?;
        let attempt = Digest::of_parts(&[key.digest.as_bytes(), transcriber.identity().as_bytes()]);
        let failure = || lock(&self.shared.backoffs).get(&attempt).map(|backoff| (backoff.problem, backoff.until));
        if let Some((problem, _)) = failure().filter(|(_, until)| Instant::now() < *until) {
            return Err(problem);
        }

        self.observer.enter(Stage::Transcribing);
        let (recording, own) = (self.in_background(), transcriber.clone());
        let run = key.namespace.key(attempt);
        let make = async move {
            let text = recording.transcribe(&own).await;
            lock(&recording.shared.overdue).pop(&run);
            text.inspect_err(|&problem| recording.back_off(attempt, problem)).ok().map(stored_text)
        };
        // Each transcriber has its own run, since another key's failure says nothing about this one.
        let work = attempt.to_string();
        let entry =
            self.wait(run, transcriber.timeout, Box::pin(store.upgrade_text_entry_once(key, &work, make))).await?;
        entry
            .and_then(final_text)
            .ok_or_else(|| failure().map_or(RecordingProblem::Unprocessed, |(problem, _)| problem))
    }

    fn back_off(&self, attempt: Digest, problem: RecordingProblem) {
        let mut backoffs = lock(&self.shared.backoffs);
        let pause = backoffs.get(&attempt).map_or(FIRST_PAUSE, |last| MAX_PAUSE.min(last.pause * 2));
        let is_paused = problem == RecordingProblem::TranscriberFailed || problem.is_lasting();
        let until = Instant::now() + if is_paused { pause } else { Duration::ZERO };
        backoffs.put(attempt, Backoff { problem, pause, until });
    }

    async fn transcribe(&self, transcriber: &Transcriber) -> Result<String, RecordingProblem> {
        let _permit = permit(&self.shared.transcription_permits).await?;
        let has_ffmpeg = Ffmpeg::find().is_some();
        if let Some((mime, extension)) = self.format_to_send_as_it_is(has_ffmpeg) {
            let bytes = Bytes::from(self.decoded().await?);
            // Writing the file frees the request. The call needs no file, so it goes ahead without one.
            let _ = self.file().await;
            if sound::is_silent_wav(&bytes) || has_ffmpeg && self.is_silent().await == Ok(true) {
                return Ok(String::new());
            }
            match self.call(transcriber, &SoundFile { bytes, mime, extension }).await {
                Err(CallError::Status(StatusCode::PAYLOAD_TOO_LARGE)) if has_ffmpeg => {}
                answer => return answer.map_err(|_| RecordingProblem::TranscriberFailed),
            }
        }
        let pieces = self.transcribe_in_pieces(transcriber).await?;
        Ok(match &pieces[..] {
            [(Time(0), text)] => text.clone(),
            _ => pieces.iter().fold(String::new(), |mut lines, (start, text)| {
                let _ = writeln!(lines, "(from {}) {text}", Time(start.0 / 1000 * 1000));
                lines
            }),
        })
    }

    fn format_to_send_as_it_is(&self, has_ffmpeg: bool) -> Option<(&'static str, &'static str)> {
        let FileKind::Audio(Some(mime)) = self.kind else { return None };
        let (formats, max_len) =
            if has_ffmpeg { (&FORMATS[..2], SHORT_BASE64) } else { (&FORMATS[..], MAX_UPLOAD_BASE64) };
        formats.iter().copied().find(|(known, _)| *known == mime && self.base64_len <= max_len)
    }

    /// This holds all the samples at once, so it is only for a short file.
    async fn is_silent(&self) -> Result<bool, RecordingProblem> {
        let (ffmpeg, tracks) = (find_ffmpeg()?, self.tracks().await?);
        let caps = self.caps_for(tracks);
        let (samples, result) = ffmpeg.start_sound(self.file().await?, tracks, caps)?.communicate(&[], caps).await;
        result?;
        let check = move || !samples.is_empty() && sound::is_silent(&samples);
        on_blocking_thread(check).await.ok_or(RecordingProblem::Unprocessed)
    }

    /// Returns the start and the text of each piece in which something is said.
    async fn transcribe_in_pieces(&self, transcriber: &Transcriber) -> Result<Vec<(Time, String)>, RecordingProblem> {
        let (ffmpeg, tracks) = (find_ffmpeg()?, self.tracks().await?);
        let caps = self.caps_for(tracks);
        let (mut output, decoder) = ffmpeg.start_sound(self.file().await?, tracks, caps)?.split();
        let mut piece_bytes = sound::bytes_of(piece_length(tracks));
        let (mut pieces, mut done_bytes) = (Vec::new(), 0);
        let mut samples = BytesMut::new();
        loop {
            // A quarter more is read, so that no piece is only the last few words.
            let wanted = piece_bytes / 4 * 5;
            let read = async {
                samples.reserve(wanted.saturating_sub(samples.len()));
                while samples.len() < wanted && output.read_buf(&mut samples).await? > 0 {}
                Ok(())
            };
            within(caps, read).await?;
            if samples.is_empty() {
                within(caps, decoder.wait()).await?;
                return Ok(pieces);
            }
            if sound::length_of(done_bytes + samples.len()) > Time::MAX_LENGTH {
                return Err(RecordingProblem::TooLong);
            }
            let len = if samples.len() < wanted { samples.len() } else { sound::last_pause(&samples[..piece_bytes]) };
            match self.transcribe_piece(transcriber, Bytes::copy_from_slice(&samples[..len])).await {
                Ok(text) => pieces.extend((!text.is_empty()).then(|| (sound::length_of(done_bytes), text))),
                Err(CallError::Status(StatusCode::PAYLOAD_TOO_LARGE)) if len > sound::bytes_of(MIN_PIECE) => {
                    piece_bytes = len / 2;
                    continue;
                }
                Err(_) => return Err(RecordingProblem::TranscriberFailed),
            }
            drop(samples.split_to(len));
            done_bytes += len;
            self.report(sound::length_of(done_bytes));
        }
    }

    async fn transcribe_piece(&self, transcriber: &Transcriber, samples: Bytes) -> Result<String, CallError> {
        let pack = move || (!sound::is_silent(&samples)).then(|| (Digest::of(&samples), sound::wav(&samples)));
        let packed = on_blocking_thread(pack).await.ok_or(CallError::NoText)?;
        let Some((digest, wav)) = packed else { return Ok(String::new()) };
        let (store, key) = (&self.shared.store, transcript_key(digest));
        if let Some(text) = store.text_entry(key).await.and_then(final_text) {
            return Ok(text);
        }
        let (mime, extension) = FORMATS[0];
        let text = self.call(transcriber, &SoundFile { bytes: wav.into(), mime, extension }).await?;
        store.upgrade_text_entry(key, &stored_text(text.clone()).into()).await;
        Ok(text)
    }

    async fn call(&self, transcriber: &Transcriber, file: &SoundFile) -> Result<String, CallError> {
        if transcriber.is_automatic && log_once::first_time(&format!("transcriber {transcriber}")) {
            info!(
                "sound for models that do not hear will be transcribed by {transcriber}, billed to the client's own \
                 key; auxiliary.transcription chooses another"
            );
        }
        let answer = transcriber.transcribe(&self.shared.client, file).await;
        if answer.is_ok() {
            self.transcript_counted.call_once(|| self.observer.count(CallKind::Transcript, transcriber.payer));
        }
        let counters = &self.shared.counters;
        if answer.is_ok() { &counters.transcribed } else { &counters.failed }.fetch_add(1, Relaxed);
        let handle = self.digest.handle().for_document();
        answer.inspect_err(|error| warn!("{transcriber} could not transcribe {handle}: {error}"))
    }
}

fn piece_length(tracks: Tracks) -> Time {
    let shortest = if tracks.video.is_some() { MIN_VIDEO_PIECE } else { MIN_SOUND_PIECE };
    Time(tracks.length.unwrap_or_default().0 / PIECES).clamp(shortest, MAX_PIECE)
}

/// The key leaves out the transcriber, so that changing it does not change earlier turns.
fn transcript_key(sound: Digest) -> Key {
    Namespace::Descriptions.key(Digest::of_parts(&[b"transcript", sound.as_bytes()]))
}

fn stored_text(text: String) -> StoredText {
    StoredText::Final(ModelText { text, gaps: None })
}

fn final_text(entry: TextEntry) -> Option<String> {
    match entry.text? {
        StoredText::Final(transcript) => Some(transcript.text),
        StoredText::Postponed | StoredText::Ocr(_) => None,
    }
}
