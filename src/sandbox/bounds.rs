//! Builds the file policy of a command: which paths it may read and write.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use super::caches::CacheFolders;
use super::cover::{Cover, cleans};
use super::home::locations::KEYS;
use super::policy::{Files, View};
use super::restricted::Restriction;
use super::{Prepared, Privilege, neighbours};
use crate::config::{Config, Locations};
use crate::permissions::Rule;

/// The folders that are hidden from commands, because they hold users' files or the sockets of
/// running services.
const PRIVATE_FOLDERS: &[&str] =
    &["/home", "/Users", "/root", "/mnt/c/Users", "/run", "/tmp", "/var/tmp", "/dev"];

/// The paths that stay readable although they may lie in, or link into, a private folder.
const SYSTEM_FOLDERS: &[&str] =
    &["/run/current-system", "/run/opengl-driver", "/home/linuxbrew", "/etc/resolv.conf"];

/// The harmless devices, and the sockets of the services that look up the names of users.
const ALWAYS_WRITABLE: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
];

/// The terminal devices and shared memory. A sandbox that can mount gives each command its own. Any
/// other sandbox lets commands write to the machine's.
const TERMINALS_AND_MEMORY: &[&str] = &["/dev/ptmx", "/dev/pts", "/dev/shm"];

/// The sockets of the services that look up the names of hosts.
const RESOLVERS: &[&str] = &["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"];

/// The file extensions that mark a file as a script, even if it isn't executable.
const SCRIPTS: &[&str] = &["sh", "bash", "py", "js", "mjs", "rb", "pl"];

/// The caller's description of a sandbox: where the commands of one attempt work, and which other
/// paths they need. All paths are absolute.
#[derive(Clone, Debug)]
pub struct Workplace {
    /// The folder that commands may change: the worktree, or the checkout if the run works in
    /// place.
    pub workspace: PathBuf,
    /// The project's folder in the workspace.
    pub cwd: PathBuf,
    /// The root of the user's checkout.
    pub checkout: PathBuf,
    /// Set if commands should find the worktree at the checkout's path too.
    pub cover: Option<Cover>,
    /// Further paths that commands may read.
    pub readable: Vec<PathBuf>,
    /// Further paths that commands may write to.
    pub writable: Vec<PathBuf>,
    /// The command lines from the user's config, such as the check. A script that one of them names
    /// by its path is readable, wherever it is.
    pub own_commands: Vec<String>,
    pub caches: CacheFolders,
    /// The deny rules. The sandbox enforces those that are about paths.
    pub deny: Vec<Rule>,
    /// The ask rules. The sandbox enforces those that are about paths, unless the command has been
    /// allowed.
    pub ask: Vec<Rule>,
}

/// Builds each command's [`FilePolicy`] from a [`SandboxSpec`] and the user's config.
#[derive(Debug)]
pub(super) struct Bounds {
    pub home: PathBuf,
    pub workplace: Workplace,
    /// This program's state and config. They are hidden, because they hold keys and decide what
    /// runs without an ask.
    ours: Vec<PathBuf>,
    /// The project's `.agents/` folder in the checkout, which the run's agents share.
    agents: PathBuf,
    /// The expanded paths of `sandbox.read`.
    read: Vec<PathBuf>,
    /// The expanded paths of `sandbox.write`.
    write: Vec<PathBuf>,
    /// The expanded paths of `sandbox.hide`.
    hide: Vec<PathBuf>,
    /// The scripts that the user's commands name by an absolute path.
    scripts: Vec<PathBuf>,
}

/// Makes the paths of a list under `[sandbox]` absolute. A relative path starts at the home folder.
pub(super) fn expand(paths: &[String], home: &Path) -> Vec<PathBuf> {
    paths.iter().map(|path| home.join(path.strip_prefix("~/").unwrap_or(path))).collect()
}

impl Bounds {
    pub fn new(places: &Locations, config: &Config, workplace: Workplace) -> Self {
        let home = places.home.canonicalize().unwrap_or_else(|_| places.home.clone());
        let ours = [places.state.clone(), places.config.clone(), places.user_config()];
        Self {
            ours: ours.into_iter().chain(config.flag_file.clone()).collect(),
            agents: places.project.join(".agents"),
            read: expand(&config.sandbox.read, &home),
            write: expand(&config.sandbox.write, &home),
            hide: expand(&config.sandbox.hide, &home),
            scripts: workplace
                .own_commands
                .iter()
                .flat_map(|line| scripts_in(line, &home))
                .collect(),
            home,
            workplace,
        }
    }

    /// Builds the file policy for the command `line`, from the current state of the disk.
    pub fn files(&self, prepared: &Prepared, privilege: Privilege, line: &str) -> Files {
        let Prepared { can_mount, temp, caches, home, .. } = prepared;
        let Workplace { workspace, checkout, readable, writable, .. } = &self.workplace;
        // Paths inside the workspace are skipped, because a command could have replaced one with a
        // symlink.
        let is_outside = |path: &&PathBuf| !path.starts_with(workspace);
        let is_beside_project =
            |path: &&Path| !path.starts_with(checkout) && !checkout.starts_with(path);

        let mut files = self.system(*can_mount, temp.path(), privilege);
        let needed = home.toolchains().chain(self.scripts.iter().map(PathBuf::as_path));
        for path in needed.filter(is_beside_project) {
            files.read(path);
        }
        for path in self.write.iter().filter(is_outside) {
            if privilege >= Privilege::Granted {
                files.write(path);
            } else if (path.is_dir() || path.is_file()) && path != Path::new("/tmp") {
                files.read(path);
            }
        }
        for path in self.read.iter().filter(is_outside) {
            files.read(path);
        }
        files.set(checkout, View::ReadOnly);
        files.set_workspace(workspace);
        home.add_to(&mut files, caches, privilege);

        let keys = KEYS.iter().map(|location| location.actual(&self.home));
        for path in keys.chain(self.ours.iter().cloned()) {
            files.hide(&path);
        }
        self.reopen(&mut files, privilege);
        for path in &self.hide {
            files.hide(path);
        }
        let cover = self.cover().filter(|_| *can_mount);
        // The user's git directory may hold logins, and the history of files that rules protect.
        if cover.is_none() && workspace != checkout && privilege < Privilege::Logins {
            files.hide(&checkout.join(".git"));
        }
        for path in readable.iter().filter(is_outside) {
            files.read(path);
        }
        for path in writable.iter().filter(is_outside) {
            files.write(path);
        }
        if writable.contains(&self.agents) && workspace != checkout {
            self.narrow_to_agents_folders(&mut files);
        }
        if workspace != checkout {
            neighbours::show_siblings(&mut files, workspace, &self.workplace.own_commands);
            let links = neighbours::link_agents_folders(&self.agents, &self.workplace);
            // The folder of links is read-only, because a new file in it would reach neither the
            // shared `.agents/` nor the diff.
            if let Some(links) =
                links.filter(|links| *can_mount && !links.join("skills").exists() && !cleans(line))
            {
                files.set(links, View::ReadOnly);
            }
        }
        if let Some(cover) = cover {
            let opened: Vec<_> = self.read.iter().chain(&self.write).collect();
            cover.add_to(&mut files, checkout, workspace, &opened, line);
        }
        files
    }

    /// The paths under `sandbox.read`.
    pub fn opened_for_reading(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().map(PathBuf::as_path)
    }

    /// Returns the checkout mount, unless it would hide a path that the config opens.
    pub fn cover(&self) -> Option<&Cover> {
        let Workplace { workspace, checkout, cover, .. } = &self.workplace;
        let opened = self.read.iter().chain(&self.write);
        // If the project was moved during the run, there is no folder left to mount on.
        cover.as_ref().filter(|_| checkout.is_dir() && Cover::can_keep(checkout, workspace, opened))
    }

    /// Returns the policy that every command starts from: the system is readable, and its private
    /// folders are hidden.
    fn system(&self, can_mount: bool, temp: &Path, privilege: Privilege) -> Files {
        let mut files = Files::default();
        let paths = |names: &'static [&str]| names.iter().map(Path::new);
        for folder in paths(PRIVATE_FOLDERS) {
            files.hide(folder);
        }
        files.hide(&std::env::temp_dir());
        if let Some(home) = std::env::home_dir() {
            files.hide(&home);
        }
        if can_mount {
            for folder in paths(&["/tmp", "/var/tmp"]) {
                files.replace(folder, temp, true);
            }
        } else {
            for path in paths(TERMINALS_AND_MEMORY).chain([temp]) {
                files.write(path);
            }
        }
        // These have an entry of their own even inside a hidden folder, so that they stay hidden
        // when that folder is opened, and read-only when it is replaced.
        for folder in
            [&self.home].into_iter().chain(&self.ours).flat_map(|path| path.canonicalize())
        {
            if folder.is_dir() && folder.parent().is_some() {
                files.set(folder, View::Hidden);
            }
        }
        for path in paths(SYSTEM_FOLDERS) {
            files.read(path);
        }
        for path in paths(ALWAYS_WRITABLE) {
            files.write(path);
        }
        if !can_mount || privilege == Privilege::Logins {
            for path in paths(RESOLVERS) {
                files.write(path);
            }
        }
        files
    }

    /// Makes `.agents/` read-only, except for its subfolders other than `skills`. The folder lies
    /// in the checkout, and its skills and rules steer later runs and other tools.
    fn narrow_to_agents_folders(&self, files: &mut Files) {
        let Ok(entries) = self.agents.read_dir() else { return };
        files.set(&self.agents, View::ReadOnly);
        for entry in entries.flatten() {
            let is_skills = entry.file_name().eq_ignore_ascii_case("skills");
            if !is_skills && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.set(entry.path(), View::Writable);
            }
        }
    }

    /// Applies `sandbox.read` and `sandbox.write` again. This opens a key, login or cache that was
    /// hidden since the first pass, if the config names its exact path.
    fn reopen(&self, files: &mut Files, privilege: Privilege) {
        let is_outside = |path: &&PathBuf| !path.starts_with(&self.workplace.workspace);
        for path in self.read.iter().filter(is_outside) {
            files.read(path);
        }
        if privilege >= Privilege::Granted {
            for path in self.write.iter().filter(is_outside) {
                files.write(path);
            }
        }
    }

    /// Adds the restrictions of the path rules to `files`. A file in the worktree is also
    /// restricted at its second path, under the checkout mount.
    pub fn restrict(
        &self,
        files: &mut Files,
        restricted: &[(PathBuf, Restriction)],
        privilege: Privilege,
    ) {
        let Workplace { workspace, checkout, .. } = &self.workplace;
        let is_covered = matches!(files.view(checkout), View::Replaced { .. });
        // An allowed command may since have removed a path, or put a link on the way to it.
        let is_unchanged = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
        for (path, restriction) in restricted.iter().filter(|(path, _)| is_unchanged(path)) {
            let inside = path.strip_prefix(workspace).ok();
            let in_checkout = inside.map(|inside| checkout.join(inside));
            let is_opened = self.read.contains(in_checkout.as_ref().unwrap_or(path));
            let view = match (restriction, privilege) {
                (_, Privilege::Logins) => continue,
                (Restriction::Unreadable, Privilege::Granted) if !is_opened => View::Hidden,
                (_, Privilege::Granted) => continue,
                (Restriction::WritableIfAllowed, Privilege::Minimal) => View::ReadOnly,
                (_, Privilege::Minimal) => View::Hidden,
            };
            if !files.shows(path) {
                continue;
            }
            files.protected.extend(inside.map(Path::to_owned));
            // Each folder above the file gets an entry of its own, which stops commands from
            // renaming it. A rename would move the file out of the rule's reach.
            let above = path
                .ancestors()
                .skip(1)
                .take_while(|folder| inside.is_some() && folder != workspace);
            let above: Vec<_> = above.map(|folder| (folder, files.view(folder).clone())).collect();
            for (path, view) in above.into_iter().chain([(path.as_path(), view)]) {
                if let Some(inside) = path.strip_prefix(workspace).ok().filter(|_| is_covered) {
                    let (source, writable) = (path.to_owned(), view.is_writable());
                    let twin = if view == View::Hidden {
                        View::Hidden
                    } else {
                        View::Replaced { source, writable }
                    };
                    files.set(checkout.join(inside), twin);
                }
                files.set(path, view);
            }
        }
    }
}

/// The programs and scripts that a command line names by an absolute path.
fn scripts_in(line: &str, home: &Path) -> Vec<PathBuf> {
    let words = shlex::split(line).unwrap_or_default();
    let words = words.iter().map(|word| word.trim_end_matches(';').replace("$HOME/", "~/"));
    let paths: Vec<_> =
        words.filter(|word| word.starts_with('/') || word.starts_with("~/")).collect();
    let is_script = |path: &PathBuf| {
        let has_ending = path
            .extension()
            .is_some_and(|extension| SCRIPTS.iter().any(|known| extension == *known));
        let file = path.metadata().ok().filter(|found| found.is_file());
        file.is_some_and(|file| has_ending || file.permissions().mode() & 0o100 != 0)
    };
    expand(&paths, home).into_iter().filter(is_script).collect()
}
