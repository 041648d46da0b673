//! Reads a response until the model answers or refuses, and passes on every byte as it came.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Response, header, response::Parts};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::{
    task::yield_now,
    time::{Instant, timeout_at},
};

use crate::{
    domain::recovery::{Break, ErrorSearch, Reply, ReplyReader},
    services::http::{
        Body, BoxError,
        encoding::{ContentEncoding, Inflater},
    },
};

/// At most this much of a reply is held in memory.
pub(super) const MAX_REPLY_BYTES: usize = 32 << 20;

const STREAM_TYPES: [&str; 3] = ["text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream"];

/// A response of which nothing has reached the client yet.
pub struct HeldResponse {
    pub head: Parts,
    start: Start,
    rest: Incoming,
    reader: Inflater<ReplyReader>,
}

/// What has been read of a body.
#[derive(Default)]
struct Start {
    bytes: Vec<u8>,
    error: Option<hyper::Error>,
}

impl HeldResponse {
    pub fn new(response: Response<Incoming>) -> Self {
        let (head, rest) = response.into_parts();
        let plain = || ReplyReader::new(head.status.as_u16());
        let inflater = ContentEncoding::of(&head.headers).and_then(|encoding| Inflater::new(encoding, plain()).ok());
        // The reader finds no error in a body of an unknown encoding, and then goes by the status.
        let reader = inflater.unwrap_or_else(|| Inflater::Identity(plain()));
        Self { head, start: Start::default(), rest, reader }
    }

    /// The length of the unread body, if it is known.
    pub fn length(&self) -> Option<u64> {
        self.rest.size_hint().exact()
    }

    pub fn is_stream(&self) -> bool {
        // The Codex backend streams without a content type.
        (self.head.headers.get(header::CONTENT_TYPE))
            .is_none_or(|media_type| STREAM_TYPES.iter().any(|own| media_type.as_bytes().starts_with(own.as_bytes())))
    }

    /// Reads until the outcome is clear. At the deadline, it judges what has come.
    pub async fn read_reply(&mut self, deadline: Instant) -> Reply {
        while let Ok(false) = timeout_at(deadline, self.read_chunk()).await {}
        self.reader.sink().finish()
    }

    /// Reads a stream while it has nothing but opening events, and at most until the deadline. Returns the outcome, if
    /// that has shown by then.
    pub async fn read_opening(&mut self, deadline: Instant) -> Option<Reply> {
        while !timeout_at(deadline, self.read_chunk()).await.ok()? {
            if !self.reader.sink().is_opening() || Instant::now() >= deadline {
                return None;
            }
        }
        Some(self.reader.sink().finish())
    }

    /// Returns whether no more need be read.
    async fn read_chunk(&mut self) -> bool {
        match self.rest.frame().await {
            Some(Ok(frame)) => {
                let chunk = frame.into_data().unwrap_or_default();
                self.start.bytes.extend_from_slice(&chunk);
                self.reader.feed(&chunk).is_err() || self.start.bytes.len() >= MAX_REPLY_BYTES
            }
            end => {
                self.start.error = end.and_then(Result::err);
                true
            }
        }
    }

    pub fn release(self) -> Response<Body> {
        Response::from_parts(self.head, self.start.before(Body::Relayed(self.rest)))
    }

    /// Releases the response, and reads along. `on_reply` is called before the client gets the chunk that decides the
    /// outcome, so that its next try cannot come first. It is not called if the client leaves before that.
    /// `on_break` is called after it, if the response then breaks off.
    pub fn watch(
        self,
        on_reply: impl FnOnce(Reply) + Send + Sync + Unpin + 'static,
        on_break: impl FnOnce(Break) + Send + Sync + Unpin + 'static,
    ) -> Response<Body> {
        let search = self.error_search();
        let mut watched =
            Watched { body: self.rest, pending: Some((self.reader, on_reply)), search, on_break: Some(on_break) };
        // hyper never polls an empty body, and the rest of a broken one is never reached.
        if watched.body.is_end_stream() || self.start.error.is_some() {
            watched.decide();
        }
        watched.look_for_break(&self.start.bytes, self.start.error.is_some());
        Response::from_parts(self.head, self.start.before(Body::boxed(watched)))
    }

    /// As [`Self::watch`], for a response whose outcome has been read.
    pub fn watch_rest(self, on_break: impl FnOnce(Break) + Send + Sync + Unpin + 'static) -> Response<Body> {
        let search = self.error_search();
        let mut watched = Watched::<fn(Reply), _> { body: self.rest, pending: None, search, on_break: Some(on_break) };
        watched.look_for_break(&self.start.bytes, self.start.error.is_some());
        Response::from_parts(self.head, self.start.before(Body::boxed(watched)))
    }

    fn error_search(&self) -> Option<Inflater<ErrorSearch>> {
        let encoding = ContentEncoding::of(&self.head.headers).filter(|_| self.is_stream())?;
        Inflater::new(encoding, ErrorSearch::default()).ok()
    }
}

impl Start {
    fn before(self, rest: Body) -> Body {
        if self.bytes.is_empty() && self.error.is_none() {
            return rest;
        }
        // A body that was cut short reaches the client with the same break. hyper drops what it has not yet written
        // when a body fails, so it gets a turn to write first.
        let broken_end = stream::iter(self.error).then(|error| yield_now().map(|()| Err(error.into())));
        let read = stream::iter([Ok(Frame::data(self.bytes.into()))]).chain(broken_end);
        Body::boxed(StreamBody::new(read.chain(BodyStream::new(rest))))
    }
}

struct Watched<F, B> {
    body: Incoming,
    /// It is taken as soon as the outcome is known, so that the rest of the stream is not parsed.
    pending: Option<(Inflater<ReplyReader>, F)>,
    search: Option<Inflater<ErrorSearch>>,
    on_break: Option<B>,
}

impl<F: FnOnce(Reply), B: FnOnce(Break)> Watched<F, B> {
    fn decide(&mut self) {
        if let Some((mut reader, on_reply)) = self.pending.take() {
            on_reply(reader.sink().finish());
        }
    }

    fn look_for_break(&mut self, chunk: &[u8], has_failed: bool) {
        self.search.take_if(|search| !chunk.is_empty() && search.feed(chunk).is_err());
        let error = self.search.as_mut().and_then(|search| search.sink().found.take());
        if let Some(cause) = error.map(Break::Error).or(has_failed.then_some(Break::Connection))
            && let Some(on_break) = self.on_break.take()
        {
            on_break(cause);
        }
    }
}

impl<F: FnOnce(Reply) + Unpin, B: FnOnce(Break) + Unpin> hyper::body::Body for Watched<F, B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let has_ended = !matches!(frame, Some(Ok(_))) || self.body.is_end_stream();
        let chunk = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let Some((reader, _)) = &mut self.pending
            && (chunk.is_some_and(|chunk| reader.feed(chunk).is_err()) || has_ended)
        {
            self.decide();
        }
        self.look_for_break(chunk.map_or(&[], |chunk| chunk), matches!(frame, Some(Err(_))));
        Poll::Ready(frame.map(|frame| Ok(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
