//! Works out the files that a command may read and write.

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

/// The folders that hold people's own files and the sockets of running services.
const PRIVATE_FOLDERS: &[&str] =
    &["/home", "/Users", "/root", "/mnt/c/Users", "/run", "/tmp", "/var/tmp", "/dev"];

/// The parts of those that belong to the system.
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

/// A sandbox that can mount gives each command these anew. Any other shares the machine's.
const TERMINALS_AND_MEMORY: &[&str] = &["/dev/ptmx", "/dev/pts", "/dev/shm"];

/// The sockets of the services that look up the names of hosts.
const RESOLVERS: &[&str] = &["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"];

/// The endings of scripts that are given to an interpreter.
const SCRIPTS: &[&str] = &["sh", "bash", "py", "js", "mjs", "rb", "pl"];

/// Where the commands of one attempt work, and what else they need. All paths are absolute.
#[derive(Clone, Debug)]
pub struct Workplace {
    /// The worktree or, in place, the checkout.
    pub workspace: PathBuf,
    /// The project's folder in the workspace.
    pub cwd: PathBuf,
    /// The top of the user's own files.
    pub checkout: PathBuf,
    /// Set if commands should find the worktree at the checkout's path too.
    pub cover: Option<Cover>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// The command lines that the user wrote. The scripts that they name are readable anywhere.
    pub own_commands: Vec<String>,
    pub caches: CacheFolders,
    /// The deny rules, of which those for paths bind commands too.
    pub deny: Vec<Rule>,
    /// The ask rules, of which those for paths bind commands that nobody has allowed.
    pub ask: Vec<Rule>,
}

/// What the config and our own folders add to a workplace.
#[derive(Debug)]
pub(super) struct Bounds {
    pub home: PathBuf,
    pub workplace: Workplace,
    /// Our state and our config, which hold keys and decide what runs unasked.
    ours: Vec<PathBuf>,
    /// The live `.agents/`.
    agents: PathBuf,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    hide: Vec<PathBuf>,
    /// The scripts outside the project that the user's own commands name.
    scripts: Vec<PathBuf>,
}

/// The paths of one of the lists under `[sandbox]`.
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

    /// The files for one command, by the disk as it is now. `line` is its command line.
    pub fn files(&self, prepared: &Prepared, privilege: Privilege, line: &str) -> Files {
        let Prepared { can_mount, temp, caches, home, .. } = prepared;
        let Workplace { workspace, checkout, readable, writable, .. } = &self.workplace;
        // A command could have put a link in the place of a path in its workspace.
        let is_outside = |path: &&PathBuf| !path.starts_with(workspace);
        let is_beside_project =
            |path: &&Path| !path.starts_with(checkout) && !checkout.starts_with(path);

        let mut files = self.system(*can_mount, temp.path(), privilege);
        let needed = home.toolchains().chain(self.scripts.iter().map(PathBuf::as_path));
        needed.filter(is_beside_project).for_each(|path| files.read(path));
        for path in self.write.iter().filter(is_outside) {
            if privilege >= Privilege::Granted {
                files.write(path);
            } else if (path.is_dir() || path.is_file()) && path != Path::new("/tmp") {
                files.read(path);
            }
        }
        self.read.iter().filter(is_outside).for_each(|path| files.read(path));
        files.set(checkout, View::ReadOnly);
        files.set_workspace(workspace);
        home.add_to(&mut files, caches, privilege);

        let keys = KEYS.iter().map(|location| location.actual(&self.home));
        keys.chain(self.ours.iter().cloned()).for_each(|path| files.hide(&path));
        self.reopen(&mut files, privilege);
        self.hide.iter().for_each(|path| files.hide(path));
        let cover = self.cover().filter(|_| *can_mount);
        // The user's git directory may hold logins, and the history of files that rules protect.
        if cover.is_none() && workspace != checkout && privilege < Privilege::Logins {
            files.hide(&checkout.join(".git"));
        }
        readable.iter().filter(is_outside).for_each(|path| files.read(path));
        writable.iter().filter(is_outside).for_each(|path| files.write(path));
        if writable.contains(&self.agents) && workspace != checkout {
            self.narrow_to_agents_folders(&mut files);
        }
        if workspace != checkout {
            neighbours::show_siblings(&mut files, workspace, &self.workplace.own_commands);
            let links = neighbours::link_agents_folders(&self.agents, &self.workplace);
            // A new file beside the links would reach neither the live folder nor the diff.
            if let Some(links) =
                links.filter(|it| *can_mount && !it.join("skills").exists() && !cleans(line))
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

    /// The cover, if it leaves the paths that the config opens within reach.
    pub fn cover(&self) -> Option<&Cover> {
        let Workplace { workspace, checkout, cover, .. } = &self.workplace;
        let opened = self.read.iter().chain(&self.write);
        // A project that was moved during the run has left nothing to cover.
        cover.as_ref().filter(|_| checkout.is_dir() && Cover::can_keep(checkout, workspace, opened))
    }

    /// The system without its private folders.
    fn system(&self, can_mount: bool, temp: &Path, privilege: Privilege) -> Files {
        let mut files = Files::default();
        let paths = |names: &'static [&str]| names.iter().map(Path::new);
        paths(PRIVATE_FOLDERS).for_each(|folder| files.hide(folder));
        files.hide(&std::env::temp_dir());
        std::env::home_dir().iter().for_each(|home| files.hide(home));
        if can_mount {
            ["/tmp", "/var/tmp"].into_iter().for_each(|it| files.replace(it.as_ref(), temp, true));
        } else {
            paths(TERMINALS_AND_MEMORY).chain([temp]).for_each(|path| files.write(path));
        }
        // These have an entry of their own even inside a hidden folder, so that they stay hidden
        // when that folder is opened, and read-only when it is replaced.
        for folder in [&self.home].into_iter().chain(&self.ours).flat_map(|it| it.canonicalize()) {
            if folder.is_dir() && folder.parent().is_some() {
                files.set(folder, View::Hidden);
            }
        }
        paths(SYSTEM_FOLDERS).for_each(|path| files.read(path));
        paths(ALWAYS_WRITABLE).for_each(|path| files.write(path));
        if !can_mount || privilege == Privilege::Logins {
            paths(RESOLVERS).for_each(|path| files.write(path));
        }
        files
    }

    /// `.agents/` lies in the checkout, and its skills and rules steer later runs and other tools.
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

    /// Opens the keys, logins and caches that the config names by their own paths.
    fn reopen(&self, files: &mut Files, privilege: Privilege) {
        let is_outside = |path: &&PathBuf| !path.starts_with(&self.workplace.workspace);
        self.read.iter().filter(is_outside).for_each(|path| files.read(path));
        if privilege >= Privilege::Granted {
            self.write.iter().filter(is_outside).for_each(|path| files.write(path));
        }
    }

    /// Holds the command to the path rules, at each path by which it can reach their files.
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
            // A folder with an entry of its own can't be renamed, which would take the file out of
            // the rule's reach.
            let above =
                path.ancestors().skip(1).take_while(|it| inside.is_some() && it != workspace);
            let above: Vec<_> = above.map(|it| (it, files.view(it).clone())).collect();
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
        let has_ending =
            path.extension().is_some_and(|it| SCRIPTS.iter().any(|known| it == *known));
        let file = path.metadata().ok().filter(|found| found.is_file());
        file.is_some_and(|file| has_ending || file.permissions().mode() & 0o100 != 0)
    };
    expand(&paths, home).into_iter().filter(is_script).collect()
}
