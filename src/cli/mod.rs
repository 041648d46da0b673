//! The command line. Each command has a module with its `Args` and a `run` function.

mod attach;
mod clipboard;
mod doctor;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod free_memory;
mod health;
pub mod log;
mod log_file;
mod mcp;
mod models;
mod paste;
mod prepare_recording;
mod reload;
mod rewrite;
mod run;
mod save;
mod serve;
mod service;
mod setup;
mod signals;
mod socket;
mod stats;
mod store;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{CommandFactory, Parser, Subcommand, error::ContextKind};

use crate::services::worker;

/// A local reverse proxy that makes every attachment in an LLM request acceptable, affordable and readable.
///
/// Without a command, it serves. Flags beat PIXGATE_* variables, which beat the config file.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  pixgate\n  OPENAI_BASE_URL=http://127.0.0.1:7494/v1 python my_agent.py\n  pixgate run -- codex"
)]
struct Cli {
    /// The config file [default: config.yaml in pixgate's config folder, if it is there]
    #[arg(long, global = true, env = "PIXGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    serve: serve::Flags,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Run(run::Args),
    Rewrite(rewrite::Args),
    Paste(paste::Args),
    Attach(attach::Args),
    Save(save::Args),
    Mcp(mcp::Args),
    Doctor(doctor::Args),
    Models(models::Args),
    Stats(stats::Args),
    Store(store::Args),
    Service(service::Args),
    Health(health::Args),
    /// Prints a completion script for a shell
    #[command(after_help = "Example:\n  pixgate completions bash > ~/.local/share/bash-completion/completions/pixgate")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = worker::COMMAND, hide = true)]
    Worker,
    #[command(name = worker::confined::COMMAND, hide = true)]
    Confined {
        job: String,
    },
}

/// Runs the command line. A worker process calls `limit_memory` to cap its own allocations; it is passed in because the
/// global allocator belongs to the binary.
pub fn main(limit_memory: fn(usize)) -> ExitCode {
    match parse().and_then(|cli| run(cli, limit_memory)) {
        Ok(code) => code,
        // A reader that closes the pipe early, as in `pixgate rewrite FILE | head`, is not a failure.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "pixgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Exits after printing help or a mistake in the arguments, unless the command is an agent's name.
fn parse() -> anyhow::Result<Cli> {
    Cli::try_parse().map_err(|error| match error.get(ContextKind::InvalidSubcommand).map(ToString::to_string) {
        Some(name) if run::is_agent(&name) => {
            anyhow::anyhow!("to start {name} behind pixgate, type `pixgate run -- {name}`")
        }
        _ => error.exit(),
    })
}

fn run(cli: Cli, limit_memory: fn(usize)) -> anyhow::Result<ExitCode> {
    let file = cli.config.as_deref();
    match cli.command {
        None => block_on(serve::run(serve::Args { flags: cli.serve, log_file: None }, file)),
        Some(Command::Serve(args)) => {
            block_on(serve::run(serve::Args { flags: args.flags.or(cli.serve), ..args }, file))
        }
        Some(_) if cli.serve.are_given() => {
            anyhow::bail!("--listen, --upstream and --profile go after the command that takes them")
        }
        Some(Command::Run(args)) => block_on(run::run(args, file)),
        Some(Command::Rewrite(args)) => block_on(rewrite::run(args, file)),
        Some(Command::Paste(args)) => block_on(paste::run(args, file)),
        Some(Command::Attach(args)) => block_on(attach::run(args, file)),
        Some(Command::Save(args)) => block_on(save::run(args, file)),
        Some(Command::Mcp(args)) => block_on(mcp::run(args, file)),
        Some(Command::Doctor(args)) => block_on(doctor::run(args, file)),
        Some(Command::Models(args)) => block_on(models::run(args, file)),
        Some(Command::Stats(args)) => block_on(stats::run(args, file)),
        Some(Command::Store(args)) => block_on(store::run(args, file)),
        Some(Command::Service(args)) => block_on(service::run(args, file)),
        Some(Command::Health(args)) => block_on(health::run(args, file)),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "pixgate", &mut script);
            io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Command::Confined { job }) => Ok(worker::confined::run(&job, limit_memory).map(|()| ExitCode::SUCCESS)?),
        Some(Command::Worker) => Ok(worker::serve(limit_memory).map(|()| ExitCode::SUCCESS)?),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    free_memory::share_one_arena();
    // All socket I/O runs on one thread, because handing a request to another thread adds more latency than it saves.
    // Heavy work runs on blocking threads or in worker processes.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Pending writes to the store get a moment to finish. The wait is bounded because a thread may be blocked on
    // standard input.
    runtime.shutdown_timeout(Duration::from_millis(500));
    log::flush();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(example.contains("Example") && example.contains("pixgate"), "{}", command.get_name());
            commands.extend(command.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
        }
    }
}
