//! A throwaway home and project, and the real binary started in them.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use harness_tui::config::Locations;
use harness_tui::store::Layout;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Sandbox {
    /// Canonical, unlike a temp folder's own path on macOS.
    root: PathBuf,
    env: Vec<(String, String)>,
    #[cfg(target_os = "linux")]
    refused_calls: Vec<libc::c_long>,
    _folder: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let sandbox = Self {
            root: folder.path().canonicalize().unwrap(),
            env: Vec::new(),
            #[cfg(target_os = "linux")]
            refused_calls: Vec::new(),
            _folder: folder,
        };
        fs::create_dir(sandbox.home()).unwrap();
        fs::create_dir(sandbox.project()).unwrap();
        sandbox
    }

    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    /// The folders that the binary finds, for a test of the library.
    pub fn places(&self) -> Locations {
        let home = self.home();
        let (config, state) =
            (home.join(".config/harness-tui"), home.join(".local/state/harness-tui"));
        Locations { claude_config: None, project: self.project(), home, config, state }
    }

    /// Where the binary keeps the project's data.
    pub fn layout(&self) -> Layout {
        Layout::open(&self.places()).unwrap()
    }

    /// Writes a file and the folders above it. A relative path counts from the project.
    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project().join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Writes the file, outside the project, that every later command gets as `--config`.
    pub fn config(&self, toml: &str) -> PathBuf {
        self.write(self.config_file(), toml)
    }

    /// Has commands ask for permission, as they do where the sandbox isn't sealed.
    pub fn ask_before_commands(&self) {
        self.write(self.places().user_config(), "[sandbox]\nauto_allow = false\n");
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    /// Sets a variable for every later command.
    pub fn env(&mut self, key: &str, value: &str) -> &mut Self {
        self.env.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Makes these system calls fail for every later command, as an old kernel or a container does.
    #[cfg(target_os = "linux")]
    pub fn refuse_system_calls(&mut self, calls: &[libc::c_long]) {
        self.refused_calls = calls.to_vec();
    }

    /// The binary, in the project, with nothing of this process's environment.
    pub fn command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_harness-tui"));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.home())
            .env("LANG", "C.UTF-8");
        command.envs(self.env.iter().cloned()).current_dir(self.project());
        if self.config_file().exists() {
            command.arg("--config").arg(self.config_file());
        }
        #[cfg(target_os = "linux")]
        super::seccomp::refuse(&mut command, &self.refused_calls);
        command.args(args);
        command
    }

    pub fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs the binary, which must end with this code and without a panic.
    #[track_caller]
    pub fn exits(&self, code: i32, args: &[&str]) -> Ran {
        let ran = self.run(args);
        assert!(ran.code == code && !ran.stderr.contains("panicked"), "{args:?}: {ran:#?}");
        ran
    }

    /// The background processes of this sandbox's runs, which alone write to its log.
    pub fn hubs(&self) -> Vec<Pid> {
        let moved = self.env.iter().rfind(|(key, _)| key == "XDG_STATE_HOME");
        let state = moved.map(|(_, folder)| Path::new(folder).join("harness-tui"));
        let log = state.unwrap_or(self.places().state).join("harness-tui.log");
        let ids = if log.exists() { writers_to(&log) } else { Vec::new() };
        ids.iter().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
    }
}

/// Also when the test has failed, no run outlives it.
impl Drop for Sandbox {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            for hub in self.hubs() {
                let _ = kill_process(hub, signal);
            }
            let deadline = Instant::now() + Duration::from_secs(5);
            while !self.hubs().is_empty() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn writers_to(log: &Path) -> Vec<String> {
    let writes = |process: &fs::DirEntry| {
        fs::read_link(process.path().join("fd/2")).is_ok_and(|stderr| stderr == log)
    };
    let writers = fs::read_dir("/proc").into_iter().flatten().flatten().filter(writes);
    writers.flat_map(|process| process.file_name().into_string()).collect()
}

#[cfg(not(target_os = "linux"))]
fn writers_to(log: &Path) -> Vec<String> {
    let listed = Command::new("lsof").args(["-t", "-a", "-d", "2"]).arg(log).output();
    let ids = listed.map(|listed| listed.stdout).unwrap_or_default();
    String::from_utf8_lossy(&ids).lines().map(str::to_owned).collect()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let (stdout, stderr) = (text(output.stdout), text(output.stderr));
        Self {
            code: output.status.code().unwrap_or_else(|| panic!("{}: {stderr}", output.status)),
            stdout,
            stderr,
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
