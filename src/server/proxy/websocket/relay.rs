//! One Responses WebSocket. The client's messages are rewritten whole and in order; the upstream's are passed on.
//!
//! The history is on the server, and a refusal makes it forget the response that the next message would continue. So
//! a refused message is never resent from here: the client is told to send its whole history again.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use http::StatusCode;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{
    sync::{self, mpsc, watch},
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message, Utf8Bytes,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};
use tracing::warn;

use super::lanes::Lanes;
use crate::{
    domain::{
        dialect::{Endpoint, RecentCalls},
        json::{ScanError, ScannedJson, Value},
        provider::LimitOverrides,
        recovery::Reply,
    },
    server::proxy::{
        Outbound, Proxy,
        exchange::{Call, Exchange, Outgoing, RequestBody, Transport},
        fail_open::unless_it_panics,
        headers::RequestFlags,
    },
    services::memory_limit::{Allowance, MemoryError},
    util::sync::lock,
};

/// Each of these events ends a response.
const LAST_EVENTS: [&str; 4] = ["response.completed", "response.failed", "response.incomplete", "error"];

const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A client's close waits this long for the messages before it. A message that takes longer to rewrite is never sent.
const CLOSE_WAIT: Duration = Duration::from_millis(250);

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub struct Relay<'a> {
    proxy: &'a Arc<Proxy>,
    outbound: Outbound,
    endpoint: Endpoint,
    flags: RequestFlags,
    client: sync::Mutex<SplitSink<Socket, Message>>,
    upstream: sync::Mutex<SplitSink<Socket, Message>>,
    lanes: Mutex<Lanes>,
    recent_calls: Mutex<RecentCalls>,
    /// How many responses are under way.
    open_responses: watch::Sender<usize>,
}

/// A client's message. The relay writes it once its lane is ready for the reply, which always comes later.
struct TextMessage(Utf8Bytes);

impl Transport for TextMessage {
    type Response = Utf8Bytes;

    async fn send(&mut self, outgoing: Outgoing) -> (Utf8Bytes, Option<Reply>) {
        let edited = outgoing.body.and_then(|body| Utf8Bytes::try_from(body.to_vec()).ok());
        (edited.unwrap_or_else(|| self.0.clone()), None)
    }
}

/// How a relay ends.
enum End {
    /// Both sides get this frame. For the side that sent it, that is the acknowledgement.
    Closed(Option<CloseFrame>),
    /// No close frame is sent, so that the other side sees a broken connection too.
    Broken,
}

impl<'a> Relay<'a> {
    pub async fn run(
        proxy: &'a Arc<Proxy>,
        outbound: Outbound,
        endpoint: Endpoint,
        flags: RequestFlags,
        client: TokioIo<Upgraded>,
        upstream: TokioIo<Upgraded>,
    ) {
        let limit = Some(proxy.body_reader.max_request_bytes);
        let config =
            Some(WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(limit).max_frame_size(limit));
        let (client, from_client) = WebSocketStream::from_raw_socket(client, Role::Server, config).await.split();
        let (upstream, from_upstream) = WebSocketStream::from_raw_socket(upstream, Role::Client, config).await.split();

        let relay = Self {
            proxy,
            outbound,
            endpoint,
            flags,
            client: client.into(),
            upstream: upstream.into(),
            lanes: Mutex::default(),
            recent_calls: Mutex::default(),
            open_responses: watch::Sender::new(0),
        };

        // Reading goes on during a rewrite, so that pings are answered and a client that leaves is noticed.
        let (queue, queued) = mpsc::channel(1);
        let end = tokio::select! {
            end = relay.read_client(from_client, queue) => end,
            end = relay.write_upstream(queued) => end,
            end = relay.read_upstream(from_upstream) => {
                lock(&relay.lanes).abandon();
                end
            }
            end = relay.until_stopped() => end,
        };
        if let End::Closed(frame) = end {
            let close = async |side: &sync::Mutex<SplitSink<Socket, Message>>| {
                let mut side = side.lock().await;
                let _ = side.send(Message::Close(frame.clone())).await;
                let _ = side.close().await;
            };
            let _ = timeout(CLOSE_TIMEOUT, async { tokio::join!(close(&relay.client), close(&relay.upstream)) }).await;
        }
    }

    async fn read_client(&self, mut from_client: SplitStream<Socket>, queue: mpsc::Sender<Message>) -> End {
        loop {
            let message = match from_client.next().await {
                Some(Ok(message)) => message,
                Some(Err(Error::Capacity(_))) => return self.fall_back("limits.max_request_bytes"),
                Some(Err(_)) | None => return End::Broken,
            };
            match message {
                // tungstenite answers each side's pings itself, so a pong is not forwarded, and a ping need not be.
                Message::Pong(_) => {}
                Message::Ping(_) => _ = queue.try_send(message),
                Message::Close(frame) => {
                    let forwarded_in_order = async {
                        let _ = queue.send(Message::Close(frame.clone())).await;
                        queue.closed().await;
                    };
                    let _ = timeout(CLOSE_WAIT, forwarded_in_order).await;
                    return End::Closed(frame);
                }
                message => {
                    if queue.send(message).await.is_err() {
                        return End::Broken;
                    }
                }
            }
        }
    }

    async fn write_upstream(&self, mut queued: mpsc::Receiver<Message>) -> End {
        let limit = self.outbound.upstream.profile(&LimitOverrides::default()).max_message_bytes;
        while let Some(message) = queued.recv().await {
            let Ok(received) = self.proxy.body_reader.admit(message.clone().into_data()).await else {
                return closed(CloseCode::Again, "pixgate is busy");
            };
            let message = match message {
                Message::Text(text) => match unless_it_panics(&self.proxy.services.panics, received.scan()).await {
                    Some(Ok(scanned)) => {
                        match self.rewrite(text, scanned, self.proxy.body_reader.allowance(&received)).await {
                            Ok(text) => Message::Text(text),
                            Err(MemoryError::Busy) => return closed(CloseCode::Again, "pixgate is busy"),
                            Err(MemoryError::MadeTooMuch { .. }) => return self.fall_back("limits.max_request_bytes"),
                        }
                    }
                    Some(Err(_)) => return closed(CloseCode::Again, "pixgate is busy"),
                    None => Message::Text(text),
                },
                Message::Close(frame) => return End::Closed(frame),
                other => other,
            };
            if message.len() > limit {
                return self.fall_back("the upstream's limit");
            }
            if self.upstream.lock().await.send(message).await.is_err() {
                // If the upstream sent a close frame, `read_upstream` gets time to pass it on, since it tells why.
                tokio::time::sleep(CLOSE_TIMEOUT).await;
                break;
            }
        }
        End::Broken
    }

    async fn rewrite(
        &self,
        text: Utf8Bytes,
        scanned: Result<ScannedJson, ScanError>,
        allowance: Arc<Allowance>,
    ) -> Result<Utf8Bytes, MemoryError> {
        let mut exchange = Exchange::new(self.proxy, self.proxy.open_record(&self.outbound), text.len());
        let json = scanned.inspect_err(|error| {
            warn!("{}: a WebSocket message goes out uninspected, because {error}", self.outbound.upstream.name);
        });
        let message = json.as_ref().ok().map(ScannedJson::root);
        let lane_id = Lanes::id_of(message);
        let creates_response = message.is_some_and(|message| message.text_of("type") == "response.create");
        exchange.open_record.update(|record| {
            record.status = Some(StatusCode::SWITCHING_PROTOCOLS.as_u16());
            record.calls_model = creates_response;
        });
        if creates_response {
            self.open_responses.send_modify(|count| *count += 1);
        }
        let model = message.and_then(|message| lock(&self.lanes).get(lane_id).begin(message, creates_response));
        let endpoint = Endpoint { model, ..self.endpoint.clone() };
        let recent_calls = lock(&self.recent_calls).clone();
        let call = Call { outbound: &self.outbound, endpoint, flags: self.flags, recent_calls, allowance };

        let body = json.map_or(RequestBody::Unreadable, RequestBody::Indexed);
        let (text, _) = exchange.run(&call, body, &mut TextMessage(text)).await?;
        lock(&self.lanes).get(lane_id).await_reply(exchange, &call, creates_response);
        Ok(text)
    }

    async fn read_upstream(&self, mut from_upstream: SplitStream<Socket>) -> End {
        while let Some(Ok(mut message)) = from_upstream.next().await {
            let mut ends_a_response = false;
            match &message {
                Message::Text(text) => {
                    if let Ok(json) = ScannedJson::scan(text.clone().into()) {
                        ends_a_response = LAST_EVENTS.contains(&&*json.root().text_of("type"));
                        lock(&self.recent_calls).observe(json.root());
                        if self.should_client_resend(&json, ends_a_response) {
                            message = Message::text(send_history_again(json.root()));
                        }
                    }
                }
                Message::Close(frame) => {
                    if frame.as_ref().is_some_and(|frame| frame.code == CloseCode::Size) {
                        self.proxy.fallbacks.add(&self.outbound);
                    }
                    return End::Closed(frame.clone());
                }
                Message::Pong(_) => continue,
                _ => {}
            }
            if self.client.lock().await.send(message).await.is_err() {
                break;
            }
            if ends_a_response {
                self.open_responses.send_modify(|count| *count = count.saturating_sub(1));
            }
        }
        End::Broken
    }

    /// Records the outcome of a lane's last message, and returns whether recovery wants the client to try again.
    fn should_client_resend(&self, event: &ScannedJson, ends_a_response: bool) -> bool {
        let mut lanes = lock(&self.lanes);
        let lane = lanes.get(Lanes::id_of(Some(event.root())));
        let should_resend =
            lane.is_open() && Reply::of_event(event.text().clone()).is_some_and(|reply| lane.finish(reply));
        if ends_a_response {
            lane.end(event.root());
        }
        should_resend
    }

    /// Completes when pixgate is stopping and no response is under way.
    async fn until_stopped(&self) -> End {
        self.proxy.stopping.cancelled().await;
        let _ = self.open_responses.subscribe().wait_for(|open_responses| *open_responses == 0).await;
        closed(CloseCode::Away, "pixgate is stopping")
    }

    /// Closes the socket, and has the client's next upgrade refused, which makes it use HTTP.
    fn fall_back(&self, limit: &str) -> End {
        warn!(
            "{}: a WebSocket message is over {limit}, so the client is sent back to HTTP",
            self.outbound.upstream.name
        );
        self.proxy.fallbacks.add(&self.outbound);
        closed(CloseCode::Size, "the message is too large; use HTTP")
    }
}

fn closed(code: CloseCode, reason: &'static str) -> End {
    End::Closed(Some(CloseFrame { code, reason: Utf8Bytes::from_static(reason) }))
}

/// The error on which Codex reconnects and sends its whole history. Codex hangs if `code` is a number.
fn send_history_again(refusal: Value<'_>) -> String {
    let mut event = json!({"type": "error", "status": 400, "error": {
        "type": "invalid_request_error",
        "code": "previous_response_not_found",
        "param": "previous_response_id",
        "message": "pixgate: the provider refused this request, perhaps for an attachment. \
                    Send the whole conversation again, and pixgate will try to mend it.",
    }});
    if let Some(lane) = refusal.get("stream_id").and_then(Value::text) {
        event["stream_id"] = json!(lane);
    }
    event.to_string()
}
