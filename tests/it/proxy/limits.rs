//! Clients and log readers that stall, and the memory budget for request bodies.

use std::{io::Write, process::Stdio};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::support::{
    Home, Pixgate, Provider, Reply,
    images::png,
    soon, wait_until,
    wire::{self, ask},
};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn a_client_that_stops_sending_or_reading_is_disconnected() {
    let (provider, (chunks, reply)) = (Provider::start().await, Reply::stream());
    provider.reply(reply.once());
    let pixgate = Pixgate::start(&provider, json!({"limits": {"client_timeout": 2}})).await;
    let (mut in_head, mut in_body) = (pixgate.connect().await, pixgate.connect().await);
    in_head.write_all(b"POST /v1/responses HTTP/1.1\r\nho").await.unwrap();
    in_body.write_all(format!("{}{{", request_head("content-length: 9")).as_bytes()).await.unwrap();
    let _unread = pixgate.open("/v1/responses", &[], Some("{}".into())).await;

    soon(async { while chunks.send(Ok(vec![b':'; MIB].into())).await.is_ok() {} }).await;
    assert_eq!(read_status(&mut in_body).await, 408);
    assert_eq!(soon(in_head.read(&mut [0])).await.unwrap(), 0);
    assert_eq!(provider.seen().len(), 1);
}

#[tokio::test]
async fn uploads_that_have_sent_nothing_hold_up_nobody() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"limits": {"max_buffered_bytes": MIB}})).await;
    let mut stalled = [announce(&pixgate, 512 * MIB).await, announce(&pixgate, 512 * MIB).await];
    for client in &mut stalled {
        assert_eq!(read_status(client).await, 100);
        client.write_all(b"{").await.unwrap();
    }
    assert_eq!(pixgate.send("/v1/responses", &[], Some(padded(2 * MIB))).await.status, 200);
}

#[tokio::test]
async fn a_second_request_beyond_the_budget_waits_and_a_small_one_does_not() {
    let provider = Provider::start().await;
    let (release, reply) = Reply::bytes(200, "").held();
    provider.reply(reply.once());
    let pixgate = Pixgate::start(&provider, json!({"limits": {"max_buffered_bytes": MIB, "client_timeout": 2}})).await;
    // The body has 200 kB, and its index has 1.6 MB.
    let (_, mut body) = ask(wire::Responses, "sighted", [png(1)]);
    body["numbers"] = json!(vec![0; 100_000]);
    let body = body.to_string();
    let mut first = pixgate.connect().await;
    first.write_all((request_head(&format!("content-length: {}", body.len())) + &body).as_bytes()).await.unwrap();
    wait_until(|| provider.seen().len() == 1).await;
    provider.reply(Reply::strict);

    let answer = pixgate.send("/v1/responses", &[], Some(padded(2 * MIB))).await;
    assert_eq!((answer.status, &answer.json()["error"]["code"]), (503, &json!("pixgate_busy")));
    assert_eq!(pixgate.send("/v1/responses", &[], Some(padded(1000))).await.status, 200);
    release.send(()).unwrap();
    assert_eq!(read_status(&mut first).await, 200);
    assert_eq!(pixgate.send("/v1/responses", &[], Some(padded(2 * MIB))).await.status, 200);
}

#[tokio::test]
async fn what_is_made_from_a_small_request_counts_towards_its_limit() {
    let provider = Provider::start().await;
    let settings = json!({"profile": "vllm", "limits": {"max_request_bytes": MIB}});
    let pixgate = Pixgate::start(&provider, settings).await;
    let home = &pixgate.home;
    std::fs::write(home.path().join("ledger.txt"), "The north berth costs 1450.\n".repeat(4000)).unwrap();
    let token = home.stdout(&["attach", home.path().join("ledger.txt").to_str().unwrap()]).await;
    let reading = |copies| wire::request(wire::Chat, "sighted", &[wire::user(wire::Chat, [&*token.repeat(copies)])]);

    let answer = pixgate.post(&reading(12)).await;
    assert_eq!((answer.status, &answer.json()["error"]["code"]), (400, &json!("pixgate_request_too_large")));
    assert_eq!(pixgate.forward(&provider, &reading(8)).await.prose().matches("1450").count(), 8 * 4000);
}

#[tokio::test]
async fn an_upstream_that_stops_reading_loses_its_share_when_the_client_is_gone() {
    for early_response in ["", "HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n"] {
        let (provider, stuck) = (Provider::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
        let upstreams = json!({"stuck": {"url": format!("http://{}", stuck.local_addr().unwrap())}});
        let settings = json!({"upstreams": upstreams, "limits": {"max_buffered_bytes": MIB}});
        let pixgate = Pixgate::start(&provider, settings).await;
        let mut client = pixgate.connect().await;
        let head = request_head(&format!("content-length: {}", 24 * MIB)).replace("/v1", "/stuck/v1");
        client.write_all(&[head.as_bytes(), &padded(24 * MIB)].concat()).await.unwrap();
        let (mut connection, _) = soon(stuck.accept()).await.unwrap();
        soon(connection.read_u8()).await.unwrap();
        if !early_response.is_empty() {
            connection.write_all(early_response.as_bytes()).await.unwrap();
            assert_eq!(read_status(&mut client).await, 401);
        }
        drop(client);
        assert_eq!(pixgate.send("/v1/responses", &[], Some(padded(2 * MIB))).await.status, 200);
    }
}

#[tokio::test]
async fn bodies_of_unknown_length_do_not_deadlock() {
    let provider = Provider::start().await;
    let limits = json!({"max_buffered_bytes": 2 * MIB, "client_timeout": 600});
    let pixgate = Pixgate::start(&provider, json!({"limits": limits})).await;
    // The gzip level is 0, so that the body takes the whole budget even before it is decompressed.
    let mut packer = GzEncoder::new(Vec::new(), Compression::none());
    packer.write_all(&padded(3 * MIB)).unwrap();
    let packed = packer.finish().unwrap();
    let gzip = [("content-encoding", "gzip")];
    assert_eq!(pixgate.send("/v1/responses", &gzip, Some(packed.into())).await.status, 200);

    let chunk = [format!("{:x}\r\n", 3 * MIB / 2).as_bytes(), &padded(3 * MIB / 2), b"\r\n"].concat();
    let (mut one, mut other) = (pixgate.connect().await, pixgate.connect().await);
    for client in [&mut one, &mut other] {
        client.write_all(&[request_head("transfer-encoding: chunked").as_bytes(), &chunk].concat()).await.unwrap();
    }
    let finish = async |client: &mut TcpStream| {
        client.write_all(&[&chunk[..], b"0\r\n\r\n"].concat()).await.unwrap();
        read_status(client).await
    };
    assert_eq!(soon(async { tokio::join!(finish(&mut one), finish(&mut other)) }).await, (200, 200));
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_no_request() {
    let home = Home::new(json!({}));
    let mut process = home.command(&["serve"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let greeting = soon(log.next_line()).await.unwrap().unwrap();
    let address = greeting.split_once("http://").unwrap().1;
    // Each refusal is logged, and together they are several times what a pipe holds.
    for _ in 0..1000 {
        let mut client = TcpStream::connect(address).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n").await.unwrap();
        assert_eq!(read_status(&mut client).await, 400);
    }
}

fn padded(len: usize) -> Bytes {
    format!("\"{}\"", " ".repeat(len - 2)).into()
}

fn request_head(headers: &str) -> String {
    format!("POST /v1/responses HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n\r\n")
}

/// pixgate answers `100 Continue` when it starts to read the body.
async fn announce(pixgate: &Pixgate, len: usize) -> TcpStream {
    let mut client = pixgate.connect().await;
    client.write_all(request_head(&format!("expect: 100-continue\r\ncontent-length: {len}")).as_bytes()).await.unwrap();
    client
}

/// Reads the head of one response, and returns its status.
async fn read_status(client: &mut TcpStream) -> u16 {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(soon(client.read_u8()).await.unwrap().into());
    }
    head.split(' ').nth(1).unwrap().parse().unwrap()
}
