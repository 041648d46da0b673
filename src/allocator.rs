//! Holds a worker to its memory on every platform. The proxy is the same program, and does not pay for the counting.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use cap::Cap;

/// Freeing a block from before the counting began adds to the room that is left, which must not overflow.
const MAX_LIMIT: usize = usize::MAX / 2;

static COUNTING: Cap<System> = Cap::new(System, MAX_LIMIT);
static IS_COUNTING: AtomicBool = AtomicBool::new(false);

pub struct Allocator;

/// Makes any allocation past a total of `bytes` fail. The count begins with the first call.
pub fn limit(bytes: usize) {
    let _ = COUNTING.set_limit(bytes.min(MAX_LIMIT));
    IS_COUNTING.store(true, Relaxed);
}

fn current() -> &'static dyn GlobalAlloc {
    if IS_COUNTING.load(Relaxed) { &COUNTING } else { &System }
}

#[allow(unsafe_code, reason = "each call reaches the system's allocator unchanged, directly or through the counter")]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { current().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { current().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        unsafe { current().realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { current().dealloc(block, layout) }
    }
}
