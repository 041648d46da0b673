//! `pixgate health`.

use std::{net::SocketAddr, path::Path, process::ExitCode, time::Duration};

use anyhow::Context;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{log::Log, setup, socket::reachable};

const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: u64 = 4096;

/// Exits with 0 if a running proxy is healthy, for containers that have no shell or curl
#[derive(clap::Args)]
#[command(after_help = "Example:\n  HEALTHCHECK CMD [\"/pixgate\", \"health\"]")]
pub struct Args {
    /// The address that the proxy listens on [default: as for serve]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub async fn run(args: Args, file: Option<&Path>) -> anyhow::Result<ExitCode> {
    let config = setup::configure(file, &[("listen", &args.listen)], Log::Command)?.config;
    let address = reachable(config.address()?);
    running_version(address).await?;
    Ok(ExitCode::SUCCESS)
}

/// Returns the version of the proxy that answers at `address`.
pub async fn running_version(address: SocketAddr) -> anyhow::Result<String> {
    let check = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET /_pixgate/healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").await?;
        let mut response = String::new();
        stream.take(MAX_RESPONSE_BYTES).read_to_string(&mut response).await?;
        let version = response.lines().find_map(|line| line.strip_prefix("server: pixgate/"));
        version
            .filter(|_| response.starts_with("HTTP/1.1 200"))
            .map(str::to_owned)
            .context("something else answers there")
    };
    timeout(TIMEOUT, check)
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .with_context(|| format!("no healthy pixgate on {address}"))
}
