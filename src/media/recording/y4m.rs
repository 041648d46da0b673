//! Reads the frames that ffmpeg writes as YUV4MPEG2: a line with their size, and then each after a line of its own.

use std::{
    io::{BufRead, Read},
    rc::Rc,
};

use super::{
    Sample,
    picture::{Layout, Picture},
};
use crate::domain::{
    attachment::Size,
    recording::{ColourMatrix, RecordingProblem},
};

const MAX_LINE_BYTES: u64 = 256;

pub(super) struct Samples<R> {
    input: R,
    blank: Picture,
    /// The last two pictures. The buffer of the older is used again if nobody has kept it.
    recent: [Option<Rc<Picture>>; 2],
}

impl<R: BufRead> Samples<R> {
    pub fn new(mut input: R, matrix: ColourMatrix) -> Result<Self, RecordingProblem> {
        let header = read_line(&mut input).ok_or(RecordingProblem::Unreadable)?;
        let number = |name| header.split(' ').find_map(|field| field.strip_prefix(name)?.parse::<u16>().ok());
        let (Some(width @ 1..), Some(height @ 1..)) = (number('W'), number('H')) else {
            return Err(RecordingProblem::Unreadable);
        };
        let layout = Layout::Yuv420 { matrix, is_full_range: header.contains("XCOLORRANGE=FULL") };
        let blank = Picture::blank(Size::new(width.into(), height.into()), layout)?;
        Ok(Self { input, blank, recent: [None, None] })
    }
}

impl<R: BufRead> Iterator for Samples<R> {
    type Item = Sample;

    fn next(&mut self) -> Option<Sample> {
        read_line(&mut self.input)?;
        let mut picture = self.recent[0].take().and_then(Rc::into_inner).unwrap_or_else(|| self.blank.clone());
        self.input.read_exact(&mut picture.bytes).ok()?;
        let picture = Rc::new(picture);
        self.recent = [self.recent[1].take(), Some(picture.clone())];
        Some(Ok(picture))
    }
}

fn read_line(input: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    input.take(MAX_LINE_BYTES).read_line(&mut line).ok()?;
    line.ends_with('\n').then_some(line)
}
