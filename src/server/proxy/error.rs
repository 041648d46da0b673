//! pixgate's own errors. Each is sent as JSON in the caller's dialect, with a message that gives the cause and the fix.

use std::fmt;

use http::{HeaderValue, Response, StatusCode, header};

use crate::{
    domain::{dialect::Dialect, provider::Provider},
    server::admin::OpenRecord,
    services::{
        http::{Body, SendError},
        memory_limit::MemoryError,
    },
};

#[derive(Debug)]
pub enum ProxyError {
    NoKey { root_of_host: Option<String> },
    NoUpstream,
    MisspelledUpstream { meant: String },
    AzureKey,
    VertexRequest,
    ForeignKey { issuer: &'static str, owner: &'static Provider },
    UnknownKey { owner: &'static Provider },
    UnknownWorkspace(String),
    ExpiredLogin,
    BadTarget,
    Loop,
    TooLarge { limit: usize },
    BrokenBody(String),
    Memory(MemoryError),
    Upstream { url: String, cause: SendError },
    ForeignHost(String),
    ForeignOrigin(String),
    NoToken,
    InspectorClosed,
    OtherUser,
    UseHttp(&'static str),
}

impl ProxyError {
    /// Returns the status and the `error.code`. A permanent error is 400, because agents retry 413 and 500 without end.
    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoKey { .. }
            | Self::NoUpstream
            | Self::MisspelledUpstream { .. }
            | Self::AzureKey
            | Self::VertexRequest => (StatusCode::BAD_REQUEST, "pixgate_no_upstream"),
            Self::ForeignKey { .. } | Self::UnknownKey { .. } => (StatusCode::BAD_REQUEST, "pixgate_wrong_key"),
            Self::UnknownWorkspace(_) => (StatusCode::BAD_GATEWAY, "pixgate_unknown_workspace"),
            // Codex refreshes its login after a 401.
            Self::ExpiredLogin => (StatusCode::UNAUTHORIZED, "pixgate_unknown_workspace"),
            Self::BadTarget => (StatusCode::BAD_REQUEST, "pixgate_bad_path"),
            Self::Loop => (StatusCode::BAD_REQUEST, "pixgate_loop"),
            Self::TooLarge { .. } | Self::Memory(MemoryError::MadeTooMuch { .. }) => {
                (StatusCode::BAD_REQUEST, "pixgate_request_too_large")
            }
            Self::BrokenBody(_) => (StatusCode::REQUEST_TIMEOUT, "pixgate_incomplete_request"),
            Self::Memory(MemoryError::Busy) => (StatusCode::SERVICE_UNAVAILABLE, "pixgate_busy"),
            Self::Upstream { .. } => (StatusCode::BAD_GATEWAY, "pixgate_upstream_unreachable"),
            Self::ForeignHost(_) => (StatusCode::FORBIDDEN, "pixgate_host_refused"),
            Self::ForeignOrigin(_) => (StatusCode::FORBIDDEN, "pixgate_origin_refused"),
            Self::NoToken | Self::InspectorClosed | Self::OtherUser => {
                (StatusCode::FORBIDDEN, "pixgate_token_required")
            }
            Self::UseHttp(_) => (StatusCode::UPGRADE_REQUIRED, "pixgate_use_http"),
        }
    }

    /// Whether the upstream took the request, and then closed the connection without a response.
    pub fn is_hang_up(&self) -> bool {
        matches!(self, Self::Upstream { cause, .. } if !cause.unsent)
    }

    /// Completes the request's record with this error, and returns the response for the client.
    pub fn respond(&self, dialect: Option<Dialect>, open_record: &OpenRecord) -> Response<Body> {
        let (status, code) = self.status_and_code();
        open_record.finish_with_error(status.as_u16(), self.to_string(), self.is_hang_up());
        let body = dialect.unwrap_or_default().error(code, &format!("pixgate: {self}"), status.is_server_error());
        let mut response = Response::new(body.to_string().into());
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

impl fmt::Display for ProxyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKey { root_of_host } => {
                f.write_str(
                    "the request has no key, so it was sent nowhere. Sign in to the agent, or set its key. For a server \
                     that needs none, start pixgate with --upstream URL, or put /NAME/ in the base URL",
                )?;
                root_of_host.as_ref().map_or(Ok(()), |host| write!(f, ". The inspector is at http://{host}/_pixgate/"))
            }
            Self::NoUpstream => f.write_str(
                "the request's key does not show which provider it is for, so it was sent nowhere. Start pixgate with \
                 --upstream URL, or put the provider in the base URL as /NAME/, as in /openai/v1, /deepseek/v1 or /ollama/v1",
            ),
            Self::MisspelledUpstream { meant } => write!(f, "the path names no upstream, so the request was sent nowhere; did you mean /{meant}/?"),
            Self::AzureKey => f.write_str(
                "the api-key header is Azure's, and is never sent to OpenAI. Start pixgate with --upstream and your Azure \
                 endpoint, or name that under upstreams and use /NAME/",
            ),
            Self::VertexRequest => f.write_str(
                "the request's path is Vertex's, and Vertex's credentials are never sent to the Gemini API. Start pixgate \
                 with --upstream and your Vertex endpoint, or name that under upstreams and use /NAME/",
            ),
            Self::ForeignKey { issuer, owner: Provider { name, key_env, .. } } => {
                write!(f, "the request's key is {issuer}'s, so it was not sent to {name}. Give the client {name}'s own key")?;
                key_env.first().map_or(Ok(()), |variable| write!(f, ", which `pixgate run` takes from {variable}"))
            }
            Self::UnknownKey { owner: Provider { name, .. } } => write!(
                f,
                "the request's key is not recognisably {name}'s, so it was not sent there. Name its provider, as in \
                 `pixgate run --upstream NAME`, or export the program's own base URL"
            ),
            Self::UnknownWorkspace(cause) => write!(
                f,
                "the request was not sent, because ChatGPT did not tell which backend its workspace must use: {cause}. Try again"
            ),
            Self::ExpiredLogin => f.write_str("ChatGPT refused the login when asked for its workspace's backend. Sign in again"),
            Self::BadTarget => f.write_str("the request's path does not join the upstream's URL"),
            Self::Loop => f.write_str("the request came back to pixgate. Set the upstream to the provider's URL, not to pixgate's own"),
            Self::TooLarge { limit } => write!(
                f,
                "the request is larger than limits.max_request_bytes ({limit} bytes, after decompression). Raise that, or shorten the conversation"
            ),
            Self::BrokenBody(cause) => write!(f, "the request's body did not arrive whole: {cause}"),
            Self::Memory(error) => error.fmt(f),
            Self::Upstream { url, cause } if cause.unsent => {
                write!(f, "cannot reach the upstream {url}: {cause}. Check that it is running and that its URL is right")
            }
            Self::Upstream { url, cause } => write!(f, "the upstream {url} gave no answer: {cause}. Try again"),
            Self::ForeignHost(host) => write!(f, "the Host {host:?} is not this machine. To allow it, set access.allowed_hosts: [{host:?}]"),
            Self::ForeignOrigin(origin) => {
                write!(f, "web pages may not use pixgate. To allow this one, set access.allowed_origins: [{origin:?}]")
            }
            Self::NoToken => f.write_str(
                "the access token is missing or wrong. Send access.token in the x-pixgate-token header, or start the path with /_pixgate/key/TOKEN",
            ),
            Self::InspectorClosed => f.write_str(
                "pixgate listens beyond loopback, so the inspector needs a token. Set access.token, and open /_pixgate/key/TOKEN/_pixgate/",
            ),
            Self::OtherUser => f.write_str(
                "without a token, the inspector answers only a client that the system shows to be the user that runs pixgate. Set access.token, and open /_pixgate/key/TOKEN/_pixgate/",
            ),
            Self::UseHttp(reason) => write!(f, "use HTTP instead of WebSocket: {reason}"),
        }
    }
}

impl From<MemoryError> for ProxyError {
    fn from(error: MemoryError) -> Self {
        Self::Memory(error)
    }
}
