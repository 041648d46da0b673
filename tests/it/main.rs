//! Drives the real binary over real sockets.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in its helpers")]

pub mod support;
