//! Accepts connections, and lets them finish on shutdown.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tracing::warn;

use super::Proxy;
use crate::util::log_once;

/// Further clients wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 20_000;

impl Proxy {
    /// Serves until `stop` completes. It then waits for open streams and WebSockets to end, for at most
    /// `limits.shutdown_timeout`.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: impl Future<Output = ()>) {
        let accepting = tokio::spawn(self.clone().accept(listener));
        stop.await;
        accepting.abort();
        self.stopping.cancel();
        self.tasks.close();
        if timeout(self.shutdown_timeout, self.tasks.wait()).await.is_err() {
            warn!("limits.shutdown_timeout is up, so {} connections are cut", self.tasks.len());
        }
        self.admin.save_stats().await;
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => _ = self.tasks.spawn(self.clone().serve_connection(stream).map(|()| drop(permit))),
                Err(error) => {
                    if log_once::not_within(Duration::from_secs(60), "accept") {
                        warn!("cannot accept a connection: {error}");
                    }
                    // The usual cause is a lack of file descriptors, so we wait for some to be closed.
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}
