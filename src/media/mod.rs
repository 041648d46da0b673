//! Bytes in, bytes out. Runs in the worker process.
