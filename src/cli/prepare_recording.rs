//! The slow part of attaching a recording. Its results go into the store, so that the agent's request finds them there.

use std::{
    io::{self, Write},
    sync::Arc,
};

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::setup;
use crate::{
    config::Config,
    domain::{
        attachment::Original,
        note::file_reason,
        recording::{RecordingProblem, Selection, Time},
    },
    services::recordings::Recording,
};

/// Returns a few words on the frames of a GIF, or `None` if it is no screen recording.
pub async fn gif(config: &Config, original: &Original) -> anyhow::Result<Option<String>> {
    let recording = setup::services(config)?.recordings.open(original);
    let (recording, _bar) = with_progress(recording, "frames", None)?;
    let frames = recording.frames(Selection::Changes(config.recordings.max_frames)).await;
    let list = frames.ok().map(|frames| frames.list).filter(|list| list.is_screen);
    Ok(list.map(|list| format!("{} long, {} frame(s)", list.end, list.frames.len())))
}

/// Returns a few words on a sound or video, or fails if the file is at fault.
///
/// Whatever else is missing gets only a warning, since the proxy may have it, or the model may take the file itself.
pub async fn sound_or_video(
    config: &Config,
    original: &Original,
    name: &str,
    is_video: bool,
) -> anyhow::Result<String> {
    let recording = setup::services(config)?.recordings.open(original);
    let tracks = match recording.tracks().await {
        Err(RecordingProblem::NoFfmpeg) if !is_video => None,
        tracks => match unless_lasting(tracks, name, "the recording")? {
            None => return Ok("a recording".to_owned()),
            tracks => tracks,
        },
    };
    let length = tracks.and_then(|tracks| tracks.length);
    let mut summary = length.map_or("a recording".to_owned(), |length| format!("{length} long"));
    if tracks.is_some_and(|tracks| tracks.video.is_some()) {
        let (recording, bar) = with_progress(recording.clone(), "frames", length)?;
        let frames = recording.frames(Selection::Changes(config.recordings.max_frames)).await;
        bar.finish_and_clear();
        if let Err(problem @ (RecordingProblem::Unreadable | RecordingProblem::TooCostly)) = frames
            && tracks.is_some_and(|tracks| tracks.has_sound)
        {
            writeln!(io::stderr(), "pixgate: {name}: could not prepare its frames: {}", file_reason(&problem.into()))?;
        } else if let Some(frames) = unless_lasting(frames, name, "its frames")? {
            summary += &format!(", {} frame(s)", frames.list.frames.len());
        }
    }
    if tracks.is_none_or(|tracks| tracks.has_sound) {
        let (recording, bar) = with_progress(recording, "transcript", length)?;
        let transcript = recording.transcript(config.transcriber()?.choose(None).as_ref()).await;
        bar.finish_and_clear();
        if let Some(text) = unless_lasting(transcript, name, "its transcript")? {
            summary += if text.is_empty() { ", no speech" } else { ", transcribed" };
        }
    }
    Ok(summary)
}

fn unless_lasting<T>(result: Result<T, RecordingProblem>, name: &str, what: &str) -> anyhow::Result<Option<T>> {
    let cause = match result {
        Ok(value) => return Ok(Some(value)),
        Err(problem) if problem.is_lasting() => bail!(file_reason(&problem.into())),
        Err(RecordingProblem::NoFfmpeg) => "ffmpeg is not installed",
        Err(RecordingProblem::NoTranscriber) => {
            "auxiliary.transcription names no transcriber, so the model must hear, or its provider transcribe"
        }
        Err(RecordingProblem::TranscriberFailed) => "the transcriber failed",
        Err(_) => "ffmpeg could not be run",
    };
    writeln!(io::stderr(), "pixgate: {name}: could not prepare {what}: {cause}")?;
    Ok(None)
}

/// The bar is drawn only on a terminal.
fn with_progress(
    recording: Recording,
    what: &'static str,
    length: Option<Time>,
) -> anyhow::Result<(Recording, ProgressBar)> {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length.0.into()), "{prefix} {wide_bar} {msg}, {eta} left"),
        None => (ProgressBar::no_length(), "{prefix} {spinner} {msg}"),
    };
    let bar =
        bar.with_style(ProgressStyle::with_template(template)?).with_prefix(what).with_finish(ProgressFinish::AndClear);
    bar.set_message(Time(0).to_string());
    let moved = bar.clone();
    let on_progress = move |reached: Time| {
        moved.set_position(reached.0.into());
        moved.set_message(Time(reached.0 / 1000 * 1000).to_string());
    };
    Ok((recording.with_progress(Arc::new(on_progress)), bar))
}
