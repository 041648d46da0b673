//! Asks a model something, and judges its reply. The describer, the probes and the doctor all ask in this way.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use tokio::time::{Instant, timeout};

use super::held::{HeldResponse, MAX_REPLY_BYTES};
use crate::{
    domain::recovery::Reply,
    services::http::{Body, Client, SendError},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadUntil {
    /// The connection is then dropped, which stops the model.
    FirstOutput,
    End,
}

#[derive(Debug)]
pub enum AskError {
    NoResponse(SendError),
    TooSlow,
}

/// Returns what the reply showed, and the response. That has a body only for an answer, with [`ReadUntil::End`].
pub async fn ask(
    client: &Client,
    request: Request<Body>,
    until: ReadUntil,
    time_limit: Duration,
) -> Result<(Reply, Response<Bytes>), AskError> {
    let deadline = Instant::now() + time_limit;
    let exchange = async {
        let mut held = HeldResponse::new(client.send(request).await.map_err(AskError::NoResponse)?);
        let reply = held.read_reply(deadline).await;
        let response = held.release();
        if reply != Reply::Answered || until == ReadUntil::FirstOutput {
            return Ok((reply, response.map(|_| Bytes::new())));
        }
        let (head, body) = response.into_parts();
        Ok(match Limited::new(body, MAX_REPLY_BYTES).collect().await {
            Ok(body) => (reply, Response::from_parts(head, body.to_bytes())),
            Err(_) => (Reply::Unclear, Response::default()),
        })
    };
    match timeout(time_limit, exchange).await {
        Ok(Ok((Reply::Unclear, _))) if Instant::now() >= deadline => Err(AskError::TooSlow),
        result => result.unwrap_or(Err(AskError::TooSlow)),
    }
}
