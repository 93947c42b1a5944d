//! Builds the file policy of a command: which paths it may read and write.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use super::caches::CacheFolders;
use super::checkout_mount::{CheckoutMount, removes_ignored_files};
use super::home::locations::KEYS;
use super::path_rules::Restriction;
use super::policy::{FilePolicy, PathView};
use super::{AttemptResources, Privilege, relative_paths};
use crate::config::{Config, Locations, Seal};
use crate::permissions::Rule;

/// The permission bit that lets a file's owner execute it.
const OWNER_EXECUTE: u32 = 0o100;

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
/// other sandbox lets commands write to those of the machine.
const TERMINALS_AND_MEMORY: &[&str] = &["/dev/ptmx", "/dev/pts", "/dev/shm"];

/// The sockets of the services that look up the names of hosts.
const RESOLVERS: &[&str] = &["/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve"];

/// The file extensions that mark a file as a script, even if it isn't executable.
const SCRIPT_EXTENSIONS: &[&str] = &["sh", "bash", "py", "js", "mjs", "rb", "pl"];

/// The caller's description of a sandbox: where the commands of one attempt work, and which other
/// paths they need. All paths are absolute.
#[derive(Clone, Debug)]
pub struct SandboxSpec {
    /// The folder that commands may change: the worktree, or the checkout if the run works in
    /// place.
    pub workspace: PathBuf,
    /// The project's folder in the workspace.
    pub cwd: PathBuf,
    /// The root of the user's checkout.
    pub checkout: PathBuf,
    /// The mount of the worktree at the checkout's path, if commands should find it there too.
    pub checkout_mount: Option<CheckoutMount>,
    /// Further paths that commands may read.
    pub readable: Vec<PathBuf>,
    /// Further paths that commands may write to.
    pub writable: Vec<PathBuf>,
    /// The command lines from the user's config, such as the check. A script that one of them names
    /// by its path is readable, wherever it is.
    pub user_commands: Vec<String>,
    pub caches: CacheFolders,
    /// The deny rules. The sandbox enforces those that are about paths.
    pub deny: Vec<Rule>,
    /// The ask rules. The sandbox enforces those that are about paths, unless the command has been
    /// allowed.
    pub ask: Vec<Rule>,
}

/// Builds each command's [`FilePolicy`] from a [`SandboxSpec`] and the user's config.
#[derive(Debug)]
pub(super) struct FilePolicyBuilder {
    pub home: PathBuf,
    pub spec: SandboxSpec,
    /// This program's state and config. They are hidden, because they hold keys and decide what
    /// runs without an ask.
    own_paths: Vec<PathBuf>,
    /// The project's `.agents/` folder in the checkout, which the run's agents share.
    agents_folder: PathBuf,
    /// The expanded paths of `sandbox.read`.
    read: Vec<PathBuf>,
    /// The expanded paths of `sandbox.write`.
    write: Vec<PathBuf>,
    /// The expanded paths of `sandbox.hide`.
    hide: Vec<PathBuf>,
    /// The scripts that the user's commands name by an absolute path.
    scripts: Vec<PathBuf>,
    /// What an evaluation's attempt is kept from.
    pub seal: Option<Seal>,
}

/// Makes the paths of a list under `[sandbox]` absolute. A relative path starts at the home folder.
pub(super) fn expand_paths(paths: &[String], home: &Path) -> Vec<PathBuf> {
    paths.iter().map(|path| home.join(path.strip_prefix("~/").unwrap_or(path))).collect()
}

impl FilePolicyBuilder {
    /// The paths that the config opens to commands, among those on which `restriction` has an effect.
    pub fn opened_paths(&self, restriction: Restriction) -> impl Iterator<Item = &PathBuf> {
        let read = match restriction {
            Restriction::Unreadable | Restriction::ReadableIfAllowed => self.read.as_slice(),
            Restriction::WritableIfAllowed => &[],
        };
        read.iter().chain(&self.write)
    }

    pub fn new(locations: &Locations, config: &Config, spec: SandboxSpec) -> Self {
        let home = locations.home.canonicalize().unwrap_or_else(|_| locations.home.clone());
        let own_paths =
            [locations.state.clone(), locations.config.clone(), locations.user_config()];
        Self {
            own_paths: own_paths.into_iter().chain(config.config_file.clone()).collect(),
            agents_folder: locations.project.join(".agents"),
            read: expand_paths(&config.sandbox.read, &home),
            write: expand_paths(&config.sandbox.write, &home),
            hide: expand_paths(&config.sandbox.hide, &home),
            scripts: spec.user_commands.iter().flat_map(|line| scripts_in(line, &home)).collect(),
            seal: config.sandbox.seal.clone(),
            home,
            spec,
        }
    }

    /// Builds the file policy for the command `line`, from the current state of the disk.
    pub fn build(
        &self,
        resources: &AttemptResources,
        privilege: Privilege,
        line: &str,
    ) -> FilePolicy {
        let AttemptResources { can_mount, temp, caches, home, .. } = resources;
        let SandboxSpec { workspace, checkout, readable, writable, .. } = &self.spec;
        // Paths inside the workspace are skipped, because a command could have replaced one with a
        // symlink.
        let is_outside = |path: &&PathBuf| !path.starts_with(workspace);
        let is_beside_project =
            |path: &&Path| !path.starts_with(checkout) && !checkout.starts_with(path);

        let mut files = self.base_policy(*can_mount, temp.path(), privilege);
        let needed = home.toolchains().chain(self.scripts.iter().map(PathBuf::as_path));
        for path in needed.filter(is_beside_project) {
            files.allow_read(path);
        }
        for path in self.write.iter().filter(is_outside) {
            if privilege >= Privilege::Granted {
                files.allow_write(path);
            } else if (path.is_dir() || path.is_file()) && path != Path::new("/tmp") {
                files.allow_read(path);
            }
        }
        for path in self.read.iter().filter(is_outside) {
            files.allow_read(path);
        }
        files.set(checkout, PathView::ReadOnly);
        files.set_workspace(workspace);
        home.add_to(&mut files, caches, privilege);

        let keys = KEYS.iter().map(|location| location.resolve(&self.home));
        for path in keys.chain(self.own_paths.iter().cloned()) {
            files.hide(&path);
        }
        self.reopen_configured_paths(&mut files, privilege);
        for path in &self.hide {
            files.hide(path);
        }
        let mount = if *can_mount { self.checkout_mount() } else { None };
        // The user's git directory may hold logins, and the history of files that rules protect.
        if mount.is_none() && workspace != checkout && privilege < Privilege::Logins {
            files.hide(&checkout.join(".git"));
        }
        for path in readable.iter().filter(is_outside) {
            files.allow_read(path);
        }
        for path in writable.iter().filter(is_outside) {
            files.allow_write(path);
        }
        if writable.contains(&self.agents_folder) && workspace != checkout {
            self.protect_agents_folder(&mut files);
        }
        if workspace != checkout {
            relative_paths::show_siblings(&mut files, workspace, &self.spec.user_commands);
            let links = relative_paths::link_agents_folders(&self.agents_folder, &self.spec);
            // The folder of links is read-only, because a new file in it would reach neither the
            // shared `.agents/` nor the diff.
            if let Some(links) = links.filter(|links| {
                *can_mount && !links.join("skills").exists() && !removes_ignored_files(line)
            }) {
                files.set(links, PathView::ReadOnly);
            }
        }
        if let Some(mount) = mount {
            let opened: Vec<_> = self.read.iter().chain(&self.write).collect();
            mount.add_to(&mut files, checkout, workspace, &opened, line);
        }
        // This comes last, so that it overrides whatever has opened a part of those folders.
        if let Some(seal) = &self.seal {
            files.remove_entries(|path| seal.hides(path));
            seal.hidden.iter().for_each(|folder| files.hide(folder));
        }
        files
    }

    /// The paths under `sandbox.read`.
    pub fn opened_for_reading(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().map(PathBuf::as_path)
    }

    /// Returns the checkout mount, unless it would hide a path that the config opens.
    pub fn checkout_mount(&self) -> Option<&CheckoutMount> {
        let SandboxSpec { workspace, checkout, checkout_mount, .. } = &self.spec;
        let mount = checkout_mount.as_ref()?;
        let opened = self.read.iter().chain(&self.write);
        // If the project was moved during the run, there is no folder left to mount on.
        let is_usable =
            checkout.is_dir() && CheckoutMount::keeps_reachable(checkout, workspace, opened);
        is_usable.then_some(mount)
    }

    /// Returns the policy that every command starts from: the system is readable, and its private
    /// folders are hidden.
    fn base_policy(&self, can_mount: bool, temp: &Path, privilege: Privilege) -> FilePolicy {
        let mut files = FilePolicy::default();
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
                files.replace_writable(folder, temp);
            }
        } else {
            for path in paths(TERMINALS_AND_MEMORY).chain([temp]) {
                files.allow_write(path);
            }
        }
        // These have an entry of their own even inside a hidden folder, so that they stay hidden
        // when that folder is opened, and read-only when it is replaced.
        for folder in
            [&self.home].into_iter().chain(&self.own_paths).flat_map(|path| path.canonicalize())
        {
            if folder.is_dir() && folder.parent().is_some() {
                files.set(folder, PathView::Hidden);
            }
        }
        for path in paths(SYSTEM_FOLDERS) {
            files.allow_read(path);
        }
        for path in paths(ALWAYS_WRITABLE) {
            files.allow_write(path);
        }
        if !can_mount || privilege == Privilege::Logins {
            for path in paths(RESOLVERS) {
                files.allow_write(path);
            }
        }
        files
    }

    /// Makes `.agents/` read-only, except for its subfolders other than `skills`. The folder lies
    /// in the checkout, and its skills and rules steer later runs and other tools.
    fn protect_agents_folder(&self, files: &mut FilePolicy) {
        let Ok(entries) = self.agents_folder.read_dir() else { return };
        files.set(&self.agents_folder, PathView::ReadOnly);
        for entry in entries.flatten() {
            let is_skills = entry.file_name().eq_ignore_ascii_case("skills");
            if !is_skills && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.set(entry.path(), PathView::Writable);
            }
        }
    }

    /// Applies `sandbox.read` and `sandbox.write` again. This opens a key, login or cache that was
    /// hidden since the first pass, if the config names its exact path.
    fn reopen_configured_paths(&self, files: &mut FilePolicy, privilege: Privilege) {
        let is_outside = |path: &&PathBuf| !path.starts_with(&self.spec.workspace);
        for path in self.read.iter().filter(is_outside) {
            files.allow_read(path);
        }
        if privilege >= Privilege::Granted {
            for path in self.write.iter().filter(is_outside) {
                files.allow_write(path);
            }
        }
    }

    /// Adds the restrictions of the path rules to `files`. A file in the worktree is also
    /// restricted at its second path, under the checkout mount.
    pub fn apply_path_rules(
        &self,
        files: &mut FilePolicy,
        restricted: &[(PathBuf, Restriction)],
        privilege: Privilege,
    ) {
        let SandboxSpec { workspace, checkout, .. } = &self.spec;
        let is_mounted = matches!(files.view(checkout), PathView::Replaced { .. });
        // An allowed command may since have removed a path, or put a link on the way to it.
        let is_unchanged = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
        for (path, restriction) in restricted.iter().filter(|(path, _)| is_unchanged(path)) {
            let inside = path.strip_prefix(workspace).ok();
            let in_checkout = inside.map(|inside| checkout.join(inside));
            let is_opened = self.read.contains(in_checkout.as_ref().unwrap_or(path));
            let view = match (restriction, privilege) {
                (_, Privilege::Logins) => continue,
                (Restriction::Unreadable, Privilege::Granted) if !is_opened => PathView::Hidden,
                (_, Privilege::Granted) => continue,
                (Restriction::WritableIfAllowed, Privilege::Minimal) => PathView::ReadOnly,
                (_, Privilege::Minimal) => PathView::Hidden,
            };
            if !files.is_visible(path) {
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
                if is_mounted && let Ok(inside) = path.strip_prefix(workspace) {
                    let source = path.to_owned();
                    let writable = view.is_writable();
                    let mounted_view = if view == PathView::Hidden {
                        PathView::Hidden
                    } else {
                        PathView::Replaced { source, writable }
                    };
                    files.set(checkout.join(inside), mounted_view);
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
            .is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known));
        let file = path.metadata().ok().filter(|found| found.is_file());
        file.is_some_and(|file| has_ending || file.permissions().mode() & OWNER_EXECUTE != 0)
    };
    expand_paths(&paths, home).into_iter().filter(is_script).collect()
}
