//! Decodes the CCITT compression of black-and-white scans (ITU-T T.4 and T.6).
//!
//! The `tiff` crate reads only Group 4, and ignores the reversed bit order that fax modems use.

use std::slice::ChunksExactMut;

use hayro_ccitt::{DecodeSettings, Decoder, EncodingMode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    /// Each row is a list of run lengths, and starts on a byte boundary.
    Huffman,
    Group3 {
        is_two_dimensional: bool,
    },
    Group4,
}

/// Draws the black runs of one strip on `rows`, which start white. Returns the number of rows that the strip lacks.
pub(super) fn decode(strip: &[u8], is_reversed: bool, scheme: Scheme, width: u32, rows: &mut [u8]) -> usize {
    let strip: Vec<_> = strip.iter().map(|&byte| if is_reversed { byte.reverse_bits() } else { byte }).collect();
    let mut rows = Rows(rows.chunks_exact_mut(width as usize));
    let settings = DecodeSettings {
        columns: width,
        rows: rows.0.len() as u32,
        end_of_block: true,
        end_of_line: false,
        rows_are_byte_aligned: scheme == Scheme::Huffman,
        encoding: match scheme {
            Scheme::Huffman | Scheme::Group3 { is_two_dimensional: false } => EncodingMode::Group3_1D,
            Scheme::Group3 { is_two_dimensional: true } => EncodingMode::Group3_2D,
            Scheme::Group4 => EncodingMode::Group4,
        },
        strict: false,
        cancel: None,
    };
    // An error shows as rows that are left over.
    let _ = hayro_ccitt::decode(&strip, &mut rows, &settings);
    rows.0.len()
}

/// The rows that are still to be drawn.
struct Rows<'a>(ChunksExactMut<'a, u8>);

impl Decoder for Rows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.0.next() else { return };
        for run in changes.chunks(2) {
            let end = run.get(1).map_or(row.len(), |&end| end as usize);
            row[run[0] as usize..end].fill(0);
        }
    }
}
