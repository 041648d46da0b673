//! A running pixgate, providers on loopback, and requests to send between them.

#[cfg(feature = "pdf")]
pub mod documents;
pub mod images;
mod pixgate;
mod provider;
pub mod recordings;
pub mod socket;
pub mod store;
pub mod wire;

use std::time::Duration;

pub use pixgate::{Answer, Home, KEY, Pixgate};
pub use provider::{Provider, Reply, Seen};

/// The timeout for every wait. It is long enough for a loaded machine, and no test uses it to measure time.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Awaits `future`, and fails the test if that takes longer than [`PATIENCE`].
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("gave up waiting")
}

pub async fn wait_until(mut condition: impl FnMut() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
