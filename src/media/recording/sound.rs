//! Cuts decoded sound into pieces for a transcriber. The samples have 16 bits, little-endian, in one channel.

use bytes::BufMut;

use crate::domain::recording::Time;

/// Speech models work at this rate.
pub const SAMPLE_RATE: u32 = 16_000;
const BYTES_PER_MILLISECOND: usize = SAMPLE_RATE as usize / 1000 * 2;

/// Sound that never passes this level, which is 54 dB below the loudest, holds no speech.
const SILENCE: u16 = 64;

/// The gap between two sentences is at least this long.
const PAUSE: Time = Time(200);

pub fn bytes_of(length: Time) -> usize {
    length.0 as usize * BYTES_PER_MILLISECOND
}

pub fn length_of(bytes: usize) -> Time {
    Time((bytes / BYTES_PER_MILLISECOND).try_into().unwrap_or(u32::MAX))
}

/// Speech models make up words for silence, and most screen recordings have a silent track.
pub fn is_silent(samples: &[u8]) -> bool {
    levels(samples).all(|level| level <= SILENCE)
}

/// Whether `file` is a WAV with nothing but silence after its header. Samples of another form than ours seem loud.
pub fn is_silent_wav(file: &[u8]) -> bool {
    let samples = memchr::memmem::find(file, b"data").and_then(|chunk| file.get(chunk + 8..));
    file.starts_with(b"RIFF") && samples.is_some_and(is_silent)
}

/// The offset of the quietest moment in the last quarter of `samples`, where a cut is least likely to split a word.
pub fn last_pause(samples: &[u8]) -> usize {
    let window = bytes_of(PAUSE);
    let windows = samples.chunks_exact(window).enumerate().skip(samples.len() / window * 3 / 4);
    let quietest = windows.rev().min_by_key(|(_, samples)| levels(samples).map(u64::from).sum::<u64>());
    quietest.map_or(samples.len(), |(index, _)| index * window + window / 2)
}

pub fn wav(samples: &[u8]) -> Vec<u8> {
    let mut file = Vec::with_capacity(44 + samples.len());
    file.put_slice(b"RIFF");
    file.put_u32_le(36 + samples.len() as u32);
    // The format takes 16 bytes, and is PCM in one channel.
    file.put_slice(b"WAVEfmt \x10\0\0\0\x01\0\x01\0");
    file.put_u32_le(SAMPLE_RATE);
    file.put_u32_le(SAMPLE_RATE * 2);
    // A sample has 2 bytes and 16 bits.
    file.put_slice(b"\x02\0\x10\0data");
    file.put_u32_le(samples.len() as u32);
    file.put_slice(samples);
    file
}

fn levels(samples: &[u8]) -> impl Iterator<Item = u16> {
    samples.as_chunks().0.iter().map(|&sample| i16::from_le_bytes(sample).unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_is_cut_in_its_last_pause() {
        let mut samples = vec![0x40; bytes_of(Time(20_000))];
        for start in [3000, 17_000] {
            samples[bytes_of(Time(start))..bytes_of(Time(start + 200))].fill(0);
        }
        assert_eq!(length_of(last_pause(&samples)), Time(17_100));
        assert!(!is_silent(&samples) && is_silent(&[9, 0, 0xf0, 0xff]));
    }
}
