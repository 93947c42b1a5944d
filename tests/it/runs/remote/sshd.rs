//! A host behind a real sshd on loopback, with a network that the test can break.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Mutex};

use super::*;

/// The user's machine has no backend. Only the host knows the model.
pub struct Remote {
    pub user: Stage,
    pub host: Sandbox,
    pub gate: Gate,
    pub network: Arc<Network>,
}

#[derive(Default)]
pub struct Network {
    is_down: AtomicBool,
    /// For each of the next connections, how many bytes pass before it is cut.
    pub allowances: Mutex<VecDeque<i64>>,
    pub bytes_to_host: AtomicUsize,
    connections: Mutex<Vec<TcpStream>>,
}

impl Network {
    /// Cuts the open connections, and refuses new ones until [`Self::come_back`].
    pub fn go_down(&self) {
        self.is_down.store(true, Ordering::SeqCst);
        self.cut();
    }

    pub fn come_back(&self) {
        self.is_down.store(false, Ordering::SeqCst);
    }

    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Serves one connection with an sshd of its own.
    fn serve(&self, connection: TcpStream, config: &Path) {
        if self.is_down.load(Ordering::SeqCst) {
            return;
        }
        connection.set_nodelay(true).unwrap();
        self.connections.lock().unwrap().push(connection.try_clone().unwrap());
        let allowance =
            AtomicI64::new(self.allowances.lock().unwrap().pop_front().unwrap_or(i64::MAX));
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.env_clear()
            .arg("-i")
            .arg("-f")
            .arg(config)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut sshd = sshd.spawn().unwrap();
        let (mut input, mut output) = (sshd.stdin.take().unwrap(), sshd.stdout.take().unwrap());
        let relay = |from: &mut dyn Read, to: &mut dyn Write, count: &AtomicUsize| {
            let mut bytes = [0; 1024];
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                count.fetch_add(length, Ordering::SeqCst);
                let is_allowed =
                    allowance.fetch_sub(length as i64, Ordering::SeqCst) > length as i64;
                if !is_allowed || to.write_all(&bytes[..length]).is_err() {
                    break;
                }
            }
            let _ = connection.shutdown(Shutdown::Both);
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                relay(&mut output, &mut &connection, &AtomicUsize::new(0));
                drop(output);
            });
            relay(&mut &connection, &mut input, &self.bytes_to_host);
            drop(input);
        });
        sshd.wait().unwrap();
    }
}

impl Remote {
    /// `config` goes on in the table `[hosts.box]`.
    pub fn new(config: &str) -> Self {
        let gate = Gate::default();
        Self { gate: gate.clone(), ..Self::with_model(obedient_model(&gate), config) }
    }

    pub fn with_model(model: Model, config: &str) -> Self {
        let (mut sandbox, host) = (Sandbox::new(), Sandbox::new());
        host.write(host.places().user_config(), model.config("openai"));
        // As on most servers, only a login shell finds the program, and it greets the user.
        let programs = Path::new(env!("CARGO_BIN_EXE_harness-tui")).parent().unwrap().display();
        host.write(
            host.home().join(".profile"),
            format!("PATH={programs}:/usr/bin:/bin\nprintf Welcome\n"),
        );

        let folder = sandbox.home().join("ssh");
        fs::create_dir(&folder).unwrap();
        for key in ["host-key", "user-key"] {
            let mut keygen = Command::new("ssh-keygen");
            assert!(
                keygen
                    .args(["-qt", "ed25519", "-N", "", "-f"])
                    .arg(folder.join(key))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (at, home, port) =
            (folder.display(), host.home(), listener.local_addr().unwrap().port());
        let sshd_config = sandbox.write(
            folder.join("sshd_config"),
            format!(
                "HostKey {at}/host-key\nAuthorizedKeysFile {at}/user-key.pub\nStrictModes no\nUsePAM no\n\
                 PermitUserRC no\nLogLevel QUIET\nKexAlgorithms curve25519-sha256\n\
                 ForceCommand cd {0} && exec env -i HOME={0} SHELL=/bin/sh LANG=C.UTF-8 /bin/sh -c \"$SSH_ORIGINAL_COMMAND\"\n",
                home.display()
            ),
        );
        sandbox.write(
            folder.join("known_hosts"),
            format!("server {}", sandbox.read(folder.join("host-key.pub"))),
        );
        sandbox.write(
            folder.join("config"),
            format!(
                "Host server\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias server\nIdentityFile {at}/user-key\n\
                 IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {at}/known_hosts\n\
                 RequestTTY force\nRemoteCommand tmux\n"
            ),
        );
        // ssh looks for its config in the account's real home folder, whatever HOME says.
        let wrapper = sandbox.write(
            folder.join("ssh"),
            format!("#!/bin/sh\nexec /usr/bin/ssh -F {at}/config \"$@\"\n"),
        );
        fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        sandbox.env("PATH", &format!("{at}:/usr/bin:/bin"));

        let network = Arc::new(Network::default());
        let served = network.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let (network, config) = (served.clone(), sshd_config.clone());
                std::thread::spawn(move || network.serve(connection, &config));
            }
        });
        let remote = Self { user: Stage { sandbox, model }, host, gate: Gate::default(), network };
        remote.configure(config);
        remote
    }

    pub fn configure(&self, config: &str) {
        self.user.sandbox.config(&format!("[hosts.box]\nssh = 'server'\n{config}"));
    }

    /// The one file or folder of this name in the host's home folder.
    pub fn on_host(&self, name: &str) -> PathBuf {
        let mut walk = ignore::WalkBuilder::new(self.host.home());
        let mut entries = walk.standard_filters(false).build().flatten();
        entries.find(|entry| entry.file_name() == name).unwrap().into_path()
    }

    /// The host's private repository.
    pub fn git_on_host(&self, script: &str) -> String {
        let git_dir = self.on_host("objects.lock").with_file_name("git");
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", "/usr/bin:/bin").env("GIT_DIR", git_dir);
        let output = shell.args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
