//! Shows a model a number that it cannot guess, and finds out whether it saw it.

use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use super::Finding::{self, Broken, Fine, Weak};
use crate::{
    client::Client,
    describe::{Eye, EyeError},
    discover::Target,
    picture::{Embed, Format, Original, Payload},
    plan::{self, Needs, Vision},
    profile::{Limits, Upstream},
    rejection::{Complaint, Rejection},
    rewrite::Rewriter,
};

const INSTRUCTIONS: &str = "You read pictures. If you get none, say so, and do not guess.";
const QUESTION: &str = "Which number is written in the picture? Answer with the number alone.";

/// Room for a reasoning model to think first.
const MAX_TOKENS: u32 = 1024;

/// A picture of a random number.
pub struct Chart {
    code: String,
    pub original: Original,
    pictures: Vec<Embed>,
}

enum Outcome {
    Read,
    /// It answered without the number.
    Missed,
    Refused,
    Unknown(EyeError),
}

/// Tries both positions, and stores what they show.
pub async fn examine(
    client: &Client,
    rewriter: &Rewriter,
    eye: &Eye,
    patience: Duration,
) -> anyhow::Result<Vec<(&'static str, Finding)>> {
    let target = Target::new(&eye.account.upstream, &eye.model);
    let mut lesson = rewriter.lessons.about(&target).await;
    let dialect = eye.account.dialect;

    let chart = Chart::draw(rewriter).await?;
    let from_user = eye.compose(INSTRUCTIONS, QUESTION, &chart.pictures, MAX_TOKENS);
    let (sees, finding) = match chart.show(client, eye, &from_user, patience).await {
        Outcome::Read => (true, Fine(format!("{eye} read the picture"))),
        Outcome::Missed => {
            (false, Weak(format!("{eye} answered 200 but did not read the picture, so it will get descriptions")))
        }
        Outcome::Refused => (false, Weak(format!("{eye} refused the picture, so it will get descriptions"))),
        Outcome::Unknown(error) => return Ok(vec![("user", Broken(format!("{eye}: {error}; nothing was stored")))]),
    };
    let mut findings = vec![("user", finding)];
    lesson.sees = Some(sees);

    if sees {
        let chart = Chart::draw(rewriter).await?;
        let mut from_tool = eye.compose(INSTRUCTIONS, QUESTION, &[], MAX_TOKENS);
        dialect.add_tool_result(&mut from_tool, &chart.pictures);
        let finding = match chart.show(client, eye, &from_tool, patience).await {
            Outcome::Read => {
                lesson.set_user_images_only(dialect, false);
                Fine("it read a picture in a tool result too".to_owned())
            }
            Outcome::Missed | Outcome::Refused => {
                lesson.set_user_images_only(dialect, true);
                Weak(format!(
                    "it did not see a picture in a tool result, so in the {dialect} dialect those will be moved to user content"
                ))
            }
            Outcome::Unknown(error) => Weak(format!("a picture in a tool result could not be tried: {error}")),
        };
        findings.push(("tool", finding));
    }
    if rewriter.policy.rules(&eye.model).sees().is_some_and(|configured| configured != sees) {
        findings.push(("model", Weak("the config says otherwise of this model, and the config wins".to_owned())));
    }
    rewriter.lessons.save(target, lesson).await.context("cannot store the lesson")?;
    Ok(findings)
}

impl Chart {
    pub async fn draw(rewriter: &Rewriter) -> anyhow::Result<Self> {
        let code = (100_000 + getrandom::u32().map_err(anyhow::Error::msg)? % 900_000).to_string();
        let svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="480" height="160"><rect width="480" height="160" fill="white"/><text x="240" y="105" font-size="72" text-anchor="middle">{code}</text></svg>"#
        );
        let original = Original::new(Payload::of_file(svg.as_bytes(), Format::Svg));
        let recipe =
            plan::recipe(&Vision::default(), &Upstream::nowhere().profile(&Limits::default()), Needs::default());
        let rendered =
            rewriter.renderer.render(&original, &recipe).await.filter(|rendered| !rendered.embeds.is_empty());
        let failure = "a worker process could not draw an SVG; check that pixgate may start its own binary, and the limits section";
        Ok(Self { code, original, pictures: rendered.context(failure)?.embeds })
    }

    /// One wrong digit is a weak model's misreading, and still no guess.
    pub fn is_read_in(&self, answer: &str) -> bool {
        let digits: Vec<_> = answer.bytes().filter(u8::is_ascii_digit).collect();
        let mistakes =
            |read: &[u8]| read.iter().zip(self.code.bytes()).filter(|(read, written)| **read != *written).count();
        digits.windows(self.code.len()).any(|read| mistakes(read) <= 1)
    }

    async fn show(&self, client: &Client, eye: &Eye, request: &serde_json::Value, patience: Duration) -> Outcome {
        let (status, reply) = match timeout(patience, eye.post(client, request.to_string().into())).await {
            Ok(Ok(answered)) => answered,
            Ok(Err(error)) => return Outcome::Unknown(error),
            Err(_) => return Outcome::Unknown(EyeError::TooSlow),
        };
        if !status.is_success() {
            let complaints =
                Rejection::read(status.as_u16(), &reply).map(|rejection| rejection.complaints).unwrap_or_default();
            let of_images =
                complaints.iter().any(|complaint| matches!(complaint, Complaint::TextOnly | Complaint::Position));
            return if of_images { Outcome::Refused } else { Outcome::Unknown(EyeError::Status(status)) };
        }
        match eye.account.dialect.answer(&reply) {
            answer if answer.trim().is_empty() => Outcome::Unknown(EyeError::NoText),
            answer if self.is_read_in(&answer) => Outcome::Read,
            _ => Outcome::Missed,
        }
    }
}
