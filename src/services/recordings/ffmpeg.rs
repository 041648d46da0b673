//! The command lines for ffmpeg and ffprobe, which come in one package. They are written for version 5.1 and later.

use std::{ffi::OsString, path::Path};

use serde::Deserialize;
use tracing::warn;

use crate::{
    domain::recording::{ColourMatrix, RecordingProblem, Selection, Time, Tracks, VideoTrack},
    media::recording::sound::SAMPLE_RATE,
    services::worker::{Caps, Program, ProgramError, Running},
};

/// These containers hold their own data. A playlist or a list of files to join would have ffmpeg open others.
const CONTAINERS: &str = "mov,matroska,avi,flv,asf,mpeg,mpegts,mpegvideo,ogg,wav,w64,aiff,caf,au,mp3,aac,ac3,flac,amr";

/// Larger video is scaled down to this, which bounds the memory for the frames that are kept.
const MAX_EDGE: u32 = 3840;

/// From this many frames a second, the frames that no other refers to are not decoded.
const DENSE_RATE: f64 = 23.0;

/// The MP3's rate is constant, so its size gives its length.
const MP3_BYTES_PER_SECOND: usize = 8000;

pub struct Ffmpeg {
    ffmpeg: Program,
    ffprobe: Program,
}

impl Ffmpeg {
    pub fn find() -> Option<Self> {
        Some(Self { ffmpeg: Program::find("ffmpeg")?, ffprobe: Program::find("ffprobe")? })
    }

    pub fn path(&self) -> &Path {
        self.ffmpeg.path()
    }

    /// This changes when another build is installed, which may read what this one cannot.
    pub(super) fn identity(&self) -> String {
        let metadata = self.path().metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
        format!("{:?} {metadata:?}", self.path())
    }

    pub(super) async fn probe(&self, file: &Path, caps: Caps) -> Result<Tracks, RecordingProblem> {
        let entries = "format=duration:stream=index,codec_type,color_space,r_frame_rate,nb_frames,duration,sample_fmt\
            :stream_disposition:stream_tags=language";
        let arguments = arguments(&format!("-of json -show_error -show_entries {entries}"), file, "");
        let (output, result) = self.ffprobe.start(arguments, Some(file), caps)?.communicate(&[], caps).await;
        // ffprobe writes JSON also about a file that it cannot read. Without any, it has not run.
        match (serde_json::from_slice::<Probe>(&output), result) {
            (Ok(probe), Ok(()) | Err(ProgramError::Failed(_))) => probe.tracks(),
            (_, Err(ProgramError::Failed(message))) => Err(ProgramError::Transient(message).into()),
            (_, result) => Err(result.err().map_or(RecordingProblem::Unprocessed, Into::into)),
        }
    }

    /// The output is YUV4MPEG2, with the frame that shows at each sample's time.
    pub(super) fn start_video(
        &self,
        file: &Path,
        track: VideoTrack,
        selection: Selection,
        caps: Caps,
    ) -> Result<Running, ProgramError> {
        let (before, amount) = match selection {
            Selection::Changes(_) if track.is_dense => ("-skip_frame noref".to_owned(), past_the_limit()),
            Selection::Changes(_) => (String::new(), past_the_limit()),
            // A screen recording has no frames while nothing moves, so the one that shows may start long before.
            Selection::At(time) => (format!("-noaccurate_seek -ss {}", time.seconds()), "-frames:v 1".to_owned()),
        };
        let interval = Time::SAMPLE_INTERVAL.0;
        // The last frame is held until the next sample, since a recording may end with what it is about.
        let held =
            format!("fps=20:start_time=0:round=down:eof_action=pass,tpad=stop_mode=clone:stop={}", interval / 50 - 1);
        let sample = format!("{held},fps=1000/{interval}:round=up");
        let factor = format!("min(1,{MAX_EDGE}/max(iw*sar,ih))");
        let filters = format!("{sample},scale='iw*sar*{factor}':'ih*{factor}',format=yuv420p");
        let after = format!("-map 0:{} -vf {filters} {amount} -threads 1 -f yuv4mpegpipe pipe:1", track.index);
        self.start(&before, file, &after, caps)
    }

    /// The output is the samples that `media::recording::sound` takes.
    pub(super) fn start_sound(&self, file: &Path, tracks: Tracks, caps: Caps) -> Result<Running, ProgramError> {
        let after = format!("{} -ar {SAMPLE_RATE} {} -f s16le pipe:1", mono_sound(tracks), past_the_limit());
        self.start("", file, &after, caps)
    }

    pub(super) async fn mp3(&self, file: &Path, tracks: Tracks, caps: Caps) -> Result<Vec<u8>, RecordingProblem> {
        let encoding =
            format!("-ar 24000 -b:a {} -map_metadata -1 -map_chapters -1 -bitexact", MP3_BYTES_PER_SECOND * 8);
        let after = format!("{} {encoding} {} -f mp3 pipe:1", mono_sound(tracks), past_the_limit());
        let (mp3, result) = self.start("", file, &after, caps)?.communicate(&[], caps).await;
        result?;
        let whole_seconds = mp3.len() / MP3_BYTES_PER_SECOND;
        if whole_seconds as f64 > Time::MAX_LENGTH.seconds() { Err(RecordingProblem::TooLong) } else { Ok(mp3) }
    }

    fn start(&self, before: &str, file: &Path, after: &str, caps: Caps) -> Result<Running, ProgramError> {
        self.ffmpeg.start(arguments(&format!("-nostdin -filter_threads 2 {before}"), file, after), Some(file), caps)
    }
}

/// By itself ffmpeg takes one track, which may be the one without the speech.
fn mono_sound(tracks: Tracks) -> String {
    let mut arguments = "-vn -sn -dn -ac 1".to_owned();
    let indexes = (0..u32::BITS).filter(|index| tracks.sound_to_mix & (1 << index) != 0);
    let inputs: Vec<_> = indexes.map(|index| format!("[0:{index}]")).collect();
    if inputs.len() > 1 {
        let mix = format!("{}amix=inputs={}:normalize=0", inputs.concat(), inputs.len());
        arguments += &format!(" -filter_complex_threads 1 -filter_complex {mix}");
    }
    arguments
}

/// A header may lie about the length, so ffmpeg stops by itself just after the reader has seen that it is too long.
fn past_the_limit() -> String {
    format!("-t {}", Time::MAX_LENGTH.seconds() + 1.0)
}

/// `before` and `after` hold only pixgate's own words, with spaces between them.
fn arguments(before: &str, file: &Path, after: &str) -> Vec<OsString> {
    let before = format!("-v error {before} -protocol_whitelist file -format_whitelist {CONTAINERS} -i");
    let mut url = OsString::from("file:");
    url.push(file);
    let words = |text: &str| text.split_whitespace().map(OsString::from).collect::<Vec<_>>();
    [words(&before), vec![url], words(after)].concat()
}

impl From<ProgramError> for RecordingProblem {
    fn from(error: ProgramError) -> Self {
        warn!("a recording could not be converted: {error}");
        match error {
            ProgramError::Failed(_) => Self::Unreadable,
            ProgramError::TooCostly => Self::TooCostly,
            ProgramError::Transient(_) => Self::Unprocessed,
        }
    }
}

/// What ffprobe writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Probe {
    streams: Vec<Stream>,
    format: Container,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    duration: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stream {
    index: u32,
    codec_type: String,
    color_space: String,
    /// The rate of the first frames, as a fraction.
    r_frame_rate: String,
    /// Matroska gives neither the number of frames nor a track's length.
    nb_frames: String,
    duration: String,
    /// Only sound that this ffmpeg can decode has one.
    sample_fmt: String,
    disposition: Disposition,
    tags: Tags,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    language: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Disposition {
    attached_pic: u8,
}

impl Probe {
    fn tracks(&self) -> Result<Tracks, RecordingProblem> {
        let is_video = |stream: &&Stream| stream.codec_type == "video" && stream.disposition.attached_pic == 0;
        let tracks = Tracks {
            length: self.format.duration.parse().ok().map(Time::from_seconds),
            video: self.streams.iter().find(is_video).map(Stream::video_track),
            has_sound: self.streams.iter().any(|stream| stream.codec_type == "audio"),
            sound_to_mix: self.sound_to_mix(),
        };
        match tracks {
            Tracks { video: None, has_sound: false, .. } => Err(RecordingProblem::Unreadable),
            Tracks { length: Some(length), .. } if length > Time::MAX_LENGTH => Err(RecordingProblem::TooLong),
            _ => Ok(tracks),
        }
    }

    /// A track in a second language is a translation, which would drown the first.
    fn sound_to_mix(&self) -> u32 {
        let sounds = self.streams.iter().filter(|stream| !stream.sample_fmt.is_empty());
        let first = sounds.clone().find_map(Stream::language);
        let together = sounds.filter(|stream| stream.language().is_none() || stream.language() == first);
        together.fold(0, |bits, stream| bits | 1_u32.checked_shl(stream.index).unwrap_or(0))
    }
}

impl Stream {
    fn language(&self) -> Option<&str> {
        Some(self.tags.language.as_str()).filter(|language| !matches!(*language, "" | "und"))
    }

    fn video_track(&self) -> VideoTrack {
        // The matrix of BT.2020 is close to that of BT.709. ffmpeg takes video without a label for BT.601.
        let is_high_definition = self.color_space == "bt709" || self.color_space.starts_with("bt2020");
        VideoTrack {
            index: self.index,
            matrix: if is_high_definition { ColourMatrix::Bt709 } else { ColourMatrix::Bt601 },
            is_dense: self.even_rate().is_some_and(|rate| rate >= DENSE_RATE),
        }
    }

    /// The number of frames a second, if the track has no pause of a sample's length.
    fn even_rate(&self) -> Option<f64> {
        let number = |text: &str| text.parse::<f64>().ok();
        let (frames, seconds) = self.r_frame_rate.split_once('/')?;
        let rate = number(frames)? / number(seconds)?;
        let pauses = number(&self.duration)? - number(&self.nb_frames)? / rate;
        (pauses.abs() < Time::SAMPLE_INTERVAL.seconds()).then_some(rate)
    }
}
