//! Takes frames from a recording in one pass, and in memory that does not depend on its length.
//!
//! [`y4m`] and [`gif`] give a [`picture`] for each sample. [`grid`] reduces it to tiles, [`changes`] finds the tiles
//! that changed other than by the pointer, and [`choose`] keeps the samples that show the most.

mod changes;
mod choose;
mod gif;
mod grid;
mod picture;
pub mod sound;
#[cfg(test)]
mod tests;
mod y4m;

use std::{io::BufRead, rc::Rc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::{
    choose::{Choice, Chooser, Chosen},
    picture::Picture,
};
use crate::domain::{
    attachment::{Payload, Size, encode},
    digest::Digest,
    recording::{ColourMatrix, Frame, FrameList, RecordingProblem, Selection, Time},
};

/// A GIF that is smaller or shorter than this is a sticker or an icon.
const MIN_SCREEN: Size = Size { width: 400, height: 160 };
const MIN_SCREEN_LENGTH: Time = Time(2000);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Source {
    Gif,
    /// YUV4MPEG2 from ffmpeg, with one frame for each [`Time::SAMPLE_INTERVAL`].
    Y4m(ColourMatrix),
}

type Sample = Result<Rc<Picture>, RecordingProblem>;

/// Whether the file is a GIF that is large enough to be a screen recording. Only its header is read.
pub fn may_be_screen_recording(payload: &Payload) -> bool {
    let is_large = |size: Size| size.long() >= MIN_SCREEN.width && size.width.min(size.height) >= MIN_SCREEN.height;
    payload.starts_like_gif() && super::size_in_header(payload).is_some_and(is_large)
}

/// Returns the frames and the base64 of each one's image. `on_progress` gets the time of each sample.
pub fn frames(
    input: impl BufRead,
    source: Source,
    selection: Selection,
    on_progress: impl FnMut(Time),
) -> Result<(FrameList, Vec<Bytes>), RecordingProblem> {
    let choice = match source {
        Source::Gif => select(gif::Samples::new(input)?, selection, on_progress)?,
        Source::Y4m(matrix) => select(y4m::Samples::new(input, matrix)?, selection, on_progress)?,
    };
    let Choice { frames: chosen, end, has_more, comes_to_rest } = choice;
    let is_screen = comes_to_rest && end >= MIN_SCREEN_LENGTH && chosen.len() > 1;
    let mut list = FrameList { frames: Vec::new(), end, has_more, is_screen };
    let mut images = Vec::new();
    // Any other GIF stays an image, so nobody needs its frames.
    if is_screen || !matches!((source, selection), (Source::Gif, Selection::Changes(_))) {
        for Chosen { time, rank, picture } in chosen {
            let image = encode(&picture.encode().ok_or(RecordingProblem::Unprocessed)?);
            list.frames.push(Frame { time, rank, digest: Digest::of(&image) });
            images.push(image);
        }
    }
    Ok((list, images))
}

fn select(
    samples: impl Iterator<Item = Sample>,
    selection: Selection,
    mut on_progress: impl FnMut(Time),
) -> Result<Choice, RecordingProblem> {
    let mut timed = (0..).step_by(Time::SAMPLE_INTERVAL.0 as usize).map(Time).zip(samples);
    let max_frames = match selection {
        Selection::Changes(max_frames) => max_frames,
        Selection::At(wanted) => {
            let found = timed
                .take_while(|(time, _)| time.0 <= wanted.min(Time::MAX_LENGTH).0 + Time::SAMPLE_INTERVAL.0 / 2)
                .last();
            let mut choice = Choice { frames: Vec::new(), end: wanted, has_more: false, comes_to_rest: false };
            if let Some((time, picture)) = found {
                choice.frames.push(Chosen { time, rank: 0, picture: picture? });
            }
            return Ok(choice);
        }
    };
    let (_, first) = timed.next().ok_or(RecordingProblem::Unreadable)?;
    let mut chooser = Chooser::new(first?, max_frames.get().into());
    for (time, picture) in timed {
        if time > Time::MAX_LENGTH {
            return Err(RecordingProblem::TooLong);
        }
        chooser.push(time, picture?);
        on_progress(time);
    }
    Ok(chooser.finish())
}
