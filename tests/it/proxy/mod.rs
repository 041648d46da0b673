//! Relaying, TLS, WebSocket, limits, reloading, shutdown and the inspector.

mod admin;
mod contracts;
mod limits;
mod outcomes;
mod relay;
mod reload;
#[cfg(unix)]
mod shutdown;
mod tls;
mod trust;
mod websocket;
