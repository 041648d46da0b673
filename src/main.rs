use std::{alloc::System, process::ExitCode};

use cap::Cap;

/// Counts what is allocated, which is how a worker is held to its memory on every platform.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

fn main() -> ExitCode {
    pixgate::cli::main(|bytes| _ = ALLOCATOR.set_limit(bytes))
}
