//! Accepts connections, and lets them finish on shutdown.

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use super::{Proxy, idle_timeout::IdleTimeout, peer::Peer};
use crate::util::log_once;

/// Further clients wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 20_000;

/// hyper grows a connection's buffer to 400 KB for a large body, and keeps it while the response streams. That is
/// fastest, so this many connections may do it. Later ones get [`SMALL_BUFFER_BYTES`], which is enough for any usual
/// request head.
const MAX_LARGE_BUFFERS: usize = 32;
const SMALL_BUFFER_BYTES: usize = 32 << 10;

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

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        // With Nagle's algorithm, a small event would wait until the previous one was acknowledged.
        let _ = stream.set_nodelay(true);
        let client = self.pools.join();
        let peer = Arc::new(Peer::of(&stream));
        let service = service_fn(|request| {
            self.clone().handle(client.clone(), peer.clone(), request).map(Ok::<_, Infallible>).boxed()
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.client_timeout).auto_date_header(false);
        if self.tasks.len() > MAX_LARGE_BUFFERS {
            builder.max_buf_size(SMALL_BUFFER_BYTES);
        }
        let io = TokioIo::new(IdleTimeout::new(stream, self.client_timeout));
        let mut connection = builder.serve_connection(io, service).with_upgrades();
        let mut ended = match self.stopping.run_until_cancelled(&mut connection).await {
            Some(ended) => ended,
            None => {
                Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        // HTTP/2 is recognised only after its preface has failed to parse, so HTTP/1 pays nothing for it.
        if ended.as_ref().is_err_and(hyper::Error::is_parse_version_h2)
            && let Some((io, read_buf)) = connection.into_parts().map(|parts| (parts.io, parts.read_buf))
        {
            ended = Box::pin(self.clone().serve_http2(io.into_inner(), read_buf, peer.clone())).await;
        }
        if let Err(error) = ended {
            debug!("a client's connection ended: {error}");
        }
    }
}
