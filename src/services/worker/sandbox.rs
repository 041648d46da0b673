//! Confines a worker with Landlock, so that a file that exploits a parser can read nothing but fonts and reach nobody.
//! ffmpeg and tesseract can read their input and their own installation in place of the fonts.
//!
//! Landlock needs no privileges. A kernel enforces as much as it knows: files from Linux 5.13 and TCP from 6.7, and
//! signals, Unix sockets and UDP in later versions. On a kernel without Landlock the worker runs unconfined.

use std::{
    env,
    path::{Path, PathBuf},
};

use fontconfig_parser::FontConfig;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};

/// The newest set of restrictions that the `landlock` crate knows.
const NEWEST: ABI = ABI::V10;

/// These hold fonts, fontconfig's files, or the targets of the links that distributions put among those.
const SYSTEM_FONT_PATHS: [&str; 6] =
    ["/etc/fonts", "/usr/share/fontconfig", "/usr/share/fonts", "/usr/local/share/fonts", "/nix/store", "/gnu/store"];

/// These hold programs and the libraries and data that they load, and nothing of any user's.
const SYSTEM_PROGRAM_PATHS: &str = "/bin /lib /lib32 /lib64 /usr/bin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/share \
    /usr/local/lib /usr/local/lib64 /usr/local/share/tessdata /nix/store /gnu/store /home/linuxbrew/.linuxbrew \
    /etc/ld.so.cache /dev/null /dev/urandom /proc/cpuinfo /sys/devices/system/cpu";

/// The folders beside a program's own that it loads from. `share` is left out, since `~/.local/share` holds keys.
const PREFIX_PATHS: [&str; 3] = ["lib", "lib64", "share/tessdata"];

/// Confines the calling thread, and every thread that it starts from now on.
pub fn enter() {
    // A worker that cannot be confined is still better than parsing in the proxy, or than no conversion.
    let _ = confine_to(&font_paths(), &[]);
}

pub fn enter_without_files() {
    let _ = confine_to(&[], &[]);
}

/// Confines the calling thread, and the `program` that it is about to become.
pub fn enter_for_program(program: &Path, input: Option<PathBuf>) {
    let mut installed: Vec<_> = SYSTEM_PROGRAM_PATHS.split_whitespace().map(PathBuf::from).collect();
    let program = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    installed
        .extend(program.ancestors().nth(2).into_iter().flat_map(|prefix| PREFIX_PATHS.map(|path| prefix.join(path))));
    installed.push(program);
    for variable in ["LD_LIBRARY_PATH", "TESSDATA_PREFIX"].into_iter().filter_map(env::var_os) {
        installed.extend(env::split_paths(&variable).filter(|path| path.is_absolute()));
    }
    let _ = confine_to(input.as_slice(), &installed);
}

fn confine_to(readable: &[PathBuf], executable: &[PathBuf]) -> Result<RulesetStatus, RulesetError> {
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .handle_access(AccessNet::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(executable, AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::Execute))?
        .restrict_self()?;
    Ok(status.ruleset)
}

/// The folders in which `fontdb` will look for fonts, and the configuration files that name them.
///
/// Finding the fonts themselves takes far longer and is seldom needed, so that happens later, inside the sandbox.
fn font_paths() -> Vec<PathBuf> {
    let home = env::var_os("HOME").map(PathBuf::from);
    let in_home = |path: &Path| home.as_ref().map(|home| home.join(path));
    let config_home = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| in_home(Path::new(".config")));
    let user_config = config_home.map(|folder| folder.join("fontconfig"));

    let mut paths: Vec<PathBuf> = SYSTEM_FONT_PATHS.iter().map(PathBuf::from).collect();
    paths.extend([".fonts", ".local/share/fonts"].iter().filter_map(|path| in_home(Path::new(path))));
    paths.extend(user_config.clone());

    let config_files = match env::var_os("FONTCONFIG_FILE") {
        Some(file) => vec![PathBuf::from(file)],
        None => {
            let system = ["/etc/fonts/local.conf", "/etc/fonts/fonts.conf"].map(PathBuf::from);
            user_config.map(|folder| folder.join("fonts.conf")).into_iter().chain(system).collect()
        }
    };
    let mut config = FontConfig::default();
    for file in &config_files {
        let _ = config.merge_config(file);
    }
    paths.extend(config.config_files);
    for folder in config.dirs {
        match folder.path.strip_prefix("~") {
            Ok(relative) => paths.extend(in_home(relative)),
            Err(_) => paths.push(folder.path),
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        io::ErrorKind::PermissionDenied,
        net::{TcpListener, TcpStream, UdpSocket},
        thread,
    };

    use super::*;

    #[test]
    fn a_confined_thread_reads_fonts_and_nothing_else() {
        let (fonts, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (font, secret) = (fonts.path().join("font.ttf"), other.path().join("secret"));
        fs::write(&font, "font").unwrap();
        fs::write(&secret, "secret").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();

        let confined = || {
            let status = confine_to(&[fonts.path().to_owned(), "/no/such/folder".into()], &[]).unwrap();
            assert_eq!(fs::read_to_string(&font).unwrap(), "font");
            if status == RulesetStatus::NotEnforced {
                return eprintln!("this kernel has no Landlock");
            }
            assert_eq!(fs::read(&secret).unwrap_err().kind(), PermissionDenied);
            assert_eq!(fs::write(&font, "changed").unwrap_err().kind(), PermissionDenied);
            if status == RulesetStatus::PartiallyEnforced {
                return eprintln!("this kernel's Landlock may not cover the network");
            }
            assert_eq!(TcpStream::connect(listener.local_addr().unwrap()).unwrap_err().kind(), PermissionDenied);
            assert_eq!(receiver.send_to(b"x", receiver.local_addr().unwrap()).unwrap_err().kind(), PermissionDenied);
        };
        thread::scope(|scope| scope.spawn(confined).join().unwrap());
    }
}
