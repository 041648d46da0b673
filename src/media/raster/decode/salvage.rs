//! Keeps what a decoder got out of a damaged file, as browsers and common libraries do.

use crate::domain::attachment::FileProblem;

/// What is missing is shown in this grey, which the JPEG decoder uses too.
pub(super) const BLANK: u8 = 128;

/// Refuses an image of which more than a tenth is missing.
pub(super) fn check_missing(missing: usize, all: usize) -> Result<(), FileProblem> {
    if missing * 10 > all { Err(FileProblem::Damaged) } else { Ok(()) }
}

/// Returns the `length` samples that `decode` writes before it fails.
///
/// Decoders do not say how far they got. So this decodes twice, over black and over white, and the samples that differ
/// are the missing ones.
pub(super) fn partial_samples(length: usize, decode: impl Fn(&mut [u8])) -> Result<Vec<u8>, FileProblem> {
    let [mut samples, over_white] = [0, u8::MAX].map(|level| {
        let mut samples = vec![level; length];
        decode(&mut samples);
        samples
    });
    let mut missing = 0;
    for (sample, _) in samples.iter_mut().zip(over_white).filter(|(sample, other)| *sample != other) {
        *sample = BLANK;
        missing += 1;
    }
    check_missing(missing, length)?;
    Ok(samples)
}
