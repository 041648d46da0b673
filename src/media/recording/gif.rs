//! Plays a GIF, and gives the picture that shows at each sample's time.
//!
//! Most frames of a screen recording cover a few pixels. The `image` crate would copy the whole screen for each.

use std::{io::Read, rc::Rc};

use gif::{ColorOutput, DecodeOptions, Decoder, DisposalMethod, Frame};

use super::{
    Sample,
    picture::{Layout, Picture},
};
use crate::domain::{
    attachment::Size,
    recording::{RecordingProblem, Time},
};

/// Browsers show a frame for this many hundredths of a second if it asks for less than two.
const DEFAULT_DELAY: u16 = 10;

pub(super) struct Samples<R: Read> {
    decoder: Decoder<R>,
    screen: Rc<Picture>,
    /// The screen that the next frame is drawn on, if the current frame asks to be removed.
    cleared: Option<Rc<Picture>>,
    /// The time of the next sample, and the time at which the current frame ends, in milliseconds.
    now: u32,
    shown_until: u32,
}

impl<R: Read> Samples<R> {
    pub fn new(input: R) -> Result<Self, RecordingProblem> {
        let mut options = DecodeOptions::new();
        options.set_color_output(ColorOutput::RGBA);
        let decoder = options.read_info(input).map_err(|_| RecordingProblem::Unreadable)?;
        let screen = Picture::blank(Size::new(decoder.width().into(), decoder.height().into()), Layout::Rgba)?;
        Ok(Self { decoder, screen: screen.into(), cleared: None, now: 0, shown_until: 0 })
    }

    /// Returns `None` at the end. A file that is cut short plays as far as it goes, as it does in a browser.
    fn draw_next_frame(&mut self) -> Option<()> {
        let frame = self.decoder.read_next_frame().ok()??;
        if let Some(cleared) = self.cleared.take() {
            self.screen = cleared;
        }
        self.cleared = match frame.dispose {
            DisposalMethod::Any | DisposalMethod::Keep => None,
            DisposalMethod::Previous => Some(self.screen.clone()),
            DisposalMethod::Background => {
                let mut cleared = Picture::clone(&self.screen);
                for_each_pixel(&mut cleared, frame, |below, _| *below = [0; 4]);
                Some(cleared.into())
            }
        };
        for_each_pixel(Rc::make_mut(&mut self.screen), frame, |below, pixel| {
            if pixel[3] != 0 {
                *below = pixel;
            }
        });
        self.shown_until += 10 * u32::from(if frame.delay < 2 { DEFAULT_DELAY } else { frame.delay });
        Some(())
    }
}

impl<R: Read> Iterator for Samples<R> {
    type Item = Sample;

    fn next(&mut self) -> Option<Sample> {
        let mut is_new = false;
        while self.shown_until <= self.now {
            match self.draw_next_frame() {
                Some(()) => is_new = true,
                // The last frame gets a sample, however short it is.
                None if is_new => break,
                None => return None,
            }
        }
        self.now += Time::SAMPLE_INTERVAL.0;
        Some(Ok(self.screen.clone()))
    }
}

/// Visits each pixel of `frame` that lies on the screen, with the screen's pixel below it.
fn for_each_pixel(screen: &mut Picture, frame: &Frame<'_>, visit: impl Fn(&mut [u8; 4], [u8; 4])) {
    let screen_rows = screen.bytes.as_chunks_mut().0.chunks_exact_mut(screen.size.width as usize);
    let frame_rows = frame.buffer.as_chunks().0.chunks_exact(usize::from(frame.width).max(1));
    for (screen_row, frame_row) in screen_rows.skip(frame.top.into()).zip(frame_rows) {
        for (below, &pixel) in screen_row.get_mut(frame.left.into()..).unwrap_or_default().iter_mut().zip(frame_row) {
            visit(below, pixel);
        }
    }
}
