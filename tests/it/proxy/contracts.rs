//! What particular clients and providers demand: cleartext HTTP/2, kinds of proxy, and forms of key.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use super::tls::{HOST, secure_provider};
use crate::support::{images::svg, wire::*, *};

/// One cleartext HTTP/2 connection to pixgate.
struct Http2(http2::SendRequest<Full<Bytes>>);

impl Http2 {
    async fn to(pixgate: &Pixgate) -> Self {
        let io = TokioIo::new(pixgate.connect().await);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn post(&mut self, url: &str, headers: &[(&str, &str)], body: String) -> hyper::Result<Response<Incoming>> {
        let mut request = Request::post(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        soon(self.0.send_request(request.body(Full::new(body.into())).unwrap())).await
    }
}

#[tokio::test]
async fn a_request_over_cleartext_http2_is_edited_like_any_other() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (path, mut body) = ask(Converse, "sighted", [svg()]);
    // This is longer than a stream's window.
    body["system"] = json!([{"text": "word ".repeat(400_000)}]);
    let cookies = [("cookie", "a=1"), ("cookie", "b=2")];
    let response = Http2::to(&pixgate).await.post(&(pixgate.url() + &path), &cookies, body.to_string()).await.unwrap();

    assert_eq!(response.status(), 200);
    let seen = provider.last();
    assert_eq!((&*seen.path, &*seen.images()[0].mime), (&*path, "image/png"));
    assert_eq!(seen.header("host"), provider.url.strip_prefix("http://"));
    assert_eq!(seen.header("cookie"), Some("a=1; b=2"));
}

#[tokio::test]
async fn an_http2_body_without_a_length_may_end_with_an_empty_frame() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (mut sender, connection) = h2::client::handshake(pixgate.connect().await).await.unwrap();
    tokio::spawn(connection);
    let (path, body) = ask(Chat, "sighted", []);
    let (response, mut stream) =
        sender.send_request(Request::post(pixgate.url() + &path).body(()).unwrap(), false).unwrap();
    stream.send_data(body.to_string().into(), false).unwrap();
    stream.send_data(Bytes::new(), true).unwrap();
    soon(response).await.unwrap();
    assert_eq!(provider.last().json(), body);
}

#[tokio::test]
async fn an_open_http2_stream_is_not_buffered_and_holds_up_no_other() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let (feed, reply) = Reply::stream();
    provider.reply(reply.once());
    let (mut client, url) = (Http2::to(&pixgate).await, pixgate.url() + "/v1/chat/completions");
    let mut stream = client.post(&url, &[], "{}".into()).await.unwrap();
    assert_eq!(client.post(&url, &[], "{}".into()).await.unwrap().status(), 200);

    feed.send(Ok("data: 1\n\n".into())).await.unwrap();
    assert_eq!(soon(stream.frame()).await.unwrap().unwrap().into_data().unwrap(), "data: 1\n\n");
    drop(stream);
    soon(feed.closed()).await;
}

#[tokio::test]
async fn an_http2_connection_is_closed_when_idle_but_not_while_a_stream_is_open() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"limits": {"client_timeout": 1}})).await;
    let (feed, reply) = Reply::stream();
    provider.reply(reply.once());
    let (mut client, url) = (Http2::to(&pixgate).await, pixgate.url() + "/v1/chat/completions");
    let stream = client.post(&url, &[], "{}".into()).await.unwrap();

    // This connection is the younger, so when it is closed the other has been silent for longer than the timeout.
    let idle = Http2::to(&pixgate).await;
    wait_until(|| idle.0.is_closed()).await;
    assert_eq!(client.post(&url, &[], "{}".into()).await.unwrap().status(), 200);

    drop(feed);
    soon(stream.collect()).await.unwrap();
    wait_until(|| client.0.is_closed()).await;
}

#[tokio::test]
async fn the_checks_on_host_hold_for_the_authority_of_http2() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"access": {"allowed_hosts": ["allowed.test"]}})).await;
    let mut client = Http2::to(&pixgate).await;
    for path in ["/v1/chat/completions", "/_pixgate/"] {
        let foreign = format!("http://foreign.test{path}");
        assert_eq!(client.post(&foreign, &[], "{}".into()).await.unwrap().status(), 403);
        assert!(client.post(&foreign, &[("host", "localhost")], "{}".into()).await.is_err());
    }
    assert!(provider.seen().is_empty());
    assert_eq!(client.post("http://allowed.test/v1/chat/completions", &[], "{}".into()).await.unwrap().status(), 200);
}

/// Sends a request to a provider that only a proxy can reach.
async fn post_through(proxy: &str, home: Home, ca_file: &str) -> Answer {
    home.configure(json!({"upstream": format!("https://{HOST}"), "ca_file": ca_file}));
    home.with_variable("HTTPS_PROXY", proxy).serve().await.post(&ask(Chat, "sighted", [])).await
}

#[tokio::test]
async fn https_proxy_may_be_a_socks_proxy() {
    let (provider, home, ca_file) = secure_provider().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("socks5://me:word@{}", listener.local_addr().unwrap());
    let port = provider.port;
    tokio::spawn(async move {
        let connect = [&[5, 1, 0, 3, HOST.len() as u8], HOST.as_bytes(), &443_u16.to_be_bytes()].concat();
        let exchange: [(&[u8], &[u8]); 3] =
            [(&[5, 1, 2], &[5, 2]), (b"\x01\x02me\x04word", &[1, 0]), (&connect, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])];
        let (mut client, _) = listener.accept().await.unwrap();
        for (expected, reply) in exchange {
            let mut message = vec![0; expected.len()];
            client.read_exact(&mut message).await.unwrap();
            assert_eq!(message, expected);
            client.write_all(reply).await.unwrap();
        }
        copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await.unwrap()).await
    });
    let answer = post_through(&url, home, &ca_file).await;
    assert_eq!((answer.status, provider.seen().len()), (200, 1), "{}", answer.text());
}

#[tokio::test]
async fn https_proxy_may_speak_tls_itself() {
    let (provider, home, ca_file) = secure_provider().await;
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(home.path().join("proxy.pem"), made.cert.pem()).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "the provider that pixgate itself uses")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap()));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    let port = provider.port;
    tokio::spawn(async move {
        let mut client = tls.accept(listener.accept().await.unwrap().0).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await.unwrap().into());
        }
        assert!(head.starts_with(&format!("CONNECT {HOST}:443 ")), "{head}");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await.unwrap()).await
    });
    let answer = post_through(&url, home.with_variable("NODE_EXTRA_CA_CERTS", "proxy.pem"), &ca_file).await;
    assert_eq!((answer.status, provider.seen().len()), (200, 1), "{}", answer.text());
}

#[tokio::test]
async fn an_unusable_proxy_or_ca_variable_does_not_stop_a_local_upstream() {
    let (provider, home, ca_file) = secure_provider().await;
    let proxy = format!("quic://me:word@127.0.0.1:{}", provider.port);
    home.configure(json!({"upstream": provider.url, "ca_file": ca_file}));
    let local = home.clone().with_variable("HTTPS_PROXY", &proxy).with_variable("NODE_EXTRA_CA_CERTS", "absent.pem");
    let pixgate = local.serve().await;
    pixgate.forward(&provider, &ask(Chat, "sighted", [])).await;
    assert!(pixgate.log().contains("NODE_EXTRA_CA_CERTS is ignored"));

    for unusable in [proxy.as_str(), "http://me:word @127.0.0.1:1"] {
        let refused = post_through(unusable, home.clone(), &ca_file).await.text();
        assert!(refused.contains("ALL_PROXY: its value must be a URL"), "{refused}");
        assert!(!refused.contains("word"), "{refused}");
    }
}

#[tokio::test]
async fn a_key_that_starts_with_aq_picks_gemini_unless_the_path_is_vertexs() {
    let provider = Provider::start().await;
    let pixgate = Home::new(json!({"upstreams": {"gemini": {"url": provider.url}}})).serve().await;
    let headers = [("authorization", ""), ("x-goog-api-key", "AQ.made-up")];
    for (models, expected) in [("/v1beta/models", (200, 1)), ("/v1/publishers/google/models", (400, 0))] {
        let answer = pixgate.send(&format!("{models}/m:generateContent"), &headers, Some("{}".into())).await;
        assert_eq!((answer.status, provider.take_seen().len()), expected, "{}", answer.text());
    }
}
