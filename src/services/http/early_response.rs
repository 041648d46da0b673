//! A server may refuse a large body with a 413 and close the connection while the body is still being sent. The next
//! write then fails, and hyper would report that error without reading the response that has already arrived.

use std::{
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::upload::Writes;

/// A connection that discards what is written after the server has closed it. The next read then gives the server's
/// response if there is one, and otherwise the end of the stream, which hyper reports as an error.
///
/// It does the same once a blocked upload has been given up.
pub struct KeepsEarlyResponse {
    stream: TcpStream,
    writes: Writes,
    is_discarding: bool,
    /// Whether the other end is a proxy, which needs each request's whole URL.
    pub is_to_proxy: bool,
}

impl KeepsEarlyResponse {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, writes: Writes::default(), is_discarding: false, is_to_proxy: false }
    }
}

impl AsyncWrite for KeepsEarlyResponse {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if !self.is_discarding {
            match Pin::new(&mut self.stream).poll_write_vectored(cx, slices) {
                Poll::Ready(Err(error))
                    if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
                Poll::Ready(written) => {
                    self.writes.record_progress();
                    return Poll::Ready(written);
                }
                Poll::Pending => {
                    if !self.writes.record_blocked(cx) {
                        return Poll::Pending;
                    }
                }
            }
            self.is_discarding = true;
        }
        Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl AsyncRead for KeepsEarlyResponse {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Connection for KeepsEarlyResponse {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.is_to_proxy).extra(self.writes.clone())
    }
}
