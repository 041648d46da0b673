//! Plays made-up screens through the chooser, one picture for each sample.

use std::{num::NonZeroU8, ops::Range};

use super::{picture::Layout, *};

const SIZE: Size = Size { width: 480, height: 320 };

struct Screen(Picture);

impl Screen {
    fn new() -> Self {
        let layout = Layout::Yuv420 { matrix: ColourMatrix::Bt601, is_full_range: true };
        let mut picture = Picture::blank(SIZE, layout).unwrap();
        picture.bytes.fill(128);
        Self(picture)
    }

    /// Fills a rectangle with strokes that stand for text, and that differ with `seed`.
    fn text(mut self, columns: Range<usize>, rows: Range<usize>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        for y in rows.step_by(4) {
            for x in columns.clone().step_by(4) {
                let grey = random.u8(..);
                (y..y + 4).for_each(|y| self.0.bytes[y * SIZE.width as usize + x..][..4].fill(grey));
            }
        }
        self
    }

    /// A pointer that is somewhere else in each sample, in the lower half.
    fn pointer(mut self, sample: usize) -> Self {
        let (x, y) = (10 + sample * 131 % 440, 170 + sample * 67 % 120);
        (0..18).for_each(|row| self.0.bytes[(y + row) * SIZE.width as usize + x..][..=row * 2 / 3].fill(0));
        self
    }
}

fn choose(samples: usize, draw: impl Fn(usize) -> Screen) -> Choice {
    let samples = (0..samples).map(|sample| Ok(Rc::new(draw(sample).0)));
    select(samples, Selection::Changes(NonZeroU8::new(12).unwrap()), |_| {}).unwrap()
}

fn samples_of(choice: &Choice) -> Vec<usize> {
    choice.frames.iter().map(|frame| (frame.time.0 / Time::SAMPLE_INTERVAL.0) as usize).collect()
}

#[test]
fn a_moving_pointer_gets_only_the_last_frame_and_one_changed_digit_gets_its_own() {
    let choice = choose(60, |sample| Screen::new().text(40..48, 40..52, u64::from(sample >= 30)).pointer(sample));
    assert_eq!(samples_of(&choice), [0, 30, 59]);
    assert!(choice.comes_to_rest && !choice.has_more);
}

#[test]
fn a_blinking_caret_and_a_clock_get_no_frames_between_the_start_and_the_end() {
    let draw = |sample: usize| {
        let screen = Screen::new().text(460..468, 4..16, sample as u64 / 3);
        if sample % 4 < 2 { screen.text(40..44, 40..56, 1) } else { screen }
    };
    assert!(matches!(samples_of(&choose(150, draw))[..], [0, 140..150]));
}

#[test]
fn an_error_of_one_second_is_kept_among_more_pages_than_fit_and_beside_a_webcam() {
    for start in [13, 94, 177, 283] {
        let draw = |sample: usize| {
            let page = Screen::new().text(20..360, 20..120, sample as u64 / 10).pointer(sample);
            let screen = page.text(400..480, 0..80, 1000 + sample as u64);
            if (start..start + 2).contains(&sample) { screen.text(40..140, 136..148, 99) } else { screen }
        };
        let choice = choose(300, draw);
        let chosen = samples_of(&choice);
        assert!(chosen.len() == 12 && choice.has_more, "{chosen:?}");
        assert!(chosen.contains(&start) || chosen.contains(&(start + 1)), "{start} is not in {chosen:?}");
    }
}

#[test]
fn typing_gives_its_start_and_its_end() {
    let choice = choose(50, |sample| Screen::new().text(16..16 + 8 * sample.min(40), 40..44, 1));
    assert_eq!(samples_of(&choice), [0, 40]);
}

#[test]
fn a_film_gets_frames_spread_over_its_length() {
    let choice = choose(240, |sample| Screen::new().text(0..480, 0..320, sample as u64));
    let chosen = samples_of(&choice);
    assert!(chosen.len() == 12 && chosen[0] == 0 && !choice.comes_to_rest, "{chosen:?}");
    assert!(chosen.windows(2).all(|pair| pair[1] - pair[0] <= 45), "{chosen:?}");
}

#[test]
fn any_size_and_any_cut_of_a_stream_gives_frames_or_a_problem() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (width, height) = (random.usize(1..40), random.usize(1..40));
        let header = format!("YUV4MPEG2 W{width} H{height} F5:2\n");
        let frame_len = width * height + 2 * width.div_ceil(2) * height.div_ceil(2);
        let mut stream = header.clone().into_bytes();
        for _ in 0..5 {
            stream.extend(b"FRAME\n".iter().copied().chain((0..frame_len).map(|_| random.u8(..))));
        }
        stream.truncate(random.usize(..stream.len()));
        let whole_frames = stream.len().saturating_sub(header.len()) / (frame_len + 6);
        let found = frames(&stream[..], Source::Y4m(ColourMatrix::Bt709), Selection::Changes(NonZeroU8::MIN), |_| {});
        let expected = if whole_frames == 0 { Err(RecordingProblem::Unreadable) } else { Ok(1) };
        assert_eq!(found.map(|(_, images)| images.len()), expected, "{width}x{height}");
    }
}
