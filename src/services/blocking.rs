//! Runs work that would hold up the socket thread.

use std::panic;

use tokio::task::{block_in_place, spawn_blocking};

/// A panic in `work` goes on in the caller, where it is counted. The result is `None` only while the process exits.
pub async fn on_blocking_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    match spawn_blocking(work).await {
        Ok(result) => Some(result),
        Err(error) => panic::resume_unwind(error.try_into_panic().ok()?),
    }
}

/// Work on fewer bytes than this delays no other stream noticeably.
const INLINE_BYTES: usize = 1 << 20;

/// Runs `work`, which borrows from a request and touches about `bytes`. If that is much, the sockets are handed to another
/// thread meanwhile.
pub fn beside_sockets<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > INLINE_BYTES { block_in_place(work) } else { work() }
}
