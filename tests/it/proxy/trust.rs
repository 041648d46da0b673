//! Nothing goes anywhere, or on any terms, that the user did not choose.

use std::fs;

use serde_json::{Value, json};

use crate::support::{images::*, wire::*, *};

fn with_fields((path, mut body): (String, Value), fields: &Value) -> (String, Value) {
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    (path, body)
}

async fn post_with(pixgate: &Pixgate, (path, body): &(String, Value), headers: &[(&str, &str)]) -> Answer {
    pixgate.send(path, headers, Some(body.to_string().into())).await
}

#[tokio::test]
async fn a_description_on_the_clients_upstream_has_its_terms_and_none_of_its_conversation() {
    let fields = json!({"provider": {"zdr": true}, "new_term": "eu", "temperature": 2, "stop": ["."], "tools": []});
    let headers =
        [("x-region", "eu"), ("idempotency-key", "1"), ("authorization", "Bearer a"), ("openai-project", "p")];
    for (own_key, key, project) in [(None, "Bearer a", Some("p")), (Some("b"), "Bearer b", None)] {
        let provider = Provider::describer().await;
        let vision = json!({"model": "eye", "base_url": own_key.map(|_| &provider.url), "api_key": own_key});
        let pixgate = Pixgate::start(&provider, json!({"auxiliary": {"vision": vision}})).await;
        let (path, body) = with_fields(ask(Chat, "blind", [png(1)]), &fields);
        post_with(&pixgate, &(format!("{path}?alt=sse&region=eu"), body), &headers).await;

        let call = provider.seen().into_iter().find(|seen| seen.json()["model"] == "eye").unwrap();
        let body = call.json();
        let names: Vec<_> = body.as_object().unwrap().keys().collect();
        assert_eq!(names, ["max_tokens", "messages", "model", "new_term", "provider"]);
        assert_eq!(body["provider"], fields["provider"]);
        assert_eq!(call.path, "/v1/chat/completions?region=eu");
        assert_eq!(headers.map(|(name, _)| call.header(name)), [Some("eu"), None, Some(key), project]);
    }
}

#[tokio::test]
async fn a_describer_elsewhere_gets_neither_the_clients_terms_nor_the_images_metadata() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let pixgate = Pixgate::start(&provider, json!({"auxiliary": describer.as_auxiliary()})).await;
    let jpeg = encode(&blocks(64, 64, 1), image::ImageFormat::Jpeg).file();
    let with_comment = Image::of("image/jpeg", &[&jpeg[..2], b"\xff\xfe\x00\x0a48N 011E", &jpeg[2..]].concat());
    let request = with_fields(ask(Chat, "blind", [with_comment]), &json!({"user": "ann"}));
    post_with(&pixgate, &request, &[("cookie", "a=b")]).await;

    let call = describer.last();
    assert_eq!(call.header("cookie"), None);
    assert_eq!(call.json().get("user"), None);
    assert!(!call.images()[0].file().windows(8).any(|bytes| bytes == b"48N 011E"));
}

#[tokio::test]
async fn every_probe_has_the_clients_terms() {
    for dialect in Dialect::ALL {
        let provider = Provider::start().await;
        provider.refuse(400, "Error 1210", |seen| seen.images().iter().any(|image| image.text == png(2).text));
        let pixgate = Pixgate::start(&provider, json!({})).await;
        let terms = json!({"guardrailConfig": {"guardrailIdentifier": "g1"}});
        pixgate.post(&with_fields(ask(dialect, "sighted", [png(1), png(2)]), &terms)).await;

        let seen = provider.seen();
        assert!(seen.iter().any(|seen| seen.json().to_string().contains("Say ok.")), "{dialect}");
        assert!(seen.iter().all(|seen| seen.json()["guardrailConfig"] == terms["guardrailConfig"]), "{dialect}");
    }
}

#[tokio::test]
async fn a_request_without_tls_goes_to_the_users_proxy_with_its_whole_url() {
    for variable in ["ALL_PROXY", "http_proxy"] {
        let proxy = Provider::start().await;
        let home = Home::new(json!({"upstream": "http://gateway.invalid/v1"}));
        let pixgate = home.with_variable(variable, &format!("http://me:word@127.0.0.1:{}", proxy.port)).serve().await;
        let seen = pixgate.forward(&proxy, &ask(Chat, "sighted", [])).await;
        assert_eq!(seen.header("host"), Some("gateway.invalid"));
        assert_eq!(seen.header("proxy-authorization"), Some("Basic bWU6d29yZA=="));
    }
}

#[tokio::test]
async fn a_half_saved_config_removes_neither_the_token_nor_a_destination() {
    let (provider, describer) = (Provider::start().await, Provider::describer().await);
    let settings = json!({"access": {"token": "hush"}, "auxiliary": describer.as_auxiliary()});
    let pixgate = Pixgate::start(&provider, settings).await;
    let mut saved: Value = serde_json::from_slice(&fs::read(pixgate.home.config()).unwrap()).unwrap();
    saved.as_object_mut().unwrap().retain(|key, _| !["access", "auxiliary", "upstream"].contains(&key.as_str()));
    fs::write(pixgate.home.config(), saved.to_string()).unwrap();
    wait_until(|| pixgate.log().contains("need a restart: access.token")).await;

    assert_eq!(pixgate.get("/_pixgate/requests").await.status, 403);
    let answer = post_with(&pixgate, &ask(Chat, "blind", [png(1)]), &[("x-pixgate-token", "hush")]).await;
    assert_eq!((answer.status, provider.seen().len(), describer.seen().len()), (200, 1, 1));
}

#[tokio::test]
async fn the_inspector_masks_any_credential_that_the_provider_echoes() {
    let provider = Provider::start().await;
    provider.refuse(401, "Bad made-up-cookie and made-up-gateway for application/json", |_| true);
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let headers =
        [("cookie", "a=1; id=made-up-cookie"), ("cf-aig", "Bearer made-up-gateway"), ("accept", "application/json")];
    post_with(&pixgate, &ask(Chat, "sighted", [png(1)]), &headers).await;
    let shown = pixgate.get("/_pixgate/requests/1").await.text();
    assert!(shown.contains("Bad […] and […] for application/json"), "{shown}");
}

/// Only root can open a socket as another user, so anyone else checks just their own access.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn another_user_gets_health_and_metrics_but_not_the_inspector() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    assert_eq!(pixgate.get("/_pixgate/requests").await.status, 200);
    if !rustix::process::geteuid().is_root() {
        return;
    }
    for (path, status) in [("requests", "403"), ("healthz", "200"), ("metrics", "200")] {
        let port = pixgate.port;
        let script =
            format!(r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /_pixgate/{path} HTTP/1.0\r\n\r\n' >&3; cat <&3");
        let output = tokio::process::Command::new("bash").args(["-c", &script]).uid(65534).current_dir("/").output();
        let response = String::from_utf8(soon(output).await.unwrap().stdout).unwrap();
        assert_eq!(response.split(' ').nth(1), Some(status), "{response}");
    }
}
