//! The reverse proxy: sockets in, sockets out.

mod access;
mod exchange;
mod failure;
mod headers;
mod intake;
mod outbound;
mod patience;
mod recover;
mod route;
mod server;
mod tape;
mod websocket;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, Version, header, request::Parts};
use hyper::body::Incoming;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use access::AccessSettings;
pub use route::Router;

use self::{access::Gate, failure::Failure, intake::Intake, outbound::Outbound, recover::Docket, websocket::Fallbacks};
use crate::{
    admin::{self, Admin, Entry},
    client::{Body, Client, Lanes},
    dialect::{Dialect, Endpoint},
    rewrite::Rewriter,
};

pub struct Settings {
    pub router: Router,
    pub access: AccessSettings,
    pub max_request_bytes: usize,
    pub max_buffered_bytes: usize,
    pub client_timeout: Duration,
    pub shutdown_timeout: Duration,
}

pub struct Proxy {
    router: Router,
    gate: Gate,
    intake: Intake,
    lanes: Lanes,
    rewriter: Arc<Rewriter>,
    admin: Admin,
    docket: Docket,
    fallbacks: Fallbacks,
    /// By this, the process knows a request that it has sent itself.
    via: HeaderValue,
    client_timeout: Duration,
    shutdown_timeout: Duration,
    /// Connections, sockets and tunnels, which a shutdown waits for.
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Proxy {
    /// `address` is the one that it listens on.
    pub fn new(
        settings: Settings,
        address: SocketAddr,
        client: Client,
        rewriter: Arc<Rewriter>,
    ) -> anyhow::Result<Self> {
        let Settings { router, access, max_request_bytes, max_buffered_bytes, client_timeout, shutdown_timeout } =
            settings;
        Ok(Self {
            router,
            gate: Gate::new(access, address),
            intake: Intake::new(max_request_bytes, max_buffered_bytes, client_timeout),
            lanes: Lanes::new(client),
            admin: Admin::new(rewriter.clone()),
            rewriter,
            docket: Docket::default(),
            fallbacks: Fallbacks::default(),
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

    async fn handle(self: Arc<Self>, client: Arc<Client>, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let target = head.uri.clone();
        let admitted = self.gate.admit(target.path(), &head.headers);
        if let Ok(path) = admitted
            && let Some(page) = admin::page(path)
        {
            return self.admin.answer(page, &head).await;
        }

        let path = *admitted.as_ref().unwrap_or(&target.path());
        let endpoint = Endpoint::of_path(path);
        let dialect = endpoint.as_ref().map(|endpoint| endpoint.dialect).or_else(|| headers::dialect(&head.headers));
        let manner = headers::Manner::of(&head);
        match admitted.and_then(|path| self.aim(client, head, path, dialect)) {
            Ok(outbound) if outbound.head.headers.contains_key(header::UPGRADE) => {
                self.upgrade(outbound, endpoint, manner).await
            }
            Ok(outbound) => self.exchange(outbound, endpoint, manner, body).await,
            Err(failure) => {
                if !manner.awaits_continue {
                    intake::discard(body);
                }
                self.admin.record(Entry { status: failure.status(), ..Entry::new("") });
                failure.response(dialect)
            }
        }
    }

    /// Turns a client's head into the upstream's.
    fn aim(
        &self,
        client: Arc<Client>,
        mut head: Parts,
        path: &str,
        dialect: Option<Dialect>,
    ) -> Result<Outbound, Failure> {
        if headers::has_token(&head.headers, header::VIA, self.via.as_bytes()) {
            return Err(Failure::Loop);
        }
        let (upstream, rest) = self.router.route(path, &head.headers, head.uri.query())?;
        head.uri = upstream.url.join(rest, head.uri.query(), dialect).map_err(|_| Failure::BadTarget)?;
        head.version = Version::HTTP_11;
        headers::prepare_request(&mut head.headers);
        // A provider's own host cannot lead back here, and has no need to know of pixgate.
        if upstream.may_loop_back {
            head.headers.append(header::VIA, self.via.clone());
        }
        Ok(Outbound { client, upstream, head, dialect })
    }
}
