//! Reads request bodies into memory, within a size limit for each and a memory limit for all of them together.

mod buffer;

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::{runtime::Handle, time::timeout};

use self::buffer::Buffer;
use super::{error::ProxyError, idle_timeout::IdleTimeout};
use crate::{
    domain::{
        dialect::{AttachmentSearch, TextOnly},
        json::{PlainRuns, ScanError, ScannedJson},
    },
    services::{
        blocking::on_blocking_thread,
        http::encoding::ContentEncoding,
        memory_limit::{Allowance, MemoryLimit, Reservation},
    },
};

/// How long we keep reading a refused body, so that a client that is still sending can see our response.
const LINGER: Duration = Duration::from_secs(10);

/// A body with more than this to read is scanned on a blocking thread, so that it does not delay other streams.
const INLINE_SCAN_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct BodyReader {
    pub max_request_bytes: usize,
    memory_limit: Arc<MemoryLimit>,
    idle_timeout: Duration,
}

/// A complete request body.
#[derive(Clone)]
pub struct Received {
    pub bytes: Bytes,
    /// It is `None` if only a scan can tell whether there are attachments.
    pub text_only: Option<TextOnly>,
    runs: PlainRuns,
    reservation: Arc<Reservation>,
}

/// Bytes that keep their request's reservation until the last slice of them is dropped.
struct Reserved<T> {
    bytes: T,
    _reservation: Arc<Reservation>,
}

/// A body that is still arriving, or being decompressed.
struct GrowingBody {
    bytes: Buffer,
    search: AttachmentSearch,
    runs: PlainRuns,
    reservation: Arc<Reservation>,
    max_len: usize,
}

impl BodyReader {
    pub fn new(max_request_bytes: usize, max_buffered_bytes: usize, idle_timeout: Duration) -> Self {
        Self { max_request_bytes, memory_limit: MemoryLimit::new(max_buffered_bytes, idle_timeout), idle_timeout }
    }

    /// Reads a whole body. `awaits_continue` means that the client sent `Expect: 100-continue`, and sends nothing until
    /// we start to read.
    pub async fn read(&self, body: Incoming, awaits_continue: bool) -> Result<Received, ProxyError> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut body = IdleTimeout::new(body, self.idle_timeout);
        let mut growing = self.growing_body(self.memory_limit.reservation());
        // Memory is reserved only as the bytes arrive, so that a client that sends none holds up nobody.
        if announced > self.max_request_bytes {
            if !awaits_continue {
                discard(body);
            }
            return Err(ProxyError::TooLarge { limit: self.max_request_bytes });
        }
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|error| ProxyError::BrokenBody(error.to_string()))?.into_data() else {
                continue;
            };
            // An HTTP/2 body of unknown length may end with an empty chunk, which is not the whole body.
            if announced > 0 && chunk.len() == announced {
                growing.reservation.take(announced).await?;
                let text_only = growing.search.finish(&chunk);
                return Ok(Received { text_only, ..Received::new(chunk, growing.reservation) });
            }
            if growing.bytes.as_ref().is_empty() {
                growing.bytes = Buffer::with_capacity(announced);
            }
            if let Err(error) = growing.append(&chunk).await {
                discard(body);
                return Err(error);
            }
        }
        Ok(growing.finish())
    }

    /// Decompresses a body. It returns `None` if the body is not valid in that encoding.
    pub async fn inflate(
        &self,
        encoding: ContentEncoding,
        compressed: Received,
    ) -> Result<Option<Received>, ProxyError> {
        if encoding == ContentEncoding::Identity {
            return Ok(Some(compressed));
        }
        let mut sink =
            Sink { body: self.growing_body(compressed.reservation.clone()), runtime: Handle::current(), error: None };
        let inflate = move || match (encoding.inflate(&compressed.bytes, &mut sink), sink.error) {
            (_, Some(error)) => Err(error),
            (result, None) => Ok(result.ok().map(|()| sink.body.finish())),
        };
        on_blocking_thread(inflate).await.unwrap_or(Ok(None))
    }

    /// Waits for room for a body that is already in memory, such as a WebSocket message.
    pub async fn admit(&self, bytes: Bytes) -> Result<Received, ProxyError> {
        let reservation = self.memory_limit.reservation();
        reservation.take(bytes.len()).await?;
        Ok(Received::new(bytes, reservation))
    }

    /// What is made from `body` counts towards the same limits.
    pub fn allowance(&self, body: &Received) -> Arc<Allowance> {
        Allowance::new(body.reservation.clone(), self.max_request_bytes)
    }

    fn growing_body(&self, reservation: Arc<Reservation>) -> GrowingBody {
        GrowingBody {
            bytes: Buffer::default(),
            search: AttachmentSearch::default(),
            runs: PlainRuns::default(),
            reservation,
            max_len: self.max_request_bytes,
        }
    }
}

impl Received {
    fn new(bytes: impl AsRef<[u8]> + Send + 'static, reservation: Arc<Reservation>) -> Self {
        let bytes = Bytes::from_owner(Reserved { bytes, _reservation: reservation.clone() });
        Self { bytes, text_only: None, runs: PlainRuns::default(), reservation }
    }

    /// Scans the body, and adds its index to the request's reservation.
    pub async fn scan(&self) -> Result<Result<ScannedJson, ScanError>, ProxyError> {
        let scanned = scan(self.bytes.clone(), self.runs.clone()).await;
        let index_bytes = scanned.as_ref().map_or(0, ScannedJson::index_bytes);
        if self.reservation.try_take(index_bytes) {
            return Ok(scanned);
        }
        // Only a scan shows how large the index is. It must not be held during the wait, so it is made again.
        drop(scanned);
        self.reservation.take(index_bytes).await?;
        Ok(scan(self.bytes.clone(), self.runs.clone()).await)
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Reserved<T> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

impl GrowingBody {
    async fn append(&mut self, chunk: &[u8]) -> Result<(), ProxyError> {
        if self.bytes.as_ref().len() + chunk.len() > self.max_len {
            return Err(ProxyError::TooLarge { limit: self.max_len });
        }
        self.reservation.take(chunk.len()).await?;
        self.bytes.append(chunk);
        self.search.advance(self.bytes.as_ref());
        self.runs.extend(chunk);
        Ok(())
    }

    fn finish(self) -> Received {
        let text_only = self.search.finish(self.bytes.as_ref());
        Received { text_only, runs: self.runs, ..Received::new(self.bytes, self.reservation) }
    }
}

/// Lets a decompressor on a blocking thread fill a buffer.
struct Sink {
    body: GrowingBody,
    runtime: Handle,
    error: Option<ProxyError>,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.error.is_none() {
            self.error = self.runtime.block_on(self.body.append(bytes)).err();
        }
        if self.error.is_some() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn scan(text: Bytes, runs: PlainRuns) -> Result<ScannedJson, ScanError> {
    if text.len() - runs.bytes_in_strings(&text) <= INLINE_SCAN_BYTES {
        return ScannedJson::scan_skipping(text, &runs);
    }
    on_blocking_thread(move || ScannedJson::scan_skipping(text, &runs)).await.unwrap_or(Err(ScanError::TooComplex))
}

/// Reads and drops the rest of a body in the background. Closing a socket with unread data would reset the connection,
/// and the client would lose our response.
pub fn discard(mut body: impl hyper::body::Body<Data = Bytes> + Send + Unpin + 'static) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(LINGER, async move { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} }));
    }
}
