//! Opens connections to upstreams: directly, or through the proxy that the environment names.

use std::{
    env, io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use anyhow::{Context as _, bail};
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Uri, uri::Scheme};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::time::timeout;
use tower_service::Service;

use super::{BoxError, early_response::KeepsEarlyResponse};
use crate::domain::provider::is_loopback;

/// This covers the name lookup, TCP, any tunnel and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A stream may be silent for as long as a model thinks, so only TCP can tell that its peer is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

const DEFAULT_SOCKS_PORT: u16 = 1080;

type TcpIo = TokioIo<KeepsEarlyResponse>;

/// A way to the upstream. It has TLS of its own if it leads through an `https://` proxy.
type Dialed = MaybeHttpsStream<TcpIo>;

/// Adds the upstream's TLS and a time limit to what a [`Dialer`] opens.
#[derive(Clone)]
pub struct Connector {
    /// hyper clones the connector several times for each request, and seldom calls it.
    with_tls: Arc<HttpsConnector<Dialer>>,
    proxies: Arc<Matcher>,
}

/// Chooses between a direct connection and the proxy.
#[derive(Clone)]
pub struct Dialer {
    tcp: Tcp,
    to_http_proxy: HttpsConnector<Tcp>,
    proxies: Arc<Matcher>,
}

#[derive(Clone)]
struct Tcp(HttpConnector);

impl Connector {
    /// Returns a connector that offers HTTP/2, and one that does not.
    pub fn pair(tls: rustls::ClientConfig) -> (Self, Self) {
        let http1 = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
        let tcp = Tcp::new();
        let proxies = Arc::new(proxies());
        let dialer = Dialer { to_http_proxy: http1().wrap_connector(tcp.clone()), tcp, proxies: proxies.clone() };
        let with_http2 =
            Self { with_tls: http1().enable_http2().wrap_connector(dialer.clone()).into(), proxies: proxies.clone() };
        (with_http2, Self { with_tls: http1().wrap_connector(dialer).into(), proxies })
    }

    /// A request without TLS has no tunnel, so it carries the proxy's credentials itself.
    pub fn proxy_authorization(&self, target: &Uri) -> Option<HeaderValue> {
        if target.scheme() != Some(&Scheme::HTTP) {
            return None;
        }
        proxy_for(&self.proxies, target)?.basic_auth().cloned()
    }
}

fn proxy_for(proxies: &Matcher, target: &Uri) -> Option<Intercept> {
    if target.host().is_some_and(is_loopback) { None } else { proxies.intercept(target) }
}

/// `Matcher::from_env` goes direct if it cannot read a value, such as GNOME's `socks://`, or if an empty variable hides
/// its lower-case twin. That would send requests past the user's proxy, so the matcher is given the values.
fn proxies() -> Matcher {
    let variable = |name: &str| {
        let mut values = [name, &name.to_lowercase()].map(env::var).into_iter().flatten();
        values.find(|value| !value.is_empty()).unwrap_or_default()
    };
    let [all, http, https] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| readable_url(variable(name).trim()));
    Matcher::builder().all(all).http(http).https(https).no(variable("NO_PROXY")).build()
}

/// A URL that cannot be used becomes one that the matcher accepts and that `through_proxy` refuses.
fn readable_url(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    match (scheme.to_ascii_lowercase().as_str(), format!("http://{rest}").parse::<Uri>()) {
        _ if url.is_empty() => String::new(),
        (scheme @ ("http" | "https"), Ok(_)) => format!("{scheme}://{rest}"),
        ("socks" | "socks5" | "socks5h", Ok(_)) => format!("socks5h://{rest}"),
        _ => "socks4://unusable".to_owned(),
    }
}

impl Service<Uri> for Connector {
    type Response = MaybeHttpsStream<Dialed>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no connection within {CONNECT_TIMEOUT:?}"));
        timeout(CONNECT_TIMEOUT, HttpsConnector::clone(&self.with_tls).call(target))
            .map(move |connected| connected.map_err(late)?)
            .boxed()
    }
}

impl Service<Uri> for Dialer {
    type Response = Dialed;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Dialed, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.tcp.poll_ready(cx)
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        match proxy_for(&self.proxies, &target) {
            Some(proxy) => {
                let connecting = self.clone().through_proxy(proxy, target);
                connecting
                    .map(|connected| Ok(connected.context("through HTTPS_PROXY, HTTP_PROXY or ALL_PROXY")?))
                    .boxed()
            }
            None => self.tcp.call(target).map(|connected| connected.map(Dialed::Http)).boxed(),
        }
    }
}

impl Dialer {
    async fn through_proxy(mut self, proxy: Intercept, target: Uri) -> anyhow::Result<Dialed> {
        let address = proxy.uri();
        match address.scheme_str() {
            // Proxies such as Squid allow tunnels only to port 443, so they are handed a request without TLS itself.
            Some("http" | "https") if target.scheme() == Some(&Scheme::HTTP) => {
                let mut dialed = self.to_http_proxy.call(address.clone()).await.map_err(anyhow::Error::from_boxed)?;
                match &mut dialed {
                    Dialed::Http(tcp) => tcp.inner_mut().is_to_proxy = true,
                    Dialed::Https(tls) => tls.inner_mut().get_mut().0.inner_mut().inner_mut().is_to_proxy = true,
                }
                Ok(dialed)
            }
            Some("http" | "https") => {
                let mut tunnel = Tunnel::new(address.clone(), self.to_http_proxy);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                Ok(tunnel.call(target).await?)
            }
            Some("socks5h") => {
                let port = address.port_u16().unwrap_or(DEFAULT_SOCKS_PORT);
                let address = format!("socks5h://{}:{port}", address.host().unwrap_or_default()).parse()?;
                let mut socks = SocksV5::new(address, self.tcp);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                // The library assumes port 443 for any scheme.
                let default_port = if target.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 };
                let target =
                    format!("{}:{}", target.host().unwrap_or_default(), target.port_u16().unwrap_or(default_port));
                Ok(Dialed::Http(socks.call(target.parse()?).await?))
            }
            _ => bail!("its value must be a URL that starts with http://, https:// or socks5://"),
        }
    }
}

impl Tcp {
    fn new() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        Self(tcp)
    }
}

impl Service<Uri> for Tcp {
    type Response = TcpIo;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<TcpIo, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        self.0.call(target).map(|connected| Ok(TokioIo::new(KeepsEarlyResponse::new(connected?.into_inner())))).boxed()
    }
}
