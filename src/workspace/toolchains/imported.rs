//! Reads what the user has already written to prepare the worktrees of other tools.

use std::path::{Path, PathBuf};

use globset::Glob;
use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use serde_json::Value;

use super::files::{ProjectFiles, THIRD_PARTY};
use crate::workspace::git::{self, Git};

/// The variables that those tools give their scripts, each with our value for it.
const VARIABLES: [(&str, &str); 7] = [
    ("CODEX_SOURCE_TREE_PATH", "$HARNESS_CHECKOUT"),
    ("CODEX_WORKTREE_PATH", "$PWD"),
    ("CONDUCTOR_PORT", "$HARNESS_PORT"),
    ("CONDUCTOR_ROOT_PATH", "$HARNESS_CHECKOUT"),
    ("CONDUCTOR_WORKSPACE_NAME", "$COMPOSE_PROJECT_NAME"),
    ("CONDUCTOR_WORKSPACE_PATH", "$PWD"),
    ("ROOT_WORKTREE_PATH", "$HARNESS_CHECKOUT"),
];

/// Another tool's commands for a new worktree, and for one that is about to be removed.
pub struct ImportedScripts {
    /// The file that the scripts come from.
    pub file: &'static str,
    pub setup: String,
    pub teardown: Option<String>,
    /// Whether the set-up script deals with `.env` files itself.
    pub handles_env_files: bool,
}

pub fn scripts(files: &ProjectFiles) -> Option<ImportedScripts> {
    let from_keys = |file, setup, teardown| {
        let settings = files.parse(file);
        let script = |key| {
            settings.pointer(key)?.as_str().map(str::trim).filter(|script| !script.is_empty())
        };
        Some(ImportedScripts::new(file, script(setup)?, script(teardown), files))
    };
    from_keys(".codex/environments/environment.toml", "/setup/script", "/cleanup/script")
        .or_else(|| from_keys(".conductor/settings.toml", "/scripts/setup", "/scripts/archive"))
        .or_else(|| from_keys("conductor.json", "/scripts/setup", "/scripts/archive"))
        .or_else(|| cursor(files))
}

fn cursor(files: &ProjectFiles) -> Option<ImportedScripts> {
    let file = ".cursor/worktrees.json";
    let settings = files.parse(file);
    let setup = match settings.get("setup-worktree-unix").or(settings.get("setup-worktree"))? {
        Value::String(script) => {
            format!("bash {}", shlex::try_quote(&format!(".cursor/{script}")).ok()?)
        }
        commands => {
            let commands = commands.as_array()?.iter().filter_map(Value::as_str);
            // A command that changes folder gets a subshell, because each must start in the
            // project's folder.
            let alone = |command: &str| {
                if command.contains("cd ") { format!("({command})") } else { command.to_owned() }
            };
            commands.map(alone).reduce(|all, next| format!("{all} && {next}"))?
        }
    };
    Some(ImportedScripts::new(file, &setup, None, files))
}

impl ImportedScripts {
    fn new(file: &'static str, setup: &str, teardown: Option<&str>, files: &ProjectFiles) -> Self {
        Self {
            file,
            setup: with_variables(setup, files),
            teardown: teardown.map(|script| with_variables(script, files)),
            handles_env_files: with_named_files(setup, files).contains(".env"),
        }
    }
}

/// A script's text, followed by that of the project's files which it names.
fn with_named_files(script: &str, files: &ProjectFiles) -> String {
    let words = shlex::split(script).unwrap_or_default();
    [script.to_owned()]
        .into_iter()
        .chain(words.iter().filter_map(|word| files.read(word)))
        .collect()
}

/// Returns the script, preceded by exports of the other tool's variables that it uses.
fn with_variables(script: &str, files: &ProjectFiles) -> String {
    let text = with_named_files(script, files);
    let used = VARIABLES.iter().filter(|(name, _)| text.contains(name));
    let exports: String =
        used.map(|(name, value)| format!("export {name}=\"{value}\"; ")).collect();
    exports + script
}

/// The files and folders that `.worktreeinclude` names and that git ignores, as globs.
pub fn included_files(files: &ProjectFiles) -> Vec<String> {
    let Some(text) = files.read(".worktreeinclude") else { return Vec::new() };
    let mut rules = GitignoreBuilder::new(&files.folder);
    for line in text.lines() {
        // A rule that can't be read is skipped, as git skips it.
        let _ = rules.add_line(None, line);
    }
    let Ok(rules) = rules.build() else { return Vec::new() };
    let is_named = |path: &Path| rules.matched_path_or_any_parents(path, path.is_dir()).is_ignore();

    let mut named = Vec::<PathBuf>::new();
    let mut folders = vec![files.folder.clone()];
    while let Some(folder) = folders.pop() {
        let mut walk = WalkBuilder::new(folder);
        for entry in walk.standard_filters(false).max_depth(Some(1)).build().flatten().skip(1) {
            let path = entry.path();
            let name = entry.file_name().to_string_lossy();
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let is_skipped = name == ".git" || THIRD_PARTY.contains(&&*name);
            if name != ".git" && is_named(path) && (!is_folder || is_ignored(files, path)) {
                named.extend(path.strip_prefix(&files.folder).map(Path::to_owned));
            } else if is_folder && !is_skipped {
                folders.push(path.to_owned());
            }
        }
    }
    // A pattern is kept as one, so that it covers later files too. `copy` has no exceptions, and
    // its patterns don't search ignored folders.
    let has_exceptions = text.lines().any(|line| line.starts_with('!'));
    let patterns = text
        .lines()
        .map(str::trim)
        .filter(|line| !has_exceptions && !line.starts_with('#') && line.contains('*'));
    let as_glob = |line: &str| match line.trim_end_matches('/') {
        line if line.contains('/') => line.trim_start_matches('/').to_owned(),
        line => format!("**/{line}"),
    };
    let mut globs: Vec<_> = patterns.map(as_glob).collect();
    let matchers =
        globs.iter().filter_map(|glob| Glob::new(glob).ok()).map(|glob| glob.compile_matcher());
    let matchers: Vec<_> = matchers.collect();
    named.retain(|path| {
        !matchers.iter().any(|glob| glob.is_match(path))
            || path.parent().is_some_and(|folder| is_ignored(files, &Path::new(".").join(folder)))
    });
    globs.extend(
        git::display_paths(ignored(files, &named)).iter().map(|path| globset::escape(path)),
    );
    globs.sort();
    globs
}

fn is_ignored(files: &ProjectFiles, path: &Path) -> bool {
    !ignored(files, &[path.to_owned()]).is_empty()
}

/// Those of the paths that git ignores.
fn ignored(files: &ProjectFiles, paths: &[PathBuf]) -> Vec<PathBuf> {
    let git = Git::for_user(&files.folder);
    let answer = git.command(["check-ignore", "-z", "--stdin"]).input_paths(paths).yes_or_no();
    answer.map(|(_, output)| git::fields(&output).map(git::path).collect()).unwrap_or_default()
}
