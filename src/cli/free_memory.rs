//! Returns freed memory to the system. glibc keeps whatever lies below a live allocation, so after a burst of large
//! requests the process would stay at its peak size.

use std::{ffi::c_int, time::Duration};

use tokio::{task::spawn_blocking, time::sleep};

/// An agent's next turn often comes sooner, and then reuses the memory without page faults.
const INTERVAL: Duration = Duration::from_secs(20);

/// This is the parameter's number in glibc's `malloc.h`.
const M_ARENA_MAX: c_int = -8;

#[allow(unsafe_code, reason = "std has no such calls; they take no pointer and may be made from any thread")]
unsafe extern "C" {
    safe fn malloc_trim(pad: usize) -> c_int;
    safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
}

/// glibc gives each thread an arena, and `malloc_trim` returns the free end of only the first. So threads that start
/// after this call share that one.
pub fn share_one_arena() {
    mallopt(M_ARENA_MAX, 1);
}

/// It never returns.
pub async fn return_periodically() {
    loop {
        sleep(INTERVAL).await;
        let _ = spawn_blocking(|| malloc_trim(0)).await;
    }
}
