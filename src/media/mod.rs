//! Bytes in, bytes out. Runs in the worker process.

pub mod svg;
