//! What pixgate finds out about sound and video, and the frames that it takes from a recording.
//!
//! These types are stored, so the names of their fields and variants are a stored format.

use std::{fmt, num::NonZeroU8, time::Duration};

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// The config's `recordings` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordingSettings {
    pub max_frames: NonZeroU8,
}

impl Default for RecordingSettings {
    fn default() -> Self {
        Self { max_frames: const { NonZeroU8::new(12).unwrap() } }
    }
}

/// A moment or a length in a recording, in milliseconds. It displays as a player shows it, such as `1:05.2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u32);

impl Time {
    /// The length of the longest recording that is converted.
    pub const MAX_LENGTH: Self = Self(2 * 3_600_000);

    /// Frames are compared at this interval, so whatever shows for a second is seen at least twice.
    pub const SAMPLE_INTERVAL: Self = Self(400);

    /// The cast saturates, so a negative number gives zero.
    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as u32)
    }

    /// Reads seconds, `m:ss` or `h:mm:ss`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.trim().trim_end_matches('s').splitn(3, ':');
        let seconds = fields.try_fold(0.0, |sum, field| {
            let number = field.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0)?;
            Some(sum * 60.0 + number)
        });
        seconds.map(Self::from_seconds)
    }

    pub fn seconds(self) -> f64 {
        f64::from(self.0) / 1000.0
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.into())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, tenths) = (self.0 / 1000, self.0 % 1000 / 100);
        match seconds / 3600 {
            0 => write!(f, "{}:{:02}", seconds / 60, seconds % 60)?,
            hours => write!(f, "{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60)?,
        }
        if tenths == 0 { Ok(()) } else { write!(f, ".{tenths}") }
    }
}

/// What a file's header says that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracks {
    /// Browsers record WebM without a length.
    pub length: Option<Time>,
    /// A song's cover is no video.
    pub video: Option<VideoTrack>,
    pub has_sound: bool,
    /// The sound tracks that play together, such as a system's and a microphone's, with one bit for each index.
    #[serde(default)]
    pub sound_to_mix: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VideoTrack {
    pub index: u32,
    pub matrix: ColourMatrix,
    /// Its frames follow each other evenly, and so closely that skipping a few hides nothing.
    pub is_dense: bool,
}

/// The standard by which a video's luma and chroma stand for red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColourMatrix {
    Bt601,
    Bt709,
}

/// Which frames of a recording are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    /// At most this many frames in which something changed.
    Changes(NonZeroU8),
    At(Time),
}

/// The frames that were taken from a recording. The worker and the store keep their images after the JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrameList {
    /// The frames are in the order of their times.
    pub frames: Vec<Frame>,
    /// How far the frames were compared.
    pub end: Time,
    /// More changed than these frames show.
    pub has_more: bool,
    /// The picture comes to rest between its changes, as a screen does and a film or a sticker does not.
    pub is_screen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub time: Time,
    /// The frame that would be left out last has rank 0.
    pub rank: usize,
    /// The digest of its image's base64.
    pub digest: Digest,
}

/// Why a recording, or its sound, cannot be converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordingProblem {
    NoFfmpeg,
    NoTranscriber,
    TranscriberFailed,
    /// The work goes on, and a later request gets its result.
    Unfinished,
    /// pixgate or ffmpeg failed, and nothing suggests that the file is to blame.
    Unprocessed,
    BadEncoding,
    /// The file is damaged, is no recording, or needs a decoder that this ffmpeg lacks.
    Unreadable,
    TooLong,
    TooCostly,
}

impl RecordingProblem {
    /// Whether a later request may succeed although nobody does anything.
    pub fn may_pass(self) -> bool {
        matches!(self, Self::TranscriberFailed | Self::Unfinished | Self::Unprocessed)
    }

    /// Whether the same ffmpeg under the same caps would fail again.
    pub fn is_lasting(self) -> bool {
        matches!(self, Self::BadEncoding | Self::Unreadable | Self::TooLong | Self::TooCostly)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_reads_back_as_it_is_shown() {
        for (text, milliseconds) in [("0:00", 0), ("0:21.2", 21_200), ("59:59", 3_599_000), ("1:02:03.4", 3_723_400)] {
            assert_eq!(Time(milliseconds).to_string(), text);
            assert_eq!(Time::parse(text), Some(Time(milliseconds)));
        }
        assert_eq!(Time::parse(" 75.5s"), Some(Time(75_500)));
        for text in ["", "-1", "NaN", "1:2:3:4", "end"] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }
}
