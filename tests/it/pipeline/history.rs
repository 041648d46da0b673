//! Long conversations stay within limits, and their earlier turns do not change.

use fastrand::Rng;
use image::ImageFormat;
use serde_json::{Value, json};

use crate::support::{images::*, wire::*, *};

fn dropped(seen: &Seen) -> usize {
    seen.prose().matches("dropped from the history").count()
}

#[tokio::test]
async fn each_turn_extends_the_last_unless_the_cut_moved_across_processes_and_restarts() {
    let provider = Provider::start().await;
    let mut rng = Rng::with_seed(6);
    let cases = [
        (json!({}), json!({})),
        (json!({"replay_recent_images": 4, "max_calls_per_image": 2}), json!({})),
        (json!({}), json!({"max_images": 12})),
        (json!({}), json!({"max_request_bytes": 150_000})),
        (json!({"replay_recent_images": 9}), json!({"max_images": 8, "user_images_only": ["chat", "responses"]})),
    ];
    for (index, (vision, limits)) in cases.into_iter().enumerate() {
        let dialect = Dialect::ALL[index];
        let home = Home::new(json!({"vision": vision, "upstreams": {"up": {"url": provider.url, "limits": limits}}}));
        let mut replicas = [home.serve().await, home.serve().await];
        let (mut history, mut before, mut moves) = (vec![user(dialect, ["Go"])], None::<Seen>, 0);
        for turn in 0..30 {
            let image = match rng.u8(..6) {
                0 => svg(),
                1 => damaged(),
                2 => png(0),
                _ => encode(&noise(rng.u32(40..80), 50, turn), ImageFormat::Png),
            };
            history.extend(tool(dialect, &format!("c{turn}"), [image]));
            let replica = &mut replicas[rng.usize(..2)];
            if rng.u8(..10) == 0 {
                replica.restart().await;
            }
            let (path, body) = request(dialect, "sighted", &history);
            let now = replica.forward(&provider, &(format!("/up{path}"), body)).await;
            assert!(now.images().len() as u64 <= limits["max_images"].as_u64().unwrap_or(u64::MAX));
            assert!(now.body.len() as u64 <= limits["max_request_bytes"].as_u64().unwrap_or(u64::MAX));
            if let Some(before) = before.replace(now.clone()) {
                assert!(dropped(&now) >= dropped(&before), "case {index}: the cut stepped back on turn {turn}");
                moves += usize::from(dropped(&now) > dropped(&before));
                assert!(
                    dropped(&now) > dropped(&before) || turns(&now.json()).starts_with(turns(&before.json())),
                    "case {index}, turn {turn}"
                );
            }
        }
        assert!(if index == 0 { moves == 0 } else { (1..=11).contains(&moves) }, "case {index}: {moves} moves");
    }
}

#[tokio::test]
async fn the_newest_turn_and_the_users_last_message_go_only_for_a_hard_limit() {
    let provider = Provider::start().await;
    let upstreams = json!({"up": {"url": provider.url, "limits": {"max_images": 2}}});
    let pixgate =
        Pixgate::start(&provider, json!({"vision": {"replay_recent_images": 0}, "upstreams": upstreams})).await;
    let history = [
        &[user(Anthropic, [png(0)]), assistant(Anthropic, "Seen."), user(Anthropic, [png(1)])][..],
        &tool(Anthropic, "a", [png(2)]),
        &tool(Anthropic, "b", [png(3), png(4)]),
    ];
    let (path, body) = request(Anthropic, "sighted", &history.concat());

    let seen = pixgate.forward(&provider, &(path.clone(), body.clone())).await;
    assert_eq!((seen.images(), seen.prose().matches("you saw it earlier").count()), (vec![png(1), png(3), png(4)], 2));
    let seen = pixgate.forward(&provider, &(format!("/up{path}"), body)).await;
    assert!(seen.images() == [png(3), png(4)] && seen.prose().contains("more images than the provider takes"));
}

#[tokio::test]
async fn tiles_count_singly_against_the_provider_and_go_together() {
    let provider = Provider::start().await;
    let settings = json!({"vision": {"max_edge_pixels": 200, "max_tiles": 3}, "upstreams": {"up": {"url": provider.url, "limits": {"max_images": 4}}}});
    let pixgate = Pixgate::start(&provider, settings).await;
    let mut history = vec![user(Chat, [encode(&blocks(150, 560, 0), ImageFormat::Png)])];
    let mut counts = Vec::new();
    for seed in 0..3 {
        counts.push(
            pixgate
                .forward(&provider, &("/up/v1/chat/completions".into(), request(Chat, "sighted", &history).1))
                .await
                .images()
                .len(),
        );
        history.extend([assistant(Chat, "Seen."), user(Chat, [png(seed)])]);
    }
    assert_eq!(counts, [3, 4, 2]);
}

#[tokio::test]
async fn the_note_for_a_repeat_says_which_image_came_back() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({"vision": {"max_calls_per_image": 1}})).await;
    for (seeds, expected) in
        [([1, 2, 1], "but the one before the latest 1; use that"), ([1, 2, 2], "time(s); use the copy above")]
    {
        let history: Vec<_> =
            (0..).zip(seeds).flat_map(|(id, seed)| tool(Responses, &format!("c{id}"), [png(seed)])).collect();
        let prose = pixgate.forward(&provider, &request(Responses, "sighted", &history)).await.prose();
        assert!(prose.contains(expected), "{prose}");
    }
}

#[tokio::test]
async fn a_subagent_gets_three_copies_of_one_image() {
    let provider = Provider::start().await;
    let pixgate = Pixgate::start(&provider, json!({})).await;
    let history: Vec<Value> = (0..5).flat_map(|call| tool(Responses, &call.to_string(), [png(1)])).collect();
    let (path, body) = request(Responses, "sighted", &history);
    for (header, kept) in
        [("x-session-id", 5), ("x-openai-subagent", 3), ("x-claude-code-agent-id", 3), ("x-parent-session-id", 3)]
    {
        pixgate.send(&path, &[(header, "1")], Some(body.to_string().into())).await;
        let seen = provider.last();
        assert_eq!(
            (seen.images().len(), seen.prose().matches("already been loaded into context 3 time(s)").count()),
            (kept, 5 - kept)
        );
    }
}

#[tokio::test]
async fn a_new_image_is_kept_if_the_request_is_over_the_limit_without_it() {
    let provider = Provider::start().await;
    let upstreams = json!({"small": {"url": provider.url, "limits": {"max_request_bytes": 100_000}}});
    let pixgate = Pixgate::start(&provider, json!({"upstreams": upstreams})).await;
    let (path, body) = request(Chat, "sighted", &[user(Chat, [Part::from(&*"word ".repeat(30_000)), png(1).into()])]);
    assert_eq!(pixgate.forward(&provider, &(format!("/small{path}"), body)).await.images(), [png(1)]);
}
