//! Finds out which user of this machine is at the other end of a connection.

use std::net::SocketAddr;

use tokio::{net::TcpStream, sync::OnceCell, task::spawn_blocking};

/// The system's table of sockets can change while it is read, and then an entry may be missed.
const LOOKUPS: usize = 3;

/// The client's end of a connection.
pub struct Peer {
    ends: Option<Ends>,
    is_own_user: OnceCell<Option<bool>>,
}

#[derive(Clone, Copy)]
struct Ends {
    client: SocketAddr,
    proxy: SocketAddr,
}

impl Peer {
    pub fn of(stream: &TcpStream) -> Self {
        let ends = stream.peer_addr().and_then(|client| Ok(Ends { client, proxy: stream.local_addr()? }));
        Self { ends: ends.ok(), is_own_user: OnceCell::new() }
    }

    /// Whether the client runs as the proxy's user or as root. It is `None` on a system that lists no sockets.
    pub async fn is_own_user(&self) -> Option<bool> {
        let Some(ends) = self.ends else { return Some(false) };
        let look_up = move || (0..LOOKUPS).map(|_| is_own_user(ends)).find(|&found| found != Some(false));
        let answer = || async { spawn_blocking(look_up).await.ok().flatten().unwrap_or(Some(false)) };
        *self.is_own_user.get_or_init(answer).await
    }
}

/// Returns `None` if the system lists no sockets, as WSL 1 does not.
#[cfg(target_os = "linux")]
fn is_own_user(ends: Ends) -> Option<bool> {
    use procfs::net::{tcp, tcp6};

    let sockets: Vec<_> = [tcp(), tcp6()].into_iter().flatten().flatten().collect();
    let own_user = rustix::process::geteuid().as_raw();
    // A socket that its process has closed has no inode, and is listed as root's.
    let mut open = sockets.iter().filter(|socket| socket.inode != 0).peekable();
    open.peek()?;
    let client =
        open.find(|socket| is_same(socket.local_address, ends.client) && is_same(socket.remote_address, ends.proxy));
    Some(client.is_some_and(|socket| [own_user, 0].contains(&socket.uid)))
}

/// These systems tell a socket's process, and keep from us what belongs to another user. Returns `None` if they do not
/// even tell about the proxy itself.
#[cfg(any(target_os = "macos", windows))]
fn is_own_user(ends: Ends) -> Option<bool> {
    use listeners::{Protocol, SocketState};
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    let sockets = listeners::get_all().ok()?;
    let process_at = |address| {
        let mut open = sockets.iter().filter(|it| it.protocol == Protocol::TCP && it.state == SocketState::Established);
        Some(open.find(|socket| is_same(socket.socket, address))?.process.pid)
    };
    let Some(client) = process_at(ends.client) else { return process_at(ends.proxy).map(|_| false) };

    let processes = [std::process::id(), client].map(Pid::from_u32);
    let mut system = System::new().ok()?;
    let only_user = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&processes), false, only_user);
    let [own_user, client_user] = processes.map(|process| system.process(process)?.user_id());
    Some(client_user == Some(own_user?))
}

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
fn is_own_user(_: Ends) -> Option<bool> {
    None
}

/// An IPv6 socket lists an IPv4 address in its mapped form.
fn is_same(one: SocketAddr, other: SocketAddr) -> bool {
    one.port() == other.port() && one.ip().to_canonical() == other.ip().to_canonical()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_client_is_known_only_while_it_holds_its_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (accepted, address) = listener.accept().unwrap();
        let ends = Ends { client: address, proxy: accepted.local_addr().unwrap() };
        assert!((0..LOOKUPS).any(|_| is_own_user(ends) == Some(true)));
        drop(client);
        assert_eq!(is_own_user(ends), Some(false));
    }
}
