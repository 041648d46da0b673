//! Guesses what a mistyped name was meant to be.

/// Returns the name in `known` that `name` is probably a typo of. A longer name allows more wrong letters.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let normalize = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let distance = |candidate: &str| strsim::osa_distance(&normalize(name), &normalize(candidate));
    let max_distance = |candidate: &str| match candidate.len() {
        0..=6 => 1,
        7..=16 => 2,
        _ => 3,
    };
    known
        .into_iter()
        .filter(|candidate| *candidate != name && distance(candidate) <= max_distance(candidate))
        .min_by_key(|candidate| distance(candidate))
}
