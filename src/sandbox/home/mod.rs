//! Gives commands the parts of the home folder that they need: toolchains, caches, and settings
//! without their logins.
//!
//! A sandbox that can mount shows these at their own paths. Any other gives commands a `$HOME` of
//! their own, which is made of links.

pub(super) mod locations;
mod toolchains;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use regex::Regex;

use self::locations::{BASES, CACHES, LOGINS, PNPM_SETTINGS, PNPM_STORE, SETTINGS, ToolPath};
use super::caches::Caches;
use super::policy::{FilePolicy, PathView};
use super::{Privilege, secrets};
use crate::environment::Variable;
use crate::paths::readable_entries;
use crate::paths::remove_all;
use crate::text::decode;

/// The parts of the user's home folder that the commands of one attempt can see.
#[derive(Debug)]
pub(super) struct SandboxHome {
    /// The user's real home folder.
    real: PathBuf,
    /// A folder that commands can't write to, for our copies and links.
    folder: PathBuf,
    can_mount: bool,
    toolchains: BTreeSet<PathBuf>,
    settings: Vec<SettingsFile>,
}

/// One of the user's settings files, with the paths of its two versions.
#[derive(Debug)]
struct SettingsFile {
    location: ToolPath,
    with_logins: PathBuf,
    without_logins: PathBuf,
}

impl SandboxHome {
    pub fn new(real: &Path, caches: &Caches, can_mount: bool) -> io::Result<Self> {
        let folder = caches.folder().join("home");
        remove_all(&folder)?;
        fs::create_dir_all(&folder)?;
        let real = real.to_owned();
        let toolchains = toolchains::find(&real);
        let mut home = Self { real, folder, can_mount, toolchains, settings: Vec::new() };
        for (number, location) in SETTINGS.iter().enumerate() {
            home.copy_settings(*location, number, caches)?;
        }
        Ok(home)
    }

    fn copy_settings(
        &mut self,
        location: ToolPath,
        number: usize,
        caches: &Caches,
    ) -> io::Result<()> {
        let original = location.resolve(&self.real);
        let bytes = if original.is_file() { fs::read(&original) } else { Ok(Vec::new()) };
        let mut text = decode(&bytes.unwrap_or_default()).into_owned();
        self.toolchains.extend(certificate_files(&text, &self.real));
        let is_for_pnpm = PNPM_SETTINGS.contains(&location.default_path);
        if text.is_empty() && !is_for_pnpm {
            return Ok(());
        }
        // Where pnpm can't link from its store to the project, it would put a store in the project.
        let addition = format!("\nstore-dir={}\n", self.pnpm_store(caches).display());
        let addition = if is_for_pnpm { &addition } else { "" };
        let without_logins = self.folder.join(format!("settings-{number}"));
        fs::write(&without_logins, secrets::remove_from_settings(&text) + addition)?;
        let mut with_logins = original;
        if is_for_pnpm {
            text += addition;
            with_logins = self.folder.join(format!("settings-{number}-with-logins"));
            fs::write(&with_logins, text)?;
        }
        self.settings.push(SettingsFile { location, with_logins, without_logins });
        Ok(())
    }

    fn pnpm_store(&self, caches: &Caches) -> PathBuf {
        let layer =
            caches.layers().find(|(location, _)| location.default_path == PNPM_STORE.default_path);
        match layer {
            Some((_, folder)) if !self.can_mount => folder.to_owned(),
            _ => PNPM_STORE.resolve(&self.real),
        }
    }

    /// Returns the paths of the user's toolchains, which may also lie outside the home folder.
    pub fn toolchains(&self) -> impl Iterator<Item = &Path> {
        self.toolchains.iter().map(PathBuf::as_path)
    }

    /// Adds the caches, the settings and, if the command may have them, the logins.
    pub fn add_to(&self, files: &mut FilePolicy, caches: &Caches, privilege: Privilege) {
        for (location, folder) in caches.layers() {
            if self.can_mount {
                files.replace_writable(&location.resolve(&self.real), folder);
            } else {
                files.allow_write(folder);
            }
        }
        for settings in &self.settings {
            let original = settings.location.resolve(&self.real);
            let shown = settings.file_for(privilege);
            if self.can_mount {
                files.replace_read_only(&original, shown);
            } else {
                // A system-wide file can't be moved with `$HOME`, and tools fail if they can't read
                // it.
                if Path::new(settings.location.default_path).is_relative() {
                    files.hide(&original);
                }
                files.allow_read(shown);
            }
        }
        for login in LOGINS.iter().map(|location| location.resolve(&self.real)) {
            if privilege == Privilege::Logins {
                files.allow_read(&login)
            } else {
                files.hide(&login)
            }
        }
    }

    /// Returns the variables that point tools to their caches and settings.
    ///
    /// If the sandbox can't mount, this also creates a substitute `$HOME`, with a link to
    /// everything that `files` shows of the real one.
    pub fn redirect(
        &self,
        files: &mut FilePolicy,
        caches: &Caches,
        privilege: Privilege,
    ) -> io::Result<Vec<Variable>> {
        let set = |name: &str, path: &Path| (name.to_owned(), Some(path.display().to_string()));
        let mut variables = vec![set("pnpm_config_store_dir", &self.pnpm_store(caches))];
        if self.can_mount {
            // A variable outranks a settings file, which may name a folder that commands can't see.
            let named =
                CACHES.iter().filter(|cache| SETTABLE_IN_FILES.contains(&cache.default_path));
            variables.extend(
                named.filter_map(|cache| Some(set(cache.variable?, &cache.resolve(&self.real)))),
            );
            // A hard link can't cross from one mount to another, and uv would warn of that.
            variables.push(("UV_LINK_MODE".to_owned(), Some("copy".to_owned())));
            return Ok(variables);
        }
        let substitute_home = self.folder.join(format!("{privilege:?}").to_lowercase());
        fs::create_dir_all(&substitute_home)?;
        let mut outer: Option<PathBuf> = None;
        for (name, target) in self.links(files, caches, privilege) {
            if outer.as_ref().is_some_and(|outer| name.starts_with(outer)) {
                continue;
            }
            let link = substitute_home.join(&name);
            if let Some(parent) = link.parent() {
                fs::create_dir_all(parent)?;
            }
            match symlink(target, link) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => outer = Some(name),
            }
        }
        files.allow_read(&substitute_home);
        let moved =
            [BASES, CACHES, SETTINGS].concat().into_iter().filter_map(|location| location.variable);
        variables.extend(moved.map(|name| (name.to_owned(), None)));
        variables.push(set("HOME", &substitute_home));
        Ok(variables)
    }

    /// Returns the links for the substitute `$HOME`, as a map from relative path to target.
    fn links(
        &self,
        files: &FilePolicy,
        caches: &Caches,
        privilege: Privilege,
    ) -> BTreeMap<PathBuf, PathBuf> {
        let mut visible: Vec<_> =
            files.entries().filter(|(_, view)| **view != PathView::Hidden).collect();
        visible.retain(|(path, _)| !path.starts_with(caches.folder()) && *path != self.real);
        let mut visible: Vec<_> = visible.into_iter().map(|(path, _)| path.to_owned()).collect();
        if files.is_visible(&self.real) {
            visible.extend(readable_entries(&self.real).map(|entry| entry.path()));
        }
        let visible = visible.into_iter().filter_map(|path| {
            let name = path.strip_prefix(&self.real).ok()?.to_owned();
            Some((name, path))
        });
        let caches_and_settings = caches.layers().chain(
            self.settings.iter().map(|settings| (settings.location, settings.file_for(privilege))),
        );
        let caches_and_settings = caches_and_settings
            .filter(|(location, _)| Path::new(location.default_path).is_relative());
        let caches_and_settings = caches_and_settings
            .map(|(location, target)| (location.default_path.into(), target.to_owned()));
        // Later entries win, so an installed toolchain replaces an empty cache at the same path.
        let caches_and_settings: Vec<(PathBuf, PathBuf)> = caches_and_settings.collect();
        let installed = self.toolchains.iter().filter_map(|path| {
            Some((path.strip_prefix(&self.real).ok()?.to_owned(), path.clone()))
        });
        visible.chain(caches_and_settings).chain(installed).collect()
    }
}

/// Whether the user has a file with a registry's login.
pub(super) fn has_logins(home: &Path) -> bool {
    let has_login = |location: &ToolPath| {
        let text = fs::read_to_string(location.resolve(home)).unwrap_or_default();
        !secrets::remove_from_settings(&text).lines().eq(text.lines())
    };
    LOGINS.iter().any(|location| location.resolve(home).exists()) || SETTINGS.iter().any(has_login)
}

/// The caches whose place is commonly set in a settings file.
const SETTABLE_IN_FILES: &[&str] = &[".npm", ".cache/pip", ".cache/uv"];

impl SettingsFile {
    fn file_for(&self, privilege: Privilege) -> &Path {
        if privilege == Privilege::Logins { &self.with_logins } else { &self.without_logins }
    }
}

/// The files of certificate authorities that a settings file names.
fn certificate_files(settings: &str, home: &Path) -> Vec<PathBuf> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?i-u:cafile|cert|(?:ssl)?cainfo|httpsCaFilePath|ssl_verify)";
        secrets::compile(&format!(r#"(?m)^[ \t]*{name}[ \t]*[=:][ \t]*["']?(~?/[^"'\r\n]*)"#))
    });
    if settings.is_empty() {
        return Vec::new();
    }
    let named = SETTING.captures_iter(settings).map(|setting| setting[1].trim().to_owned());
    let named = named.map(|path| home.join(path.strip_prefix("~/").unwrap_or(&path)));
    named.filter(|path| path.is_file()).collect()
}
