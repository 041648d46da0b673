//! The inspector's page, and the JSON and images that it reads.
//!
//! The page is also reached behind an access token in the path, so every URL in it is relative.

use std::io;

use http::{HeaderValue, Response, StatusCode, header};
use serde::Serialize;
use serde_json::json;

use super::{Admin, RequestRecord, content, plain, preview};
use crate::{
    domain::{digest::Digest, provider::ModelKey, report::Report},
    services::{
        http::Body,
        models::{KnownFrom, VisionSupport},
    },
    util::sync::lock,
};

/// One thing that is known of a model.
#[derive(Default, Serialize)]
struct ModelRow {
    model: String,
    upstream: String,
    known: String,
    /// To whom it applies.
    owner: Option<String>,
    /// When a lesson stops applying unasked, in seconds since 1970.
    expires: Option<u64>,
    /// Whether the next request after that time checks the lesson.
    checked_again: bool,
    /// The id by which a lesson can be forgotten.
    id: Option<Digest>,
    /// What showed a lesson.
    evidence: Option<String>,
}

#[derive(Serialize)]
struct RequestDetails<'a> {
    #[serde(flatten)]
    report: Option<&'a Report>,
    request: &'a RequestRecord,
    upstream_url: Option<String>,
    tokens_saved: i64,
    tokens_of_stand_ins: u64,
}

impl Admin {
    pub(super) async fn inspect(&self, path: &str, query: Option<&str>) -> Response<Body> {
        let steps: Vec<_> = path.split('/').skip(1).collect();
        let found = match steps[..] {
            [] => Some(add_slash()),
            [""] => Some(content("text/html; charset=utf-8", include_str!("page/index.html"))),
            ["inspector.css"] => Some(content("text/css; charset=utf-8", include_str!("page/inspector.css"))),
            ["icon.svg"] => Some(content("image/svg+xml", include_str!("page/icon.svg"))),
            ["models"] => Some(match self.model_rows().await {
                Ok(model_rows) => as_json(&model_rows),
                Err(error) => plain(StatusCode::SERVICE_UNAVAILABLE, format!("cannot read the store: {error}\n")),
            }),
            ["requests"] => Some(self.overview()),
            ["requests", id, ref rest @ ..] => {
                self.request(id, rest, query.and_then(|query| query.strip_prefix("digest="))).await
            }
            [name] => script(name).map(|script| content("text/javascript; charset=utf-8", script)),
            _ => None,
        };
        found.unwrap_or_else(|| plain(StatusCode::NOT_FOUND, "there is no such page, or it is no longer kept\n"))
    }

    /// `path` is `/models/` and a lesson's id.
    pub(super) async fn forget_lesson(&self, path: &str) -> Response<Body> {
        let forget = async {
            let mut lessons = self.services.lessons.all().await?;
            lessons.retain(|(id, _)| path.strip_prefix("/models/") == Some(&id.to_string()));
            self.services.lessons.forget(&lessons).await.map(|()| lessons.len())
        };
        match forget.await {
            Ok(0) => plain(StatusCode::NOT_FOUND, "there is no such lesson, or it is no longer kept\n"),
            Ok(_) => plain(StatusCode::NO_CONTENT, ""),
            Err(error) => plain(StatusCode::SERVICE_UNAVAILABLE, format!("cannot change the store: {error}\n")),
        }
    }

    fn overview(&self) -> Response<Body> {
        let lines = lock(&self.recent).lines();
        as_json(
            &json!({"version": env!("CARGO_PKG_VERSION"), "started": self.started, "totals": self.totals(), "requests": lines}),
        )
    }

    /// Ids start again at a restart, and a retry changes what was sent. So the page names the content that it expects
    /// by its `digest`, which is the handle of an original and the key of a rendition, and gets no other.
    async fn request(&self, id: &str, rest: &[&str], digest: Option<&str>) -> Option<Response<Body>> {
        let record = lock(&self.recent).record(id.parse().ok()?)?;
        let report = record.report.as_deref();
        let image = |index: &str| report?.images.get(index.parse::<usize>().ok()?);
        let original = |index| image(index).filter(|image| digest.is_none_or(|own| own == image.handle.to_string()));
        let sent = |index| image(index).filter(|image| digest.is_none_or(|own| own.parse().ok() == image.rendition));
        let image_file = match *rest {
            [] => {
                return Some(as_json(&RequestDetails {
                    report,
                    request: &record,
                    upstream_url: record.upstream.as_ref().map(|upstream| upstream.url.to_string()),
                    tokens_saved: report.map_or(0, Report::tokens_saved),
                    tokens_of_stand_ins: report.map_or(0, Report::tokens_of_stand_ins),
                }));
            }
            ["images", index, "original"] => preview::original(&self.services, original(index)?).await,
            ["images", index, "thumbnail"] => preview::thumbnail(&self.services, original(index)?).await,
            ["images", index, "sent", tile] => preview::sent(&self.services, sent(index)?, tile.parse().ok()?).await,
            _ => None,
        };
        preview::response(image_file?).await
    }

    async fn model_rows(&self) -> io::Result<Vec<ModelRow>> {
        let mut rows = Vec::new();
        for (id, lesson) in self.services.lessons.all().await? {
            rows.push(ModelRow {
                model: lesson.model.model.clone(),
                upstream: lesson.model.upstream.clone(),
                known: lesson.finding.to_string(),
                owner: Some(lesson.owner.to_string()),
                expires: Some(lesson.until),
                checked_again: lesson.is_checked_again(),
                id: Some(id),
                evidence: Some(lesson.evidence.clone()),
            });
        }
        for (_, info) in self.services.discovery.stored_model_infos().await? {
            let Some(sees) = info.sees else { continue };
            let ModelKey { upstream, model } = info.target;
            let known = VisionSupport { sees, source: KnownFrom::Upstream }.to_string();
            rows.push(ModelRow {
                model,
                upstream,
                known,
                owner: info.key.map(|key| key.to_string()),
                ..ModelRow::default()
            });
        }
        rows.sort_by(|one, other| (&one.model, &one.upstream).cmp(&(&other.model, &other.upstream)));
        Ok(rows)
    }
}

fn script(name: &str) -> Option<&'static str> {
    Some(match name {
        "api.js" => include_str!("page/api.js"),
        "attachments.js" => include_str!("page/attachments.js"),
        "details.js" => include_str!("page/details.js"),
        "dom.js" => include_str!("page/dom.js"),
        "inspector.js" => include_str!("page/inspector.js"),
        "labels.js" => include_str!("page/labels.js"),
        "models.js" => include_str!("page/models.js"),
        "viewer.js" => include_str!("page/viewer.js"),
        _ => return None,
    })
}

/// Without the slash, relative URLs would lead to the upstream.
fn add_slash() -> Response<Body> {
    let mut response = plain(StatusCode::TEMPORARY_REDIRECT, "");
    response.headers_mut().insert(header::LOCATION, HeaderValue::from_static("_pixgate/"));
    response
}

fn as_json(value: &impl Serialize) -> Response<Body> {
    content("application/json", serde_json::to_string(value).unwrap_or_default())
}
