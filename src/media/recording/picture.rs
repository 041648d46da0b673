//! One frame in the layout in which it was decoded. Only the few that are chosen are converted to RGB.

use std::iter::zip;

use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};

use crate::{
    domain::{
        attachment::Size,
        recording::{ColourMatrix, RecordingProblem},
    },
    media::raster::{backdrop, encode},
};

const MAX_PIXELS: u64 = 4096 * 4096;

/// At this quality a JPEG adds less noise than video has anyway.
const JPEG_QUALITY: u8 = 92;

#[derive(Clone)]
pub(super) struct Picture {
    pub size: Size,
    pub layout: Layout,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) enum Layout {
    Rgba,
    /// A plane of luma, and two of chroma at half its width and height.
    Yuv420 {
        matrix: ColourMatrix,
        is_full_range: bool,
    },
}

impl Picture {
    pub fn blank(size: Size, layout: Layout) -> Result<Self, RecordingProblem> {
        let pixels = match size.pixels() {
            0 => return Err(RecordingProblem::Unreadable),
            pixels @ ..=MAX_PIXELS => pixels as usize,
            _ => return Err(RecordingProblem::TooCostly),
        };
        let len = match layout {
            Layout::Rgba => pixels * 4,
            Layout::Yuv420 { .. } => pixels + 2 * (size.width.div_ceil(2) * size.height.div_ceil(2)) as usize,
        };
        Ok(Self { size, layout, bytes: vec![0; len] })
    }

    /// The three planes of [`Layout::Yuv420`].
    pub fn planes(&self) -> [&[u8]; 3] {
        let (luma, chroma) = self.bytes.split_at(self.size.pixels() as usize);
        let (blue, red) = chroma.split_at(chroma.len() / 2);
        [luma, blue, red]
    }

    /// Gives a PNG of a GIF's frame, and a JPEG of a video's.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let Layout::Yuv420 { matrix, is_full_range } = self.layout else {
            return Some(encode::lossless(&backdrop::flatten(self.size, self.bytes.clone())).data.into());
        };
        let (width, height) = (self.size.width as usize, self.size.height as usize);
        let rgb = self.to_rgb(matrix, is_full_range);
        let encoder = Encoder::new(rgb.as_flattened(), width, height, PixelFormat::Rgb);
        encoder.quality(JPEG_QUALITY).subsampling(Subsampling::S420).encode().ok()
    }

    fn to_rgb(&self, matrix: ColourMatrix, is_full_range: bool) -> Vec<[u8; 3]> {
        let (red_share, blue_share) = match matrix {
            ColourMatrix::Bt601 => (0.299, 0.114),
            ColourMatrix::Bt709 => (0.2126, 0.0722),
        };
        let (black, luma_gain, chroma_gain) =
            if is_full_range { (0, 1.0, 1.0) } else { (16, 255.0 / 219.0, 255.0 / 224.0) };
        let fixed = |factor: f64| (factor * 65_536.0) as i32;
        let (to_red, to_blue) = (2.0 * (1.0 - red_share) * chroma_gain, 2.0 * (1.0 - blue_share) * chroma_gain);
        let green_share = 1.0 - red_share - blue_share;
        let red_to_green = fixed(to_red * red_share / green_share);
        let blue_to_green = fixed(to_blue * blue_share / green_share);
        let (luma_gain, to_red, to_blue) = (fixed(luma_gain), fixed(to_red), fixed(to_blue));

        let width = self.size.width as usize;
        let [luma, blue, red] = self.planes();
        let mut rgb = vec![[0; 3]; luma.len()];
        for (y, (row, luma)) in zip(rgb.chunks_exact_mut(width), luma.chunks_exact(width)).enumerate() {
            let start = y / 2 * width.div_ceil(2);
            for ((pair, luma), (&blue, &red)) in
                zip(zip(row.chunks_mut(2), luma.chunks(2)), zip(&blue[start..], &red[start..]))
            {
                let (blue, red) = (i32::from(blue) - 128, i32::from(red) - 128);
                let offsets = [to_red * red, -blue_to_green * blue - red_to_green * red, to_blue * blue];
                for (pixel, &luma) in zip(pair, luma) {
                    let grey = (i32::from(luma) - black) * luma_gain + (1 << 15);
                    let level = |offset: i32| ((grey + offset) >> 16).clamp(0, 255) as u8;
                    *pixel = [level(offsets[0]), level(offsets[1]), level(offsets[2])];
                }
            }
        }
        rgb
    }
}
