//! `pixgate rewrite`.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;

use super::{log::Log, setup};
use crate::{
    domain::{
        dialect::{Dialect, Endpoint, RecentCalls},
        json::{ScanError, ScannedJson},
        report::Report,
    },
    pipeline::{self, RequestContext, Rewritten},
    services::{
        http::Credentials,
        memory_limit::{Allowance, MemoryLimit},
        observer::Observer,
    },
    util::text,
};

/// Shows what would be sent for a saved request body, without sending it
///
/// The new body goes to standard output, and what happened to each image to standard error. Images for a text-only
/// model are really described, if auxiliary.vision names a model.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  pixgate rewrite request.json > rewritten.json\n  pixgate rewrite --upstream anthropic - < request.json"
)]
pub struct Args {
    /// The JSON body, in any dialect; - is standard input
    file: PathBuf,

    #[command(flatten)]
    upstream: setup::UpstreamFlags,

    /// The model, for dialects that name it in the path
    #[arg(long)]
    model: Option<String>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let config = setup::configure(config_file, &[], Log::Command)?.config;
    let json = read(&args.file, config.limits.max_request_bytes).with_context(|| args.file.display().to_string())?;
    let Some(dialect) = Dialect::detect(json.root()) else {
        bail!("{} is JSON, but no request body: it has no messages, input, contents or prompt", args.file.display())
    };
    let upstream = args.upstream.resolve_or_nowhere(&config)?;
    let services = setup::services(&config)?;
    let settings = setup::settings(&config, &services)?;

    let credentials = Credentials::for_dry_run(upstream.clone(), dialect);
    let endpoint = Endpoint { dialect, model: args.model, counts_tokens: false };
    let allowance =
        Allowance::new(MemoryLimit::new(usize::MAX, Duration::ZERO).reservation(), config.limits.max_request_bytes);
    let context = || RequestContext {
        settings: settings.clone(),
        credentials: credentials.clone(),
        endpoint: endpoint.clone(),
        subagent: false,
        whole_history: true,
        recent_calls: RecentCalls::default(),
        allowance: allowance.clone(),
        observer: Observer::default(),
    };
    let (new_body, report) = if upstream.enabled
        && let Some(batch) = pipeline::rewrite_batch(&services, dialect, &json, context).await?
    {
        (batch.body, Some(batch.report))
    } else if upstream.enabled
        && let Some(request) = pipeline::scan(&services, dialect, &json, context).await
    {
        let lesson = services.lessons.about(request.scope()).await.lesson();
        let Rewritten { body, report, .. } = pipeline::rewrite(&services, &request, &lesson).await?;
        (body, Some(report))
    } else {
        (None, None)
    };

    // A closed standard error must not cost the body: the command would end with no output, and count that as success.
    let _ = print_report(report.as_ref(), dialect, args.json);
    let body = new_body.unwrap_or_else(|| json.text().clone().into());
    let mut stdout = io::stdout();
    for slice in body.into_slices() {
        stdout.write_all(&slice)?;
    }
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print_report(report: Option<&Report>, dialect: Dialect, as_json: bool) -> io::Result<()> {
    let mut stderr = io::stderr();
    if as_json {
        return writeln!(stderr, "{}", serde_json::to_string(&report)?);
    }
    let Some(report) = report else {
        return writeln!(stderr, "{dialect}: no attachment to look at, so nothing changes");
    };
    for file in &report.files {
        writeln!(stderr, "{file}")?;
    }
    for image in &report.images {
        writeln!(stderr, "{image}")?;
    }
    writeln!(stderr, "{report}")
}

fn read(path: &Path, limit: usize) -> anyhow::Result<ScannedJson> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(fs::File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)? > limit {
        bail!("it is larger than limits.max_request_bytes ({limit} bytes)");
    }
    // PowerShell's `>` writes UTF-16, in which every ASCII character has a zero byte.
    let text = if bytes.iter().take(4).any(|&byte| byte == 0) {
        text::decode(&bytes).into_owned().into()
    } else {
        Bytes::from(bytes)
    };
    ScannedJson::scan(text.clone()).map_err(|error| match error {
        ScanError::Syntax { offset } => {
            anyhow!("{error}, on line {}", 1 + memchr::memchr_iter(b'\n', &text[..offset]).count())
        }
        ScanError::TooComplex => error.into(),
    })
}
