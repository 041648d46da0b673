//! `pixgate service` has the platform's service manager start the proxy at login, as the user.
//!
//! The manager's own file holds only two paths: the binary's, and that of a private [`Launch`] file with everything else.

mod definition;
mod launch;
mod manager;

use std::{
    env, fs,
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use clap::Subcommand;
use tokio::time::sleep;

use self::{launch::Launch, manager::Manager};
use super::{health, log::Log, log_file, serve, setup, socket};
use crate::{config::state_folder, util::paths};

const LOG_NAME: &str = "service.log";

const START_TIMEOUT: Duration = Duration::from_secs(15);

/// npx and uvx run a package from folders with these names, which they later delete.
const CACHE_FOLDERS: [&str; 2] = ["_npx", "archive-v0"];

/// Runs the proxy at login, as you and without root
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pixgate service install\n  pixgate service status")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Installs the service and starts it, or restarts it with new flags and variables
    ///
    /// The service keeps the flags, and those of this shell's variables that pixgate reads, in a file that only you can
    /// read. It follows the config file as `pixgate serve` does.
    #[command(after_help = "Example:\n  pixgate service install --upstream ollama\n  pixgate service install --print")]
    Install {
        #[command(flatten)]
        flags: serve::Flags,

        /// Print the service manager's file, and install nothing
        #[arg(long)]
        print: bool,

        /// The service manager whose file to print [default: this platform's]
        #[arg(long, requires = "print")]
        manager: Option<Manager>,
    },
    /// Says whether the service is installed and answers; exits with 0 if it does
    #[command(after_help = "Example:\n  pixgate service status")]
    Status,
    /// Stops the service and removes it; the config and the store stay
    #[command(after_help = "Example:\n  pixgate service uninstall")]
    Uninstall,
    /// The service manager runs this.
    #[command(hide = true)]
    Run { launch_file: PathBuf },
}

pub async fn run(args: Args, config_file: Option<&Path>) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::Install { flags, print, manager } => {
            let service = Service::new(manager.unwrap_or(Manager::NATIVE))?;
            let launch = Launch::capture(&setup::configure(config_file, &flags.by_key(), Log::Command)?)?;
            if print {
                io::stdout().write_all(service.definition()?.as_bytes())?;
            } else {
                service.install(launch).await?;
            }
        }
        Action::Status => return Service::new(Manager::NATIVE)?.status().await,
        Action::Uninstall => Service::new(Manager::NATIVE)?.uninstall().await?,
        Action::Run { launch_file } => launch::run(&launch_file).await.inspect_err(|error| {
            // Neither launchd nor Task Scheduler keeps standard error.
            if let Ok(mut log) = log_file::open(&launch_file.with_file_name(LOG_NAME)) {
                let _ = writeln!(log, "pixgate: {error:#}");
            }
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

struct Service {
    manager: Manager,
    /// The folder of pixgate's own files for the service.
    folder: PathBuf,
    definition_file: PathBuf,
}

impl Service {
    fn new(manager: Manager) -> anyhow::Result<Self> {
        let folder = state_folder().context("a service needs a home folder")?.join("service");
        Ok(Self { manager, definition_file: manager.definition_file(&folder)?, folder })
    }

    async fn install(&self, mut launch: Launch) -> anyhow::Result<()> {
        let definition = self.definition()?;
        let address = launch.address()?;
        self.manager.check_available().await?;
        // The port is checked first, so that a mistake does not stop a service that works.
        if let Err(in_use) = socket::listen(address)
            && self.check_running(&launch).await.is_err()
        {
            return Err(in_use);
        }
        self.stop().await?;
        poll_until_ok(START_TIMEOUT, async || socket::listen(address)).await?;

        launch.log_file = self.log_file();
        launch.write(&self.launch_file())?;
        if self.manager == Manager::TaskScheduler {
            // The copy stays locked until the previous service has exited.
            let copy = async || Ok(fs::copy(env::current_exe()?, self.program()?)?);
            poll_until_ok(START_TIMEOUT, copy).await.context("cannot copy the binary for the service")?;
        }
        paths::create_private_parent(&self.definition_file)
            .and_then(|()| fs::write(&self.definition_file, self.manager.encode(&definition)))
            .with_context(|| format!("cannot write {}", self.definition_file.display()))?;
        self.manager.start(&self.definition_file).await?;

        let address = socket::reachable(address);
        if poll_until_ok(START_TIMEOUT, async || health::running_version(address).await).await.is_err() {
            bail!("the service is installed, but does not answer on {address}; its log: {}", self.log());
        }
        self.print_status(&launch, &format!("running on http://{address}, and starts at login"))?;
        if self.program()?.iter().any(|folder| CACHE_FOLDERS.iter().any(|name| folder == *name)) {
            let advice = "this binary is in a cache that may be emptied; install pixgate, and then the service again";
            writeln!(io::stderr(), "pixgate: warning: {advice}")?;
        }
        Ok(())
    }

    async fn status(&self) -> anyhow::Result<ExitCode> {
        if !self.definition_file.exists() {
            writeln!(io::stdout(), "The service is not installed. `pixgate service install` installs it.")?;
            return Ok(ExitCode::FAILURE);
        }
        let launch = Launch::read(&self.launch_file())?;
        let (state, code) = match self.check_running(&launch).await {
            Ok((address, version)) if version != env!("CARGO_PKG_VERSION") => {
                let advice = "`pixgate service install` restarts it with this version";
                (format!("running on http://{address}, but as version {version}; {advice}"), ExitCode::SUCCESS)
            }
            Ok((address, _)) => (format!("running on http://{address}"), ExitCode::SUCCESS),
            Err(error) => (format!("installed, but {error:#}"), ExitCode::FAILURE),
        };
        self.print_status(&launch, &state)?;
        Ok(code)
    }

    /// Returns the address at which the service answers, and its version.
    async fn check_running(&self, launch: &Launch) -> anyhow::Result<(SocketAddr, String)> {
        let address = socket::reachable(launch.address().context("its config is broken")?);
        let version = health::running_version(address).await?;
        if !self.manager.is_active().await {
            bail!("not running; the pixgate on {address} was started in another way");
        }
        Ok((address, version))
    }

    async fn uninstall(&self) -> anyhow::Result<()> {
        if !self.definition_file.exists() && !self.launch_file().exists() {
            return Ok(writeln!(io::stdout(), "The service is not installed.")?);
        }
        self.stop().await?;
        self.manager.remove(&self.definition_file).await?;
        // On Windows the binary in it stays locked for a moment.
        poll_until_ok(START_TIMEOUT, async || Ok(ignore_missing(fs::remove_dir_all(&self.folder))?)).await?;
        Ok(writeln!(io::stdout(), "The service is stopped and removed. The config and the store are kept.")?)
    }

    async fn stop(&self) -> anyhow::Result<()> {
        if self.manager == Manager::TaskScheduler {
            // The task ends its proxy and itself once this file is gone.
            ignore_missing(fs::remove_file(self.launch_file()))?;
        }
        self.manager.stop().await;
        Ok(())
    }

    fn print_status(&self, launch: &Launch, state: &str) -> io::Result<()> {
        let mut stdout = io::stdout();
        writeln!(stdout, "The service is {state}.")?;
        writeln!(stdout, "  Definition: {}", self.definition_file.display())?;
        writeln!(stdout, "  Log:        {}", self.log())?;
        let names: Vec<_> = launch.variables.keys().map(String::as_str).collect();
        writeln!(stdout, "  Variables:  {}, in {}", names.join(" "), self.launch_file().display())
    }

    fn definition(&self) -> anyhow::Result<String> {
        self.manager.definition(&self.program()?, &self.launch_file())
    }

    /// Returns a path that still names pixgate after an upgrade.
    fn program(&self) -> anyhow::Result<PathBuf> {
        // Windows locks a running program's file, which would make every upgrade fail. So the service runs a copy.
        if self.manager == Manager::TaskScheduler {
            return Ok(self.folder.join("pixgate.exe"));
        }
        // Homebrew and Nix keep each version in a folder of its own, and only the link on PATH lasts.
        let running = env::current_exe().and_then(fs::canonicalize).context("cannot find pixgate's own binary")?;
        let is_running =
            |path: &PathBuf| path.is_absolute() && fs::canonicalize(path).is_ok_and(|file| file == running);
        let on_path = which::which_all("pixgate").into_iter().flatten().find(is_running);
        Ok(on_path.unwrap_or(running))
    }

    fn launch_file(&self) -> PathBuf {
        self.folder.join("launch.json")
    }

    /// Only systemd keeps a log of its own.
    fn log_file(&self) -> Option<PathBuf> {
        (self.manager != Manager::Systemd).then(|| self.folder.join(LOG_NAME))
    }

    fn log(&self) -> String {
        self.log_file().map_or_else(|| "journalctl --user --unit pixgate".to_owned(), |file| file.display().to_string())
    }
}

/// Returns the first success of `attempt`, or its last error once `time_limit` is up.
async fn poll_until_ok<T>(time_limit: Duration, attempt: impl AsyncFn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < time_limit => sleep(Duration::from_millis(100)).await,
            outcome => return outcome,
        }
    }
}

fn ignore_missing(removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
