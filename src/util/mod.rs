//! Small helpers that know nothing of pixgate.

pub mod duration;
pub mod log_once;
pub mod paths;
pub mod sync;
pub mod text;
pub mod typo;
pub mod yaml;
