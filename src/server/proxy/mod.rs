//! The reverse proxy. It admits and routes each request, and hands it to `request` or to `websocket`.

mod access;
mod body;
mod chatgpt;
mod connection;
mod error;
mod exchange;
mod fail_open;
mod headers;
mod idle_timeout;
mod keys;
mod listener;
mod outbound;
mod peer;
mod request;
mod route;
mod websocket;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use access::AccessSettings;
use arc_swap::ArcSwap;
use http::{HeaderValue, Method, Request, Response, Version, header, request::Parts};
use hyper::body::Incoming;
pub use keys::KeyRule;
pub use route::{CODEX_PATH, Router};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    body::BodyReader, error::ProxyError, exchange::Recoveries, headers::RequestFlags, outbound::Outbound, peer::Peer,
    websocket::Fallbacks,
};
use crate::{
    domain::dialect::{Dialect, Endpoint},
    pipeline::Settings,
    server::{
        admin,
        admin::{Admin, OpenRecord},
    },
    services::{
        Services,
        http::{Body, Client, ClientPools, locate},
    },
};

/// Who may send requests, and where they go. Each request takes one snapshot of this.
pub struct Routing {
    pub router: Router,
    pub access: AccessSettings,
}

pub struct ProxyLimits {
    pub max_request_bytes: usize,
    pub max_buffered_bytes: usize,
    pub client_timeout: Duration,
    pub shutdown_timeout: Duration,
}

pub struct Proxy {
    routing: ArcSwap<Routing>,
    settings: ArcSwap<Settings>,
    on_loopback: bool,
    body_reader: BodyReader,
    pools: ClientPools,
    services: Arc<Services>,
    admin: Arc<Admin>,
    recoveries: Arc<Recoveries>,
    fallbacks: Fallbacks,
    workspaces: chatgpt::Workspaces,
    /// The value of the `Via` header by which this process recognises a request that has looped back to it.
    via: HeaderValue,
    client_timeout: Duration,
    shutdown_timeout: Duration,
    /// The open connections, WebSockets and tunnels, which a shutdown waits for.
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Proxy {
    /// `address` is the address that the proxy listens on.
    pub fn new(
        address: SocketAddr,
        limits: ProxyLimits,
        routing: Routing,
        settings: Arc<Settings>,
        services: Arc<Services>,
    ) -> anyhow::Result<Self> {
        let ProxyLimits { max_request_bytes, max_buffered_bytes, client_timeout, shutdown_timeout } = limits;
        Ok(Self {
            routing: ArcSwap::from_pointee(routing),
            settings: ArcSwap::new(settings),
            on_loopback: address.ip().to_canonical().is_loopback(),
            body_reader: BodyReader::new(max_request_bytes, max_buffered_bytes, client_timeout),
            pools: ClientPools::new(services.client.clone()),
            admin: Admin::new(services.clone())?.into(),
            services,
            recoveries: Arc::default(),
            fallbacks: Fallbacks::default(),
            workspaces: chatgpt::Workspaces::default(),
            via: format!("1.1 pixgate-{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?).try_into()?,
            client_timeout,
            shutdown_timeout,
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    pub fn admin(&self) -> &Admin {
        &self.admin
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Requests that have already begun keep their routing.
    pub fn replace_routing(&self, routing: Routing) {
        self.routing.store(routing.into());
    }

    /// Requests and WebSocket messages that have already begun keep their settings.
    pub fn replace_settings(&self, settings: Arc<Settings>) {
        self.settings.store(settings);
    }

    async fn handle(
        self: Arc<Self>,
        client: Arc<Client>,
        peer: Arc<Peer>,
        request: Request<Incoming>,
    ) -> Response<Body> {
        let (head, body) = request.into_parts();
        let target = head.uri.clone();
        let routing = self.routing.load_full();
        let admitted = routing.access.admit(target.path(), &head.headers, self.on_loopback, &peer).await;
        let lacks_token =
            matches!(admitted, Err(ProxyError::NoToken | ProxyError::InspectorClosed | ProxyError::OtherUser));
        if let Some(response) = admin::answer_browser(&head, !lacks_token) {
            return response;
        }
        if let Ok(path) = admitted
            && let Some(page) = admin::page(path)
        {
            return self.admin.answer(page, &head).await;
        }

        let path = *admitted.as_ref().unwrap_or(&target.path());
        let endpoint = Endpoint::of_path(path);
        let dialect = endpoint.as_ref().map(|endpoint| endpoint.dialect).or_else(|| headers::dialect(&head.headers));
        let flags = RequestFlags::of(&head);
        let calls_model =
            head.method == Method::POST && endpoint.as_ref().is_some_and(|endpoint| !endpoint.counts_tokens);
        // Codex gives up when its WebSocket is refused, so that handshake stands for its call.
        let opens_socket = endpoint.is_some() && headers::has_token(&head.headers, header::UPGRADE, b"websocket");
        let routed = match admitted {
            Ok(path) => self.to_upstream(&routing.router, client, head, path, dialect).await,
            Err(error) => Err(error),
        };
        match routed {
            Ok(outbound) if outbound.is_upgrade() => Box::pin(self.upgrade(outbound, endpoint, flags)).await,
            Ok(outbound) => {
                let open_record = self.open_record(&outbound);
                open_record.update(|record| record.calls_model = calls_model);
                self.forward(outbound, endpoint, flags, body, open_record).await
            }
            Err(error) => {
                if !flags.awaits_continue {
                    body::discard(body);
                }
                let open_record = OpenRecord::start(&self.admin, None, Vec::new());
                open_record.update(|record| record.calls_model = calls_model || opens_socket);
                error.respond(dialect, &open_record)
            }
        }
    }

    /// Picks the upstream, and turns the client's request head into the one to send there.
    async fn to_upstream(
        &self,
        router: &Router,
        client: Arc<Client>,
        mut head: Parts,
        path: &str,
        dialect: Option<Dialect>,
    ) -> Result<Outbound, ProxyError> {
        if headers::has_token(&head.headers, header::VIA, self.via.as_bytes()) {
            return Err(ProxyError::Loop);
        }
        let route = router.route(path, &mut head.headers, head.uri.query())?;
        let mut upstream = locate(route.upstream).await;
        if chatgpt::needs_routing(&upstream, &route.path, &head.headers) {
            upstream = Box::pin(self.workspaces.route(&client, &upstream, &mut head.headers)).await?.into();
        }
        head.uri = upstream.join(&route.path, route.query.as_deref(), dialect).map_err(|_| ProxyError::BadTarget)?;
        head.version = Version::HTTP_11;
        headers::prepare_request(&mut head.headers);
        // A provider's own host cannot lead back here, and has no need to know of pixgate.
        if upstream.may_loop_back {
            head.headers.append(header::VIA, self.via.clone());
        }
        Ok(Outbound { client, upstream, head, dialect })
    }

    fn open_record(&self, outbound: &Outbound) -> OpenRecord {
        OpenRecord::start(&self.admin, Some(&outbound.upstream), headers::secrets(&outbound.head))
    }
}
