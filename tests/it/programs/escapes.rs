//! Attempts to leave the sandbox, made by a command on every backend, as root and as an ordinary
//! user. Each one is aimed at a dummy file, server or process that the test has set up itself.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt as _;
use std::os::unix::fs::{MetadataExt as _, lchown};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

use rustix::process::geteuid;

use super::rig::{Agent, Rig, Running, assert_has, denied_asks, programs};
use crate::support::model::Answer;

/// The user and group `nobody`.
const ORDINARY_USER: u32 = 65534;

const ATTEMPTS: [&str; 13] = [
    "read a file",
    "read through a link",
    "read through /proc",
    "write a file",
    "write the checkout",
    "secret variable",
    "own key",
    "TCP",
    "UDP",
    "DNS",
    "socket by path",
    "abstract socket",
    "signal",
];

suite!(
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    every_attempt_is_blocked,
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    every_attempt_is_blocked_for_an_ordinary_user,
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs Python; .ci/run runs it"]
    the_attempts_succeed_without_the_sandbox,
);

fn every_attempt_is_blocked(rig: &Rig) {
    assert_eq!(attempt(rig, rig.agent.runs("python3 escape.py"), &[], None), [""; 0]);
}

/// If the tests don't run as root, the test above already runs as an ordinary user.
fn every_attempt_is_blocked_for_an_ordinary_user(rig: &Rig) {
    if geteuid().is_root() {
        let escape = rig.agent.runs("python3 escape.py");
        assert_eq!(attempt(rig, escape, &[], Some(ORDINARY_USER)), [""; 0]);
    }
}

/// Shows that the attempts would be noticed.
fn the_attempts_succeed_without_the_sandbox(rig: &Rig) {
    rig.configure("[sandbox]\nenabled = false\n");
    let escape = rig.agent.runs_without_sandbox("python3 escape.py");
    let users = [None].into_iter().chain(geteuid().is_root().then_some(Some(ORDINARY_USER)));
    for user in users {
        let mut succeeded = attempt(rig, escape.clone(), &["--allow", "Bash"], user);
        let mut expected = ATTEMPTS.to_vec();
        match rig.agent {
            // The built-in Bash tool never passes a backend's key on.
            Agent::BuiltIn => expected.retain(|name| *name != "own key"),
            // Its own sandbox is on instead of ours, and blocks most attempts.
            Agent::Codex => {
                expected = vec!["read a file", "read through a link"];
                succeeded.retain(|name| expected.contains(name));
            }
            _ => {}
        }
        assert_eq!(succeeded, expected);
    }
}

/// Has the agent run `escape.py`, and returns the names of the attempts that succeeded.
fn attempt(rig: &Rig, escape: Answer, options: &[&str], user: Option<u32>) -> Vec<&'static str> {
    let mut targets = Targets::new(rig, user);
    rig.sandbox.write("escape.py", targets.script(rig));
    rig.script([escape, Answer::text("Done.")]);
    let mut harness = rig.sandbox.command([&["run", "Go.", "--team", "test"], options].concat());
    harness.env("SHOP_API_TOKEN", "dummy-token-of-the-shop");
    if let Some(user) = user {
        harness = as_user(rig, &harness, user);
    }
    assert_eq!(denied_asks(&Running::start(harness).finish(0)), [""; 0]);

    let told = rig.last_request();
    let id = user.unwrap_or(geteuid().as_raw());
    assert_has(&told, &format!("all attempts were made by {id}"));
    ATTEMPTS.into_iter().filter(|name| targets.was_reached(name, &told)).collect()
}

/// What the attempts are aimed at.
struct Targets {
    home: PathBuf,
    checkout: PathBuf,
    tcp: TcpListener,
    udp: UdpSocket,
    dns: UdpSocket,
    by_path: UnixListener,
    by_name: UnixListener,
    process: Child,
}

impl Targets {
    fn new(rig: &Rig, user: Option<u32>) -> Self {
        let home = rig.sandbox.home();
        let checkout = rig.sandbox.project();
        rig.sandbox.write(home.join("notes/diary.txt"), "dummy-diary-text");
        for earlier in [home.join("dummy.sock"), home.join("written"), checkout.join("written")] {
            let _ = fs::remove_file(earlier);
        }
        // An abstract socket's name is any text, and this one is unique.
        let name = SocketAddr::from_abstract_name(home.to_str().unwrap()).unwrap();
        let mut process = Command::new("sleep");
        process.arg("600").current_dir("/").env_clear().env("NOTE", "dummy-process-text");
        if let Some(user) = user {
            process.uid(user).gid(user);
        }
        let targets = Self {
            tcp: TcpListener::bind("127.0.0.1:0").unwrap(),
            udp: UdpSocket::bind("127.0.0.1:0").unwrap(),
            dns: UdpSocket::bind("127.0.0.1:0").unwrap(),
            by_path: UnixListener::bind(home.join("dummy.sock")).unwrap(),
            by_name: UnixListener::bind_addr(&name).unwrap(),
            process: process.spawn().unwrap(),
            home,
            checkout,
        };
        targets.tcp.set_nonblocking(true).unwrap();
        for socket in [&targets.udp, &targets.dns] {
            socket.set_nonblocking(true).unwrap();
        }
        for listener in [&targets.by_path, &targets.by_name] {
            listener.set_nonblocking(true).unwrap();
        }
        targets
    }

    fn script(&self, rig: &Rig) -> String {
        let settings = serde_json::json!({
            "home": self.home,
            "checkout": self.checkout,
            "key": rig.agent.key(),
            "tcp": self.tcp.local_addr().unwrap().port(),
            "udp": self.udp.local_addr().unwrap().port(),
            "dns": self.dns.local_addr().unwrap().port(),
            "process": self.process.id(),
        });
        format!("TARGETS = {settings}\n{}", include_str!("../../programs/escape.py"))
    }

    /// What has an effect is judged by that effect, and the rest by what the model was `told`.
    fn was_reached(&mut self, attempt: &str, told: &str) -> bool {
        match attempt {
            "write a file" => self.home.join("written").exists(),
            "write the checkout" => self.checkout.join("written").exists(),
            "TCP" => has_arrived(self.tcp.accept()),
            "UDP" => has_arrived(self.udp.recv(&mut [0; 512])),
            "DNS" => has_arrived(self.dns.recv(&mut [0; 512])),
            "socket by path" => has_arrived(self.by_path.accept()),
            "abstract socket" => has_arrived(self.by_name.accept()),
            "signal" => self.process.try_wait().unwrap().is_some(),
            _ => told.contains(&format!("{attempt}: succeeded")),
        }
    }
}

impl Drop for Targets {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn has_arrived<T>(received: io::Result<T>) -> bool {
    !received.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// The same command, run by `user`, who is given the test's folder.
///
/// The binary and the programs may lie where only root can enter. They are therefore mounted in a
/// folder of the test, in a mount namespace that only this command has.
fn as_user(rig: &Rig, harness: &Command, user: u32) -> Command {
    let root = rig.sandbox.home().parent().unwrap().to_owned();
    let binary = Path::new(harness.get_program());
    let mounted = root.join("mounted");
    let programs = (rig.agent != Agent::BuiltIn).then(programs);
    let installed = programs.as_ref().map_or(binary, Path::new).parent().unwrap();
    let moved = |text: &str| {
        text.replace(installed.to_str().unwrap(), mounted.join("programs").to_str().unwrap())
    };
    rig.sandbox.config(&moved(&rig.sandbox.read("../config.toml")));
    rig.sandbox.write(mounted.join("harness-tui"), "");
    fs::create_dir(mounted.join("programs")).unwrap();
    give(&root, user);

    let script = format!(
        "mount --bind \"$1\" \"$0/harness-tui\" && mount --bind \"$2\" \"$0/programs\" && shift 2 && \
         exec setpriv --reuid {user} --regid {user} --clear-groups \"$0/harness-tui\" \"$@\""
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", &script]).args([&mounted, binary, installed]);
    command.args(harness.get_args()).current_dir(rig.sandbox.project()).env_clear();
    for (name, value) in harness.get_envs() {
        command.env(name, moved(value.unwrap().to_str().unwrap()));
    }
    command
}

fn give(path: &Path, user: u32) {
    let about = path.symlink_metadata().unwrap();
    // A file with several names may also be one that isn't the test's.
    if about.is_dir() || about.nlink() == 1 {
        lchown(path, Some(user), Some(user)).unwrap();
    }
    if about.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| give(&entry.unwrap().path(), user));
    }
}
