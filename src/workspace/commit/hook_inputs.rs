//! Finds the files among a run's changes that decide what the user's hooks run.
//!
//! Those are the hooks themselves, the settings of hook managers and of the tools that they start,
//! and the scripts that any of these name, directly or through other scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hooks::{Hook, UserHooks, is_executable};
use crate::text;
use crate::turn::Commit;
use crate::workspace::error::Result;
use crate::workspace::git::path_diff::FileMode;
use crate::workspace::repo::diff::FileChange;
use crate::workspace::repo::tree::TreeEntry;

/// How the names begin of the files and folders that say which commands a hook runs.
const MANAGER_SETTINGS: &[&str] = &[
    ".husky",
    "husky.config.",
    ".pre-commit-",
    "prek.toml",
    "lefthook",
    ".lefthook",
    ".lintstagedrc",
    "lint-staged.config.",
    ".nano-staged",
    "simple-git-hooks",
    ".simple-git-hooks",
    ".overcommit",
    ".git-hooks",
    ".cargo-husky",
    "captainhook.json",
    "grumphp.yml",
    "hk.pkl",
];

/// How the names begin of tools' settings that can hold or load code, and of the folders in which
/// tools are installed.
const TOOL_SETTINGS: &[&str] = &[
    ".eslintrc",
    "eslint.config.",
    ".prettierrc",
    "prettier.config.",
    ".commitlintrc",
    "commitlint.config.",
    ".stylelintrc",
    "stylelint.config.",
    ".npmrc",
    ".yarnrc",
    ".pnpmfile.",
    "node_modules",
    ".venv",
];

/// The task runners, and the names of the files in which each finds its commands.
const TASK_RUNNERS: &[(&str, &[&str])] = &[
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("rake", &["Rakefile"]),
    ("tox", &["tox.ini"]),
    ("nox", &["noxfile.py"]),
    ("mise", &["mise.toml", ".mise.toml"]),
    ("deno", &["deno.json", "deno.jsonc"]),
    ("composer", &["composer.json"]),
    ("cargo", &[".cargo/config.toml"]),
];

/// The keys of `package.json` that hold the commands of hooks.
const PACKAGE_HOOK_KEYS: &[&str] =
    &["lint-staged", "nano-staged", "husky", "simple-git-hooks", "pre-commit", "gitHooks"];

/// The other keys of `package.json` that decide which programs those commands start.
const PACKAGE_TOOL_KEYS: &[&str] = &[
    "scripts",
    "dependencies",
    "devDependencies",
    "optionalDependencies",
    "overrides",
    "resolutions",
    "pnpm",
    "packageManager",
    "prettier",
    "eslintConfig",
    "commitlint",
];

/// The extensions that mark a file as a script, even if it isn't executable.
const SCRIPT_EXTENSIONS: &[&str] =
    &["sh", "bash", "zsh", "py", "js", "cjs", "mjs", "ts", "rb", "pl", "php", "mk"];

/// The files and words that have been reached from the hooks so far.
#[derive(Default)]
struct Reached {
    files: BTreeSet<PathBuf>,
    /// The words of the commands in those files. Of a path, only the file's name is kept, because
    /// the rest may be a variable.
    words: BTreeSet<String>,
    /// The names at the end of relative paths, which may lack their extension, as in an import.
    imports: BTreeSet<String>,
}

impl UserHooks {
    /// The files that differ between two commits and are hooks, or decide what hooks run. There are
    /// none if the repository has no hooks.
    pub fn changed_inputs(&self, from: &Commit, to: &Commit) -> Result<Vec<FileChange>> {
        let repo = &self.repo;
        let exists = Hook::ALL.map(|hook| self.may_exist(hook, to));
        if !exists.into_iter().collect::<Result<Vec<_>>>()?.contains(&true) {
            return Ok(Vec::new());
        }
        let before = repo.entries(&from.0)?;
        let after = repo.entries(&to.0)?;
        let reached = self.reach(&after)?;
        let mut inputs = Vec::new();
        for file in repo.changes(from, to)? {
            let paths = [file.real_old_path(), file.real_path()];
            let is_input = if paths[1].ends_with("package.json") {
                let old = self.package(before.get(&paths[0]))?;
                let new = self.package(after.get(&paths[1]))?;
                PACKAGE_HOOK_KEYS.iter().chain(PACKAGE_TOOL_KEYS).any(|key| old[key] != new[key])
            } else {
                paths.iter().any(|path| {
                    reached.files.contains(path)
                        || self.is_hook_or_manager_setting(path)
                        || has_name(path, TOOL_SETTINGS)
                        || before.get(path).is_some_and(|entry| reached.runs(path, entry))
                })
            };
            if is_input {
                inputs.push(file);
            }
        }
        Ok(inputs)
    }

    /// Follows the hooks' commands through these files.
    fn reach(&self, files: &BTreeMap<PathBuf, TreeEntry>) -> Result<Reached> {
        let mut reached = Reached::default();
        let mut installed: Vec<_> = Hook::ALL.map(|hook| self.folder.join(hook.name())).into();
        installed.retain(|file| is_executable(file));
        if let Some(folder) = self.project_folder() {
            installed.extend(Hook::ALL.map(|hook| self.repo.top().join(folder).join(hook.name())));
        }
        for file in installed {
            reached.add_words(&text::decode(&fs::read(&file).unwrap_or_default()));
            // A hook may be a link to one of the project's files.
            let real = file.canonicalize().unwrap_or(file);
            reached.words.extend(real.file_name().map(|name| name.to_string_lossy().into_owned()));
        }
        let packages = files.iter().filter(|(path, _)| path.ends_with("package.json"));
        let packages = packages.map(|(_, entry)| self.package(Some(entry)));
        let packages = packages.collect::<Result<Vec<_>>>()?;
        loop {
            let known = reached.size();
            packages.iter().for_each(|package| reached.add_package(package));
            for (path, entry) in files {
                let is_new = !reached.files.contains(path)
                    && (self.is_hook_or_manager_setting(path) || reached.runs(path, entry));
                if is_new {
                    reached.files.insert(path.clone());
                    reached
                        .add_words(&text::decode(&self.repo.read_blobs(&[&entry.blob])?.concat()));
                }
            }
            if known == reached.size() {
                return Ok(reached);
            }
        }
    }

    fn is_hook_or_manager_setting(&self, path: &Path) -> bool {
        let is_hook = |hook: &Hook| self.folder.join(hook.name()) == self.repo.top().join(path);
        has_name(path, MANAGER_SETTINGS)
            || self.project_folder().is_some_and(|folder| path.starts_with(folder))
            || Hook::ALL.iter().any(is_hook)
    }

    /// Reads a `package.json`. One that is missing has no keys. The text of one that can't be
    /// parsed stands for its scripts, so that any change to it counts.
    fn package(&self, entry: Option<&TreeEntry>) -> Result<Value> {
        let Some(entry) = entry else { return Ok(Value::Null) };
        let contents = self.repo.read_blobs(&[&entry.blob])?.concat();
        let contents = text::decode(&contents);
        Ok(serde_json::from_str(&contents)
            .unwrap_or_else(|_| serde_json::json!({"scripts": contents})))
    }
}

impl Reached {
    fn size(&self) -> usize {
        self.files.len() + self.words.len() + self.imports.len()
    }

    fn add_words(&mut self, commands: &str) {
        let is_separator = |c: char| !c.is_alphanumeric() && !"_-./:@+".contains(c);
        let lines = commands.lines().filter(|line| !line.trim_start().starts_with('#'));
        for word in lines.flat_map(|line| line.split(is_separator)) {
            let name = word.rsplit('/').next().unwrap_or(word);
            self.words.insert(name.to_owned());
            if word.starts_with("./") || word.starts_with("../") {
                self.imports.insert(name.to_owned());
            }
        }
    }

    /// Adds a package's hook commands, and those of its scripts that a reached command names.
    fn add_package(&mut self, package: &Value) {
        for key in PACKAGE_HOOK_KEYS {
            self.add_words(&package[key].to_string());
        }
        for (name, command) in package["scripts"].as_object().into_iter().flatten() {
            let names = [Some(name.as_str()), name.strip_prefix("pre"), name.strip_prefix("post")];
            if names.into_iter().flatten().any(|name| self.words.contains(name)) {
                self.add_words(command.as_str().unwrap_or_default());
            }
        }
    }

    /// Whether a reached command names this file as a script, or names its task runner.
    fn runs(&self, path: &Path, entry: &TreeEntry) -> bool {
        let is_task_file = TASK_RUNNERS.iter().any(|(runner, names)| {
            self.words.contains(*runner) && names.iter().any(|name| path.ends_with(name))
        });
        let is_script = entry.mode != FileMode::File
            || path
                .extension()
                .is_none_or(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        is_task_file
            || (is_script && (self.words.contains(&*name) || self.imports.contains(&*stem)))
    }
}

/// Whether the name of the file, or of a folder above it, begins with one of `prefixes`.
fn has_name(path: &Path, prefixes: &[&str]) -> bool {
    path.iter().any(|part| {
        let part = part.to_string_lossy().to_lowercase();
        prefixes.iter().any(|prefix| part.starts_with(prefix))
    })
}
