//! The limit on the memory of all requests under way.
//!
//! A request waits until the bytes that it needs fit within the limit, except that one request at a time is not counted.
//! So some request can always go on, even if it is larger than the limit or all the others hold a part of it.

use std::{
    fmt,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{sync::Notify, time::timeout};

use crate::util::sync::lock;

pub struct MemoryLimit {
    limit: usize,
    max_wait: Duration,
    state: Mutex<State>,
    released: Notify,
}

#[derive(Default)]
struct State {
    used: usize,
    /// Whether some reservation is the one that is not counted.
    has_exception: bool,
}

/// One request's part of the limit, which is released when it is dropped. Its fields change only under the lock.
pub struct Reservation {
    memory_limit: Arc<MemoryLimit>,
    held: AtomicUsize,
    is_exception: AtomicBool,
}

/// Counts what pixgate makes of one request, such as the text of its documents.
pub struct Allowance {
    reservation: Arc<Reservation>,
    max_bytes: usize,
    made: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryError {
    /// No room came free in time.
    Busy,
    MadeTooMuch {
        limit: usize,
    },
}

impl MemoryLimit {
    pub fn new(limit: usize, max_wait: Duration) -> Arc<Self> {
        Arc::new(Self { limit, max_wait, state: Mutex::default(), released: Notify::new() })
    }

    /// Returns an empty reservation for a new request.
    pub fn reservation(self: &Arc<Self>) -> Arc<Reservation> {
        Arc::new(Reservation { memory_limit: self.clone(), held: 0.into(), is_exception: false.into() })
    }
}

impl Reservation {
    /// Waits until the reservation can grow by `bytes`.
    pub async fn take(&self, bytes: usize) -> Result<(), MemoryError> {
        if self.try_take(bytes) {
            return Ok(());
        }
        let wait = async {
            loop {
                // The future is made before the check, so that it misses no release after that.
                let released = pin!(self.memory_limit.released.notified());
                if self.try_take(bytes) {
                    return;
                }
                released.await;
            }
        };
        Box::pin(timeout(self.memory_limit.max_wait, wait)).await.map_err(|_| MemoryError::Busy)
    }

    pub fn try_take(&self, bytes: usize) -> bool {
        let mut state = lock(&self.memory_limit.state);
        if self.is_exception.load(Relaxed) {
            return true;
        }
        if bytes <= self.memory_limit.limit - state.used {
            state.used += bytes;
            self.held.fetch_add(bytes, Relaxed);
            return true;
        }
        if state.has_exception {
            return false;
        }
        state.has_exception = true;
        self.is_exception.store(true, Relaxed);
        state.used -= self.held.swap(0, Relaxed);
        self.memory_limit.released.notify_waiters();
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = lock(&self.memory_limit.state);
        state.used -= *self.held.get_mut();
        state.has_exception &= !*self.is_exception.get_mut();
        drop(state);
        self.memory_limit.released.notify_waiters();
    }
}

impl Allowance {
    pub fn new(reservation: Arc<Reservation>, max_bytes: usize) -> Arc<Self> {
        Arc::new(Self { reservation, max_bytes, made: 0.into() })
    }

    /// Counts `bytes` that will be sent, and that are held in memory `copies` times on the way.
    pub async fn add(&self, bytes: usize, copies: usize) -> Result<(), MemoryError> {
        if self.made.fetch_add(bytes, Relaxed) + bytes > self.max_bytes {
            return Err(MemoryError::MadeTooMuch { limit: self.max_bytes });
        }
        self.reservation.take(bytes * copies).await
    }
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str("other requests fill limits.max_buffered_bytes. Try again, or raise that"),
            Self::MadeTooMuch { limit } => write!(
                f,
                "the text and images that are made from the request's attachments exceed limits.max_request_bytes \
                 ({limit} bytes). Raise that, or send fewer attachments"
            ),
        }
    }
}

impl std::error::Error for MemoryError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_request_at_a_time_may_exceed_the_limit_and_an_idle_one_holds_up_nobody() {
        let memory_limit = MemoryLimit::new(10, Duration::ZERO);
        let [_idle, first, second] = [(); 3].map(|()| memory_limit.reservation());
        assert_eq!([first.try_take(6), second.try_take(4)], [true, true]);
        assert_eq!([first.try_take(100), second.try_take(6), second.try_take(1)], [true, true, false]);
        drop(first);
        assert_eq!([second.try_take(100), memory_limit.reservation().try_take(11)], [true, false]);
    }
}
