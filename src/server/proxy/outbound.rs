//! A request on its way to the upstream.

use std::{mem, sync::Arc};

use http::{Request, Response, StatusCode, Version, header, request::Parts};
use hyper::body::Incoming;

use super::{error::ProxyError, headers};
use crate::{
    domain::{dialect::Dialect, json::Chunks, provider::Upstream},
    services::http::{Body, Client},
};

/// A request that has been routed: its upstream, and the head to send there.
pub struct Outbound {
    pub client: Arc<Client>,
    pub upstream: Arc<Upstream>,
    pub head: Parts,
    /// The dialect in which pixgate writes its own errors to this client.
    pub dialect: Option<Dialect>,
}

impl Outbound {
    pub fn is_upgrade(&self) -> bool {
        self.head.headers.contains_key(header::UPGRADE)
    }

    /// Sends the head as it is, with the client's own body.
    pub async fn send_unedited(mut self, body: Body) -> Result<Response<Incoming>, ProxyError> {
        let head = mem::replace(&mut self.head, Request::new(()).into_parts().0);
        self.send(Request::from_parts(head, body)).await
    }

    /// The request with a body that pixgate wrote.
    pub fn with_body(&self, body: Chunks) -> Request<Body> {
        let mut head = self.head.clone();
        headers::remove_body_headers(&mut head.headers);
        Request::from_parts(head, body.into())
    }

    /// Returns the response for the client, with its body still to come.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, ProxyError> {
        let sent = self.client.send(request).await;
        let mut response = sent.map_err(|cause| ProxyError::Upstream { url: self.upstream.url.to_string(), cause })?;
        let switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        headers::remove_hop_by_hop(response.headers_mut(), switching);
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }
}
