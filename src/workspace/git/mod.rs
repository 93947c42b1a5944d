//! Runs the `git` program in a controlled environment.

pub(super) mod index;
pub(super) mod path_diff;

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, thread};

use super::error::{Error, PathContext, Result};
use crate::{environment, text};

/// How many paths one command is given, to stay within the system's limit on arguments.
pub const PATHS_PER_COMMAND: usize = 200;

/// How much of git's error output an error quotes.
const ERROR_BYTES: usize = 2000;

/// The oldest version of git that works, as its major and minor number.
const MIN_VERSION: [u32; 2] = [2, 38];

/// The name under which this program commits.
pub const NAME: &str = "harness-tui";
pub const EMAIL: &str = "harness-tui@localhost";

/// The settings for every git command, which override the repository's own.
const SETTINGS: &[(&str, &str)] = &[
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.splitIndex", "false"),
    ("core.sparseCheckout", "false"),
    ("core.safecrlf", "false"),
    ("core.quotePath", "false"),
    ("core.fsync", "objects,reference"),
    ("core.fsyncMethod", "batch"),
    ("core.filesRefLockTimeout", "30000"),
    ("core.packedRefsTimeout", "30000"),
    // A clone can hold a folder that looks like a repository, with settings of its own.
    ("safe.bareRepository", "explicit"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("i18n.commitEncoding", "UTF-8"),
    // A file stays in the folder where it was put, even if the other side moved its neighbours.
    ("merge.directoryRenames", "false"),
];

/// Variables that only say where the user's settings are.
const CONFIG_VARIABLES: [&str; 3] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Variables with which the user can set the identity and the date of a commit.
const IDENTITY_VARIABLES: [&str; 6] = [
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
];

/// Whether a program that git starts, such as one that signs, may prompt on the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminalAccess {
    Allowed,
    /// The program has no terminal, so a prompt fails at once.
    Denied,
}

/// A way to run git: its working folder, environment variables and settings.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<(&'static str, OsString)>,
    /// This is `None` for commands that never prompt.
    terminal: Option<TerminalAccess>,
}

impl Git {
    /// Returns git with the user's own settings, on the repository that contains `folder`.
    pub fn for_user(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            variables: CONFIG_VARIABLES
                .iter()
                .filter_map(|&name| Some((name, env::var_os(name)?)))
                .collect(),
            settings: SETTINGS.iter().map(|&(key, value)| (key, value.into())).collect(),
            terminal: None,
        }
    }

    /// Returns git with none of the user's settings, on a repository that this program made.
    pub fn private(git_dir: &Path) -> Self {
        Self::for_user(git_dir)
            .with_env("GIT_DIR", git_dir)
            .with_env("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_env("GIT_CONFIG_NOSYSTEM", "1")
            .with_env("GIT_ATTR_NOSYSTEM", "1")
            .with_config("core.attributesFile", "/dev/null")
            .with_config("core.excludesFile", "/dev/null")
            .with_config("core.untrackedCache", "false")
            // A checkout uses every core.
            .with_config("checkout.workers", "0")
            .with_our_identity()
    }

    pub fn with_our_identity(self) -> Self {
        self.with_env("GIT_AUTHOR_NAME", NAME)
            .with_env("GIT_AUTHOR_EMAIL", EMAIL)
            .with_env("GIT_COMMITTER_NAME", NAME)
            .with_env("GIT_COMMITTER_EMAIL", EMAIL)
    }

    /// Commits as the user has configured, and never under a name that git guesses from the host.
    pub fn with_user_identity(mut self) -> Self {
        let set = IDENTITY_VARIABLES.iter().filter_map(|&name| Some((name, env::var_os(name)?)));
        self.variables.extend(set);
        // With this setting, git would also ignore `EMAIL`.
        if environment::process_variable("EMAIL").is_some() {
            return self;
        }
        self.with_config("user.useConfigOnly", "true")
    }

    pub fn with_terminal(self, access: TerminalAccess) -> Self {
        Self { terminal: Some(access), ..self }
    }

    pub fn with_env(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().to_owned()));
        self
    }

    pub fn with_config(mut self, key: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.settings.push((key, value.as_ref().to_owned()));
        self
    }

    /// Leaves `core.sparseCheckout` as the user has set it, for a question about their own index.
    pub fn with_sparse_checkout(self) -> Self {
        self.without_override("core.sparseCheckout")
    }

    /// Leaves a setting as the user has it.
    pub fn without_override(mut self, key: &str) -> Self {
        self.settings.retain(|(overridden, _)| *overridden != key);
        self
    }

    pub fn working_in(mut self, folder: &Path) -> Self {
        folder.clone_into(&mut self.folder);
        self.with_env("GIT_WORK_TREE", folder)
    }

    pub fn command<const N: usize>(&self, args: [&str; N]) -> GitCommand<'_> {
        GitCommand { git: self, args: args.map(OsString::from).into(), input: Vec::new() }
    }

    /// Creates a commit object and returns its id. No ref points to it yet.
    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        self.command(["commit-tree", "--no-gpg-sign", &format!("{tree}^{{tree}}")])
            .args(parents.iter().flat_map(|parent| ["-p", parent]))
            .input(format!("{}\n", message.replace('\0', "").trim()))
            .text()
    }

    pub fn empty_tree(&self) -> Result<String> {
        self.command(["mktree"]).text()
    }

    /// Checks that git is installed and has `merge-tree --write-tree`.
    pub fn check_version(&self) -> Result<()> {
        let found = self.command(["version"]).text()?;
        let numbers = found.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
        if numbers.lt(MIN_VERSION) { Err(Error::GitTooOld { found }) } else { Ok(()) }
    }
}

/// One git command, about to run.
pub struct GitCommand<'a> {
    git: &'a Git,
    args: Vec<OsString>,
    input: Vec<u8>,
}

impl GitCommand<'_> {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Feeds each item as one line.
    pub fn input_lines(self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut input = Vec::new();
        for line in lines {
            input.extend(line.as_ref());
            input.push(b'\n');
        }
        self.input(input)
    }

    /// Feeds paths to a command that has `-z --stdin`.
    pub fn input_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_ref().as_os_str().as_bytes());
            input.push(0);
        }
        self.input(input)
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    /// Runs the command and returns its output.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(&output)) }
    }

    /// Runs the command and returns its output as text, without trailing white space.
    pub fn text(self) -> Result<String> {
        Ok(text::decode(&self.bytes()?).trim_end().to_owned())
    }

    /// The one path that the command prints.
    pub fn path(self) -> Result<PathBuf> {
        let bytes = self.bytes()?;
        Ok(path(bytes.strip_suffix(b"\n").unwrap_or(&bytes)))
    }

    /// The paths that a command with `-z` prints.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes()?).map(path).collect())
    }

    /// Runs `ls-files -z --others`, and returns the paths that it prints and the folders that it
    /// couldn't open. Git only warns about such a folder, and succeeds without its files.
    pub fn paths_and_unreadable_folders(self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let output = self.output()?;
        if !output.status.success() {
            return Err(self.failure(&output));
        }
        let unreadable = output.stderr.split(|&byte| byte == b'\n').filter_map(|line| {
            let rest = line.strip_prefix(b"warning: could not open directory '")?;
            let end = rest.windows(3).rposition(|window| window == b"': ")?;
            let has_vanished =
                rest.ends_with(b"No such file or directory") || rest.ends_with(b"Not a directory");
            (!has_vanished).then(|| path(&rest[..end]))
        });
        Ok((fields(&output.stdout).map(path).collect(), unreadable.collect()))
    }

    /// Runs a command whose exit code 1 means "no". Returns whether it said yes, and its output.
    pub fn yes_or_no(self) -> Result<(bool, Vec<u8>)> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok((true, output.stdout)),
            Some(1) if output.stderr.is_empty() || !output.stdout.is_empty() => {
                Ok((false, output.stdout))
            }
            _ => Err(self.failure(&output)),
        }
    }

    fn to_process(&self) -> Command {
        let mut command = Command::new("git");
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
            command.env_remove(name);
        }
        for (n, (key, value)) in self.git.settings.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{n}"), key)
                .env(format!("GIT_CONFIG_VALUE_{n}"), value);
        }
        command
            .env("GIT_CONFIG_COUNT", self.git.settings.len().to_string())
            .envs([("LC_ALL", "C"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0")])
            .envs(self.git.variables.iter().map(|(name, value)| (name, value)))
            .arg("-C")
            .arg(&self.git.folder)
            .args(&self.args)
            .stdin(if self.input.is_empty() { Stdio::null() } else { Stdio::piped() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        match self.git.terminal {
            // Ctrl-C must not kill the very commit that saves an interrupted step.
            None => command.process_group(0),
            Some(TerminalAccess::Allowed) => command.stdin(Stdio::inherit()),
            // SAFETY: between fork and exec this makes one async-signal-safe call and allocates
            // nothing.
            #[allow(unsafe_code)]
            Some(TerminalAccess::Denied) => unsafe {
                command.env_remove("GPG_TTY").pre_exec(|| Ok(rustix::process::setsid().map(drop)?))
            },
        };
        // An orphan could still be writing to a worktree when the next hub takes that over.
        environment::end_with_this_thread(&mut command);
        command
    }

    fn output(&self) -> Result<Output> {
        let mut child = match self.to_process().spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::GitMissing),
            spawned => spawned.at(Path::new("git"))?,
        };
        thread::scope(|scope| {
            if let Some(mut stdin) = child.stdin.take() {
                // If git stops reading, its exit code says why.
                scope.spawn(move || stdin.write_all(&self.input));
            }
            child.wait_with_output().at(Path::new("git"))
        })
    }

    fn failure(&self, output: &Output) -> Error {
        let stderr = text::decode(&output.stderr);
        Error::Git {
            command: self.args.first().map(|arg| arg.display().to_string()).unwrap_or_default(),
            place: self.git.folder.clone(),
            message: match stderr.trim() {
                "" => output.status.to_string(),
                message => text::cut_middle(message, ERROR_BYTES).into_owned(),
            },
        }
    }
}

/// The fields of `-z` output, up to the first empty one.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).take_while(|field| !field.is_empty())
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A pathspec for exactly this name, whatever characters it has.
pub fn literal(path: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([OsStr::new(":(literal)"), path.as_ref()])
}

/// Converts paths to the strings that are shown and stored in the journal.
pub fn display_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<String> {
    paths.into_iter().map(|path| path.as_ref().display().to_string()).collect()
}
