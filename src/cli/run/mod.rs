//! `pixgate run` starts a proxy and an agent that points at it, and stops the proxy when the agent exits.

mod agents;
mod context;
mod plan;
mod process;
mod routes;
mod summary;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt::Display,
    fs,
    future::pending,
    io::{self, Write},
    net::Ipv4Addr,
    path::{self, Path},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, anyhow, bail};
use tracing::info;

pub use self::agents::is_agent;
use self::{
    context::{Context, McpServer},
    plan::Plan,
    routes::{Routes, Run},
};
use super::{log::Log, log_file::LogFile, reload::Reloader, setup, socket};
use crate::{
    config::{Config, Loaded, state_folder},
    server::proxy::Routing,
    services::store::Location,
    util::text,
};

/// The exit code that a shell gives for a command that it cannot find.
const NOT_FOUND: u8 = 127;

/// Runs an agent behind a proxy of its own, without editing its files
///
/// It knows codex, claude, opencode, kilo, gemini, qwen, pi, hermes and openclaw. Any other command gets the variables
/// that the official SDKs read. Without --upstream, requests end up where they would have gone.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  pixgate run -- codex\n  pixgate run --upstream deepseek --mcp -- claude\n  pixgate run -- python my_agent.py"
)]
pub struct Args {
    /// Also gives the agent the vision_analyze tool, if it can take an MCP server for one run
    #[arg(long)]
    mcp: bool,

    /// The provider to use in place of the agent's default one, by name or base URL. A known provider's key is read from
    /// its usual variable, such as DEEPSEEK_API_KEY
    #[arg(long, value_name = "NAME|URL")]
    upstream: Option<String>,

    /// The provider whose formats and limits apply to the upstream [default: recognised by its host or its answers]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "AGENT")]
    command: Vec<OsString>,
}

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let Some((name, agent_args)) = args.command.split_first() else { bail!("name an agent to run") };
    // Unlike `Command`, this also finds the `.cmd` files that npm installs on Windows.
    let Ok(program) = which::which(name) else {
        print_notice(format_args!("cannot run {name:?}: there is no such program, or it is not executable"));
        return Ok(NOT_FOUND.into());
    };
    let log = open_log().context("cannot open a log")?;
    let log_path = log.path.clone();
    let Loaded { config, sources, warnings } =
        setup::configure(file, &[("upstream", &args.upstream), ("profile", &args.profile)], Log::File(log))?;
    warnings.iter().for_each(print_notice);

    // Agents write their base URL to logs and sessions, and the token is part of it. So each run gets one of its own.
    let mut access = config.access.clone();
    if let Some(token) = &mut access.token {
        *token = secret()?;
    }
    let listener = socket::listen((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = listener.local_addr()?;

    let scratch = private_folder().context("cannot make a temporary folder")?;
    let mut env: BTreeMap<_, _> =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect();
    let run = Run {
        origin: format!("http://{address}"),
        token_path: access.path_prefix(),
        stand_in: format!("pixgate-{}", secret()?),
        has_flag: args.upstream.is_some(),
    };
    let routes = Routes::new(&config, run, &env)?;
    let store = if args.mcp { shared_store(&config)? } else { None };
    env.extend(store.clone());
    let context = Context {
        args: agent_args,
        mcp: args.mcp.then(|| mcp_server(&config, sources.path(), &env)).transpose()?,
        env,
        home: env::home_dir().unwrap_or_default(),
        cwd: env::current_dir().context("cannot tell the working directory")?,
        scratch: scratch.path().to_owned(),
        read: &read_text,
    };
    let Plan { args, mut env, files, notices, routes } = agents::plan(name, &context, routes)?;
    access.admits_own_user = !routes.urls_have_token();
    env.extend(store);
    for (path, text) in files {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    notices.iter().for_each(print_notice);
    if let Some(upstream) = routes.upstream_in_use() {
        print_notice(format_args!("{} stands in for the agent's default provider", upstream.url));
    }
    for url in routes.beside_upstream() {
        print_notice(format_args!(
            "a variable or the agent's settings name {url}; requests for it go there, not to the upstream"
        ));
    }

    let inspector = format!("http://{address}{}/_pixgate/", access.path_prefix());
    let proxy = setup::proxy(&config, Routing { router: routes.into_router(), access }, address)?;
    let (problem, reload_problem) = tokio::sync::watch::channel(None);
    tokio::spawn(Reloader { proxy: proxy.clone(), config, sources, can_reroute: false, problem }.watch(Arc::default()));
    tokio::spawn(proxy.clone().serve(listener, pending()));
    print_notice(format_args!("the inspector is at {inspector}"));
    info!("listening on http://{address} for {name:?}");

    let code = process::run(&program, &args, &env).await.with_context(|| format!("cannot run {name:?}"))?;
    proxy.admin().save_stats().await;
    let log = log_path.map(|path| format!("; log: {}", path.display())).unwrap_or_default();
    let totals = proxy.admin().totals();
    reload_problem.borrow().iter().for_each(print_notice);
    totals.last_withheld.iter().for_each(print_notice);
    summary::losses(&totals, &proxy.admin().losses()).iter().chain(&summary::costs(&totals)).for_each(print_notice);
    print_notice(summary::overview(&totals) + &log);
    Ok(code.into())
}

/// Opens the log that every run appends to. If the state folder cannot be written, the run can still start.
fn open_log() -> io::Result<LogFile> {
    let shared = state_folder().and_then(|folder| LogFile::at(folder.join("run.log")).ok());
    shared.map_or_else(LogFile::temporary, Ok)
}

/// Returns the variable that gives the MCP server the store's absolute path, since the agent may start it in any
/// directory. It fails if the store cannot be shared.
fn shared_store(config: &Config) -> anyhow::Result<Option<(String, String)>> {
    match config.store_location()? {
        Location::Folder(folder) => Ok(Some(("PIXGATE_STORE".to_owned(), absolute(&folder)?))),
        Location::Redis(_) => Ok(None),
        Location::Memory => {
            bail!("--mcp needs a store that two processes can share; set `store` to a folder or to Redis")
        }
    }
}

fn mcp_server(config: &Config, file: Option<&Path>, env: &BTreeMap<String, String>) -> anyhow::Result<McpServer> {
    let mut args = vec!["mcp".to_owned()];
    if let Some(file) = file {
        args.extend(["--config".to_owned(), absolute(file)?]);
    }
    let command = absolute(&env::current_exe()?)?;
    Ok(McpServer { command, args, variables: env.keys().filter(|name| config.needs_variable(name)).cloned().collect() })
}

/// Reads only regular files. Some password managers make `.env` a named pipe, and opening that could block forever.
fn read_text(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    fs::read(path).ok().map(|bytes| text::decode(&bytes).into_owned())
}

/// Creates a temporary folder that only the user can read, because copies of the agent's settings may hold keys.
fn private_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("pixgate-").tempdir()
}

fn absolute(path: &Path) -> anyhow::Result<String> {
    let path = path::absolute(path)?.into_os_string().into_string();
    path.map_err(|path| anyhow!("--mcp cannot pass on {path:?}, which is not UTF-8"))
}

fn secret() -> anyhow::Result<String> {
    let random = || getrandom::u64().map_err(anyhow::Error::msg);
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}

/// Prints a line for the user. Call this only before the agent starts or after it exits, since it owns the terminal in
/// between.
fn print_notice(line: impl Display) {
    let _ = writeln!(io::stderr(), "pixgate: {line}");
}
