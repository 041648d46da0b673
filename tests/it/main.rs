//! Drives the real binary over real sockets.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in its helpers")]

mod support;

mod admin;
mod attach;
mod commands;
mod describe;
mod history;
mod images;
mod mcp;
mod operations;
mod recovery;
mod redis;
mod relay;
mod run;
mod snapshots;
mod tls;
mod websocket;
