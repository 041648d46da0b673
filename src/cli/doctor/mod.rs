//! `pixgate doctor` runs one check for each part of the set-up, and prints a line for each.

mod recordings;
mod vision_test;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use tokio::time::timeout;

use self::vision_test::NumberImage;
use super::{health, log::Log, setup, socket};
use crate::{
    config::{Config, Loaded},
    domain::{
        dialect::Dialect,
        digest::Digest,
        provider::{Listing, Provider, Upstream},
    },
    media,
    services::{
        Services,
        describe::{VisionModel, find_tesseract},
        http::{Client, Credentials, locate},
        store::{Location, Namespace},
    },
    util::duration::ConfigDuration,
};

const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(10);

/// Checks the set-up, and on request what a model really sees
///
/// A configured transcriber gets a short tone.
/// A configured describer gets one small image. So does MODEL, from the user and from a tool in each dialect that agents
/// use, since some providers answer 200 and drop the image; what it read is stored as a lesson.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pixgate doctor\n  pixgate doctor deepseek-v4-pro --upstream deepseek")]
pub struct Args {
    /// The model to try
    #[arg(group = "tried")]
    name: Option<String>,

    /// The same as NAME
    #[arg(long, group = "tried")]
    model: Option<String>,

    #[command(flatten)]
    upstream: setup::UpstreamFlags,

    /// How long the model may take to answer, such as 90s or 5m [default: as long as a describer may]
    #[arg(long, value_parser = parse_timeout, value_name = "TIME")]
    timeout: Option<ConfigDuration>,

    /// The only dialect to try the model in [default: those that agents use with this provider]
    #[arg(long, value_parser = parse_dialect, value_name = "chat|responses|anthropic|gemini|ollama|converse")]
    api: Option<Dialect>,

    /// The variable that holds the upstream's key [default: the provider's usual one]
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
}

enum CheckResult {
    Fine(String),
    /// The part works, but less well than it could.
    Weak(String),
    Broken(String),
}

use CheckResult::{Broken, Fine, Weak};

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let Loaded { config, sources, .. } = setup::configure(file, &[], Log::Command)?;
    let services = setup::services(&config)?;
    let model = args.name.as_deref().or(args.model.as_deref());
    let credentials = match args.upstream.resolve(&config)? {
        Some(upstream) => credentials(&args, &services, upstream, model.unwrap_or_default()).await?,
        None => Vec::new(),
    };

    let mut healthy = true;
    let mut print = |part: &str, finding| {
        healthy &= !matches!(finding, Broken(_));
        let (mark, message) = match finding {
            Fine(message) => ("ok", message),
            Weak(message) => ("note", message),
            Broken(message) => ("FAIL", message),
        };
        writeln!(io::stdout(), "{mark:<5}{part:<10} {message}")
    };
    print("config", Fine(sources.describe_file()))?;
    print("proxy", check_proxy(&config).await?)?;
    print("store", check_store(&config, &services).await?)?;
    print("codecs", check_codecs(&services).await)?;
    print("fonts", check_fonts())?;
    for note in missing_keys(&args, &config, credentials.first()) {
        print("key", Weak(note))?;
    }
    print("upstream", check_upstream(&services.client, credentials.first()).await)?;
    print("describer", check_describer(&config, &services, credentials.first()).await?)?;
    print("ocr", check_ocr())?;
    print("ffmpeg", recordings::check_ffmpeg(&config, &services).await?)?;
    print("speech", recordings::check_transcriber(&config, &services, credentials.first()).await?)?;
    if let Some(model) = model {
        ensure!(!credentials.is_empty(), "to try a model, name its upstream with --upstream");
        let timeout = args.timeout.unwrap_or(config.auxiliary.vision.timeout).0;
        let substitute = image_substitute(&config, &services, &credentials[0], model).await?;
        let in_each_dialect: Vec<_> = credentials
            .into_iter()
            .map(|credentials| VisionModel { credentials, model: model.to_owned(), client_request: None, timeout })
            .collect();
        for (part, finding) in vision_test::examine(&services, &config.policy(), &in_each_dialect, &substitute).await? {
            print(part, finding)?;
        }
    }
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn parse_dialect(name: &str) -> Result<Dialect, serde_json::Error> {
    serde_json::from_value(name.into())
}

fn parse_timeout(text: &str) -> Result<ConfigDuration, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// Returns the credentials for each dialect to try, with the upstream as the proxy would find it.
async fn credentials(
    args: &Args,
    services: &Services,
    upstream: Arc<Upstream>,
    model: &str,
) -> anyhow::Result<Vec<Credentials>> {
    let upstream = locate(upstream).await;
    let key = match &args.api_key_env {
        Some(name) => Some(std::env::var(name).ok().context("--api-key-env names a variable that is not set")?),
        None => setup::usual_key(&upstream),
    };
    let with_key = |upstream: &Arc<Upstream>, dialect| Credentials::with_key(upstream.clone(), dialect, key.as_deref());
    let first = with_key(&upstream, args.api.unwrap_or(upstream.provider.dialect()));
    let upstream = services.discovery.recognise(&first, model).await;
    let dialects = args.api.map_or_else(|| agents_dialects(upstream.provider), |dialect| vec![dialect]);
    Ok(dialects.into_iter().map(|dialect| with_key(&upstream, dialect)).collect())
}

/// A server that speaks Chat often speaks the dialects of Codex and Claude Code too, and treats images differently there.
fn agents_dialects(provider: &Provider) -> Vec<Dialect> {
    let mut dialects = vec![provider.dialect()];
    if provider.dialect() == Dialect::Chat {
        dialects.extend([Dialect::Responses, Dialect::Anthropic]);
    }
    if provider.listing == Some(Listing::Ollama) {
        dialects.push(Dialect::Ollama);
    }
    dialects
}

async fn check_proxy(config: &Config) -> anyhow::Result<CheckResult> {
    let address = socket::reachable(config.address()?);
    Ok(match health::running_version(address).await {
        Ok(_) => Fine(format!("one answers on {address}; the flags that it was started with are not checked here")),
        Err(_) => Weak(format!("none answers on {address}; `pixgate` starts one, and `pixgate run` needs none")),
    })
}

async fn check_store(config: &Config, services: &Services) -> anyhow::Result<CheckResult> {
    let location = config.store_location()?;
    if location == Location::Memory {
        return Ok(Weak(
            "memory: descriptions and lessons end with the process, and paste and attach cannot work".to_owned(),
        ));
    }
    let key = Namespace::Facts.key(Digest::of(b"doctor"));
    let written = services.store.set(key, Some("{}".into())).await;
    Ok(match written.and(services.store.set(key, None).await) {
        Ok(()) => Fine(location.to_string()),
        Err(error) => {
            Broken(format!("cannot write to {location} ({error}); mend that, or set `store` to another place"))
        }
    })
}

async fn check_codecs(services: &Services) -> CheckResult {
    match NumberImage::draw(services).await {
        Ok(_) => Fine("a worker process drew an SVG".to_owned()),
        Err(error) => Broken(error.to_string()),
    }
}

fn check_fonts() -> CheckResult {
    match media::svg::system_font_count() {
        0 => Weak(
            "only the built-in DejaVu, so CJK and emoji in an SVG are passed as text; install Noto fonts to draw them"
                .to_owned(),
        ),
        count => Fine(format!("the built-in DejaVu, and {count} of the system's")),
    }
}

fn missing_keys(args: &Args, config: &Config, credentials: Option<&Credentials>) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(Credentials { upstream, .. }) = credentials
        && let Some(variable) = upstream.key_variables().first()
        && upstream.owner.is_some_and(|owner| !owner.local)
        && args.api_key_env.is_none()
        && setup::usual_key(upstream).is_none()
    {
        notes.push(format!(
            "{variable} is not set; doctor and `pixgate run --upstream` take the upstream's key from it"
        ));
    }
    let auxiliary = &config.auxiliary;
    for (section, name) in
        [("vision", &auxiliary.vision.api_key_env), ("transcription", &auxiliary.transcription.api_key_env)]
    {
        // People put the key itself in `api_key_env`, so its value is not shown.
        if name.as_ref().is_some_and(|name| std::env::var(name).unwrap_or_default().is_empty()) {
            notes.push(format!("auxiliary.{section}.api_key_env names a variable that is not set"));
        }
    }
    notes
}

async fn check_upstream(client: &Client, credentials: Option<&Credentials>) -> CheckResult {
    let Some(credentials) = credentials else {
        return Fine("none is set, so each request's key or /NAME/ picks one; --upstream checks one".to_owned());
    };
    let url = &credentials.upstream.url;
    let path = credentials.dialect.quirks().models_path;
    let Some(uri) = credentials.uri(path) else { return Broken(format!("{url} is no base URL")) };
    let answer = timeout(UPSTREAM_TIMEOUT, client.get_or_post(uri, &credentials.headers, None)).await;
    match answer {
        Ok(Ok((status, _))) if status.is_success() => {
            Fine(format!("{url} (profile {})", credentials.upstream.provider.name))
        }
        Ok(Ok((_, body))) if memchr::memmem::find(&body, b"pixgate_loop").is_some() => {
            Broken(format!("{url} is a pixgate that forwards to itself; give the provider's own URL"))
        }
        Ok(Ok((status, _))) if matches!(status.as_u16(), 401 | 403) => Weak(format!(
            "{url} answers, but wants a valid key ({status}); agents bring their own, and --api-key-env gives doctor one"
        )),
        Ok(Ok((status, _))) => Weak(format!(
            "{url} answers {status} for its list of models; check that it is the base URL that its SDK takes"
        )),
        Ok(Err(error)) => Broken(format!("cannot reach {url} ({error}); check that it runs, the URL, and HTTPS_PROXY")),
        Err(_) => Broken(format!("{url} does not answer; check that it runs, the URL, and HTTPS_PROXY")),
    }
}

async fn check_describer(
    config: &Config,
    services: &Services,
    upstream: Option<&Credentials>,
) -> anyhow::Result<CheckResult> {
    let Some(vision_model) = services.describer.vision_model(&config.describer()?, None).await else {
        return Ok(match config.describer()?.credentials {
            Some(credentials) => Broken(format!(
                "{} lists no model that sees; check that it runs and the key, or set auxiliary.vision.model",
                credentials.upstream.url
            )),
            None if config.auxiliary.vision.model.is_some() => {
                Fine("auxiliary.vision.model on each request's own upstream, which was not tried".to_owned())
            }
            None if upstream.is_some_and(|credentials| credentials.upstream.is_local()) => Weak(
                "none, since pixgate loads no second model on a local server; auxiliary.vision names one".to_owned(),
            ),
            None => Weak(
                "auto: a model on the request's own upstream, if that is not local; auxiliary.vision names one"
                    .to_owned(),
            ),
        });
    };
    let Ok(image) = NumberImage::draw(services).await else {
        return Ok(Broken("not tried, since no image could be drawn".to_owned()));
    };
    let question = "Which number is written here?";
    let answer = services.describer.answer(&vision_model, &image.original, &vision_model.recipe(), question).await;
    Ok(match answer {
        Ok(answer) if image.is_read_in(&answer) => Fine(format!("{vision_model} read a test image")),
        Ok(_) => Broken(format!(
            "{vision_model} answers, but did not read a test image; set auxiliary.vision.model to one that sees"
        )),
        Err(error) => Broken(format!("{vision_model}: {error}")),
    })
}

/// Says what `model` would get in place of images, if it turns out to be text-only.
async fn image_substitute(
    config: &Config,
    services: &Services,
    credentials: &Credentials,
    model: &str,
) -> anyhow::Result<String> {
    let describer = services.describer.vision_model(&config.describer()?, Some(credentials)).await;
    Ok(match describer {
        Some(describer) if describer.model != model => format!("descriptions from {describer}"),
        _ if find_tesseract().is_some() => {
            "only the text that tesseract reads, until auxiliary.vision names a describer".to_owned()
        }
        _ => "only a note, until auxiliary.vision names a describer or tesseract is installed".to_owned(),
    })
}

fn check_ocr() -> CheckResult {
    match find_tesseract() {
        Some(tesseract) => Fine(tesseract.path().display().to_string()),
        None => Weak(
            "no tesseract on PATH; with it, text-only models get an image's text when no describer is at hand"
                .to_owned(),
        ),
    }
}
