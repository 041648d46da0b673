//! A refusal at the start of a stream is healed at once, a later one on the next try, and no output is held back.

use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::recovery::{MEANINGLESS, MODEL, conversation, has_images, has_marked, marked, sends_and_probes, start};
use crate::support::{images::*, wire::*, *};

fn event(json: &Value) -> Bytes {
    format!("data: {json}\n\n").into()
}

fn failure(message: &str) -> Value {
    json!({"type": "response.failed", "response": {"error": {"code": "invalid_value", "message": message}}})
}

#[tokio::test]
async fn a_refusal_behind_opening_events_is_healed_on_the_first_try() {
    for (dialect, opening, error) in [
        (Responses, json!({"type": "response.created"}), failure(MEANINGLESS)),
        (Anthropic, json!({"type": "message_start"}), json!({"type": "error", "error": {"message": MEANINGLESS}})),
        (Chat, json!({"choices": [{"delta": {"role": "assistant"}}]}), json!({"error": {"message": MEANINGLESS}})),
    ] {
        let (provider, _describer, pixgate) = start().await;
        let events = [opening, error];
        provider.reply(move |seen| if has_images(seen) { Reply::events(&events) } else { Reply::strict(seen) });
        let answer = pixgate.post(&conversation(dialect, [png(1)])).await;
        assert!(!answer.text().contains(MEANINGLESS), "{dialect}");
        assert!(provider.last().prose().contains("DESCRIBED-"), "{dialect}");
    }
}

#[tokio::test]
async fn a_refusal_that_nothing_heals_reaches_the_client_with_its_opening() {
    let (provider, _describer, pixgate) = start().await;
    let events = [json!({"type": "response.created"}), failure(MEANINGLESS)];
    let expected = events.each_ref().map(event).concat();
    provider.reply(move |_| Reply::events(&events));
    assert_eq!(pixgate.post(&conversation(Responses, [png(1)])).await.body, expected);
}

/// The stream stays open in every case, and the first is released only by the time limit.
#[tokio::test]
async fn the_client_gets_the_start_of_a_stream_that_goes_on() {
    let (provider, _describer, pixgate) = start().await;
    let output = json!({"type": "response.output_text.delta", "delta": "Hi"});
    for first in [event(&json!({"type": "response.created"})), event(&output), "data: no JSON\n\n".into()] {
        let (stream, reply) = Reply::stream();
        provider.reply(reply.once());
        stream.send(Ok(first.clone())).await.unwrap();
        let (path, body) = conversation(Responses, [png(1)]);
        let mut body = pixgate.open(&path, &[], Some(body.to_string().into())).await.into_body();
        assert_eq!(soon(body.frame()).await.unwrap().unwrap().into_data().unwrap(), first);
    }
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_late_refusal_of_a_pdfs_pages_is_healed_on_the_next_try() {
    use crate::support::documents::{SCAN, pdf};

    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"profile": "vllm"})).await;
    let (stream, reply) = Reply::stream();
    provider.reply(reply.once());
    let file = json!({"type": "file", "file": {"filename": "scan.pdf", "file_data": pdf(&[SCAN, SCAN]).url()}});
    let request = request(Chat, MODEL, &[json!({"role": "user", "content": [file]})]);
    stream.send(Ok("a line that may be output\n".into())).await.unwrap();
    let response = pixgate.open(&request.0, &[], Some(request.1.to_string().into())).await;
    stream.send(Ok(event(&json!({"object": "error", "message": "At most 1 image(s)", "code": 400})))).await.unwrap();
    drop(stream);
    soon(response.collect()).await.unwrap();

    assert_eq!(provider.last().images().len(), 2);
    assert_eq!(pixgate.forward(&provider, &request).await.images().len(), 1);
}

#[tokio::test]
async fn a_reply_with_output_is_never_asked_for_again() {
    let (provider, _describer, pixgate) = start().await;
    let error = json!({"code": 400, "message": "At most 1 image"});
    for (dialect, reply) in [
        (Chat, json!({"choices": [{"message": {"content": "Half an answer"}, "error": error}]})),
        (Responses, json!({"output": [{"type": "function_call"}], "error": error})),
    ] {
        provider.reply(move |_| Reply::json(200, &reply));
        assert_eq!(pixgate.post(&conversation(dialect, [png(1), png(2)])).await.status, 200);
        assert_eq!(sends_and_probes(&provider), (1, 0), "{dialect}");
    }
}

/// One frame of Amazon's event stream, with zeros for its checksums.
fn aws_frame(name: &str, value: &str, payload: &Value) -> Vec<u8> {
    let header = [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat();
    let payload = payload.to_string();
    let lengths = [16 + header.len() + payload.len(), header.len()].map(|length| (length as u32).to_be_bytes());
    [lengths.as_flattened(), &[0; 4], &header, payload.as_bytes(), &[0; 4]].concat()
}

#[tokio::test]
async fn a_refusal_in_bedrocks_binary_stream_is_healed() {
    let (provider, _describer, pixgate) = start().await;
    let opening = aws_frame(":event-type", "messageStart", &json!({"role": "assistant"}));
    let answer =
        [opening.clone(), aws_frame(":event-type", "contentBlockDelta", &json!({"delta": {"text": "ok"}}))].concat();
    let refusal =
        [opening, aws_frame(":exception-type", "validationException", &json!({"message": MEANINGLESS}))].concat();
    let expected = answer.clone();
    provider.reply(move |seen| {
        let body = if has_marked(seen) { refusal.clone() } else { answer.clone() };
        Reply::bytes(200, body).header("content-type", "application/vnd.amazon.eventstream")
    });
    let (path, body) = conversation(Converse, [png(1), marked()]);
    assert_eq!(pixgate.post(&(format!("{path}-stream"), body)).await.body, expected);
    assert_eq!(provider.last().images().len(), 1);
}
