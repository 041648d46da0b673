//! The limit on the memory of all requests under way.
//!
//! A request waits until the bytes that it needs fit within the limit, except that one request at a time is not counted.
//! So some request can always go on, even if it is larger than the limit or all the others hold a part of it.

use std::{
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

/// No room came free in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Busy;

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
    pub async fn take(&self, bytes: usize) -> Result<(), Busy> {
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
        timeout(self.memory_limit.max_wait, wait).await.map_err(|_| Busy)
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
