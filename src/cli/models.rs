//! `pixgate models`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::Subcommand;
use http::HeaderMap;

use super::{log::Log, setup};
use crate::{
    config::Config,
    domain::{
        dialect::Dialect,
        provider::{Lesson, ModelKey, Upstream},
        recovery::{Owner, StoredLesson},
    },
    services::{
        Services,
        http::{Client, Credentials, locate},
        models::{Catalogue, ListedLesson, unix_now},
        store::Location,
    },
    util::duration::ConfigDuration,
};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// Shows whether a model gets pixels or words and why, or all that has been learned
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    mut_arg("upstream", |upstream| upstream.requires("name")),
    after_help = "Example:\n  pixgate models\n  pixgate models llama3.2 --upstream ollama"
)]
pub struct Args {
    /// The model, as requests name it
    name: Option<String>,

    #[command(flatten)]
    upstream: setup::UpstreamFlags,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Shows all that has been learned (the default)
    #[command(after_help = "Example:\n  pixgate models list")]
    List,
    /// Forgets what was learned of a model and what upstreams said of it
    #[command(after_help = "Example:\n  pixgate models forget deepseek-v4-flash\n  pixgate models forget")]
    Forget {
        /// [default: every model]
        name: Option<String>,
    },
    /// Makes the catalogue anew from the data of models.dev; a proxy reads it when it starts
    #[command(after_help = "Example:\n  pixgate models refresh\n  pixgate models refresh --from api.json")]
    Refresh {
        /// A file or URL in the form of models.dev's api.json
        #[arg(long, value_name = "FILE|URL", default_value = Catalogue::SOURCE)]
        from: String,
        /// Write the table to this file instead of the store
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let config = setup::configure(file, &[], Log::Command)?.config;
    let services = setup::services(&config)?;
    let lines = match args.action {
        Some(Action::Forget { name }) => vec![forget(&services, name.as_deref()).await?],
        Some(Action::Refresh { from, output }) => vec![refresh(&config, &services, &from, output).await?],
        Some(Action::List) | None => match &args.name {
            Some(name) => explain(&config, &services, name, &args.upstream).await?,
            None => list(&services).await.context("cannot read the store")?,
        },
    };
    writeln!(io::stdout(), "{}", lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// Says how `model` is treated at the chosen upstream. Without `--upstream`, it also says so for each other upstream at
/// which something is known of the model, since a lesson or an entry of the catalogue belongs to one upstream.
async fn explain(
    config: &Config,
    services: &Services,
    model: &str,
    flags: &setup::UpstreamFlags,
) -> anyhow::Result<Vec<String>> {
    let chosen = match flags.resolve(config)? {
        Some(upstream) => Some(setup::credentials(locate(upstream).await)),
        None => None,
    };
    let lessons = lessons_about(services, Some(model)).await.context("cannot read the store")?;
    let infos = services.discovery.stored_model_infos().await.context("cannot read the store")?;
    let mut urls = BTreeSet::new();
    if flags.upstream.is_none() {
        let keys = lessons.iter().map(|(_, lesson)| &lesson.model).chain(infos.iter().map(|(_, info)| &info.target));
        urls.extend(keys.filter(|key| key.model == model).map(|key| key.upstream.clone()));
        urls.retain(|url| chosen.as_ref().is_none_or(|chosen| chosen.upstream.url.to_string() != *url));
    }
    let known = config.known_upstreams()?;
    let others = urls.iter().filter_map(|url| {
        let named = known.values().find(|upstream| upstream.url.to_string() == *url).cloned();
        let upstream = named.or_else(|| Some(Upstream::new("upstream", url.parse().ok()?).into()))?;
        Some(Credentials::for_dry_run(upstream, Dialect::Chat))
    });

    let settings = config.policy().for_model(model);
    let mut lines = Vec::new();
    for credentials in chosen.iter().cloned().chain(others) {
        let key = ModelKey::new(&credentials.upstream, model);
        let lesson = in_force(&lessons, &key);
        let support = services.discovery.vision_support(&credentials, model, &settings, &lesson).await;
        lines.push(format!("{key}: {support}"));
        if lesson.sees.is_some_and(|sees| sees != support.sees) {
            lines.push("  the config overrules what was learned".to_owned());
        }
        let own = lessons.iter().map(|(_, lesson)| lesson).filter(|lesson| lesson.model == key);
        lines.extend(own.map(|lesson| format!("  {}", describe_lesson(lesson).replace('\n', "\n  "))));
    }
    if chosen.is_none() {
        let anywhere = Credentials::for_dry_run(flags.resolve_or_nowhere(config)?, Dialect::Chat);
        let support = services.discovery.vision_support(&anywhere, model, &settings, &Lesson::default()).await;
        let mut differing = BTreeMap::<_, Vec<_>>::new();
        for (name, upstream) in known.iter().filter(|(_, upstream)| !urls.contains(&upstream.url.to_string())) {
            let there = Credentials::for_dry_run(upstream.clone(), Dialect::Chat);
            let own = services.discovery.vision_support(&there, model, &settings, &Lesson::default()).await;
            if own != support {
                differing.entry(own.to_string()).or_default().push(name.as_str());
            }
        }
        lines.extend(
            differing.iter().map(|(own, names)| format!("{} at {}: {own}", model.escape_debug(), names.join(", "))),
        );
        let place = if lines.is_empty() { "" } else { " at any other upstream" };
        lines.push(format!("{}{place}: {support}", model.escape_debug()));
    }
    if let Some(takes_pdf) = settings.files.pdf {
        lines.push(format!("The config says that it takes {}.", if takes_pdf { "PDFs" } else { "no PDF" }));
    }
    if !settings.enabled {
        lines.push("The config has `enabled: false` for it, so none of its requests is edited.".to_owned());
    }
    Ok(lines)
}

/// A line for each lesson, and for each thing that an upstream has said of a model.
async fn list(services: &Services) -> io::Result<Vec<String>> {
    let lessons = services.lessons.all().await?;
    let mut lines: Vec<_> =
        lessons.iter().map(|(_, lesson)| format!("{}: {}", lesson.model, describe_lesson(lesson))).collect();
    for (_, info) in services.discovery.stored_model_infos().await? {
        let Some(sees) = info.sees else { continue };
        let said = if sees { "sees images" } else { "is text-only" };
        let is_overruled = in_force(&lessons, &info.target).sees == Some(!sees);
        let overruled = if is_overruled { ", but what was learned overrules that" } else { "" };
        let asker = info.key.map(|key| format!(" (for {key})")).unwrap_or_default();
        lines.push(format!("{}: the upstream says that it {said}{asker}{overruled}", info.target));
    }
    if lines.is_empty() {
        lines.push("Nothing has been learned yet. `pixgate models NAME` shows how a model is treated.".to_owned());
    }
    Ok(lines)
}

/// What applies to at least one key now.
fn in_force(lessons: &[ListedLesson], model: &ModelKey) -> Lesson {
    let applies = |own: &&StoredLesson| own.model == *model && own.owner != Owner::Unknown && own.until > unix_now();
    lessons.iter().map(|(_, lesson)| &**lesson).filter(applies).map(|lesson| &lesson.finding).collect()
}

fn describe_lesson(lesson: &StoredLesson) -> String {
    let StoredLesson { finding, owner, evidence, .. } = lesson;
    let end = match lesson.until.saturating_sub(unix_now()) {
        0 => "the next request checks it".to_owned(),
        left if lesson.is_checked_again() => format!("checked again in {}", ConfigDuration::seconds(left)),
        left => format!("expires in {}", ConfigDuration::seconds(left)),
    };
    format!("learned: {finding}; {end}\n  for: {owner}\n  evidence: {evidence}")
}

async fn forget(services: &Services, name: Option<&str>) -> anyhow::Result<String> {
    let lessons = lessons_about(services, name).await?;
    services.lessons.forget(&lessons).await?;
    for (key, _) in
        services.discovery.stored_model_infos().await?.into_iter().filter(|(_, info)| is_about(&info.target, name))
    {
        services.store.set(key, None).await?;
    }
    Ok(format!("Forgot {} lesson(s).", lessons.len()))
}

async fn lessons_about(services: &Services, name: Option<&str>) -> io::Result<Vec<ListedLesson>> {
    let mut lessons = services.lessons.all().await?;
    lessons.retain(|(_, lesson)| is_about(&lesson.model, name));
    Ok(lessons)
}

fn is_about(target: &ModelKey, model: Option<&str>) -> bool {
    model.is_none_or(|model| target.model == model)
}

async fn refresh(config: &Config, services: &Services, from: &str, output: Option<PathBuf>) -> anyhow::Result<String> {
    let json =
        if from.contains("://") { download(&services.client, from).await } else { fs::read(from).map_err(Into::into) };
    let json = json.with_context(|| format!("cannot read {from}"))?;
    let catalogue = Catalogue::generate(json)
        .with_context(|| format!("{from} lists no models in the form of models.dev's api.json"))?;
    match output {
        Some(path) => {
            fs::write(&path, catalogue.table()).with_context(|| format!("cannot write {}", path.display()))?
        }
        None if config.store_location()? == Location::Memory => {
            bail!("the store is `memory`, so there is nowhere to keep a catalogue")
        }
        None => services.discovery.replace_catalogue(&catalogue).await.context("cannot write to the store")?,
    }
    Ok(format!("The catalogue has {} entries.", catalogue.models()))
}

async fn download(client: &Client, url: &str) -> anyhow::Result<Vec<u8>> {
    let (status, body) =
        tokio::time::timeout(DOWNLOAD_TIMEOUT, client.get_or_post(url.parse()?, &HeaderMap::new(), None)).await??;
    ensure!(status.is_success(), "the server answered {status}");
    Ok(body.into())
}
