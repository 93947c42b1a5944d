//! Works out which files a command would read or change through the paths that it is given.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use ignore::overrides::OverrideBuilder;

use crate::paths::normalize;
use crate::permissions::{Tool, matches_wildcard};
use crate::tools::call::PermissionQuestion;
use crate::tools::files::path_policy::{PathPolicy, ResolvedPath};
use crate::tools::files::walk::{WalkEntry, walk};

/// How many files are looked at for one pattern or one search before the operator is asked.
const MAX_FILES: usize = 50_000;

/// A reason why a command can't simply be run as a read-only one.
pub enum Concern {
    /// The command is not known to be read-only, for this reason. An allow rule for the command
    /// settles that.
    Unclear(String),
    /// The command would show a likely secret. `rule` is the allow rule that would permit it.
    Secret { reason: String, rule: String },
    /// The command searches a folder that holds this secret or denied file, so the sandbox must
    /// hide the file.
    MustHide(PathBuf),
    /// An ask rule covers the command, for this reason. No allow rule settles that.
    Asked(String),
    /// A deny rule covers the command. The text is the refusal.
    Denied(String),
}

/// Which files a program reads when it is given a folder.
pub enum Recursion<'a> {
    Grep { include: Vec<&'a str>, exclude_dirs: Vec<&'a str> },
    Ripgrep { hidden: bool, globs: Vec<&'a str> },
    Unknown,
}

type Filter<'a> = Box<dyn Fn(&WalkEntry) -> bool + 'a>;

impl Recursion<'_> {
    /// A filter that accepts at least every file that the program would read and every folder that
    /// it would enter. Returns `None` if that can't be determined.
    fn reads(&self, folder: &ResolvedPath, cwd: &Path) -> Option<Filter<'_>> {
        match self {
            Self::Unknown => None,
            Self::Grep { include, exclude_dirs } => Some(Box::new(|entry| {
                let name = entry.name();
                if entry.kind.is_dir() {
                    return !exclude_dirs.contains(&&*name);
                }
                include.is_empty() || include.iter().any(|glob| may_match(glob, &name))
            })),
            Self::Ripgrep { hidden, globs } => {
                let mut chosen = OverrideBuilder::new(cwd);
                globs.iter().try_for_each(|glob| chosen.add(glob).map(drop)).ok()?;
                let chosen = chosen.build().ok()?;
                // Outside a repository, ripgrep pays no heed to .gitignore.
                let heeds_ignores =
                    folder.root.ancestors().any(|above| above.join(".git").exists());
                Some(Box::new(move |entry| {
                    let verdict = chosen.matched(&entry.path, entry.kind.is_dir());
                    if !verdict.is_none() {
                        return verdict.is_whitelist();
                    }
                    let is_hidden = !hidden && entry.name().starts_with('.');
                    let is_skipped = is_hidden || (heeds_ignores && entry.ignore_match.is_ignore());
                    entry.ignore_match.is_whitelist() || !is_skipped
                }))
            }
        }
    }
}

/// Checks the paths that one command uses, and collects the concerns that they raise.
pub struct ReadSet<'a> {
    pub policy: &'a PathPolicy,
    pub cwd: &'a Path,
    /// The first concern of each kind, and every file that must be hidden.
    pub concerns: Vec<Concern>,
}

impl<'a> ReadSet<'a> {
    pub fn new(policy: &'a PathPolicy, cwd: &'a Path) -> Self {
        Self { policy, cwd, concerns: Vec::new() }
    }

    /// Records that the command is not known to be read-only.
    pub fn add_unclear(&mut self, reason: String) {
        self.add(Concern::Unclear(reason));
    }

    fn add(&mut self, concern: Concern) {
        if !self.concerns.iter().any(|known| discriminant(known) == discriminant(&concern)) {
            self.concerns.push(concern);
        }
    }

    /// The folder that `cd` would go to, if that is certain and the file tools can reach it.
    pub fn enter(&self, folder: &str) -> Option<PathBuf> {
        let target = normalize(&self.cwd.join(folder));
        // If the target doesn't exist, bash resolves `..` again with links followed.
        let is_certain = target.is_dir() || !folder.contains("..");
        let is_inside = self.policy.locate(&target, ".").is_ok();
        (is_certain && is_inside && !folder.starts_with(['-', '~']) && !folder.contains('$'))
            .then_some(target)
    }

    /// Records that the command learns whether the path exists, or what a folder contains. Returns
    /// the files that the path may lead to.
    pub fn check_name(&mut self, path: &str) -> Vec<ResolvedPath> {
        self.check_path(Tool::Read, path)
    }

    /// Records that the command creates, changes or removes the file.
    pub fn check_write(&mut self, path: &str) {
        self.check_path(Tool::Write, path);
    }

    /// Applies the rules for `tool` to a path, and returns the files that the path may lead to.
    fn check_path(&mut self, tool: Tool, path: &str) -> Vec<ResolvedPath> {
        let places = match self.policy.locate(self.cwd, path) {
            Ok(resolved) if !path.contains("$?") => vec![resolved],
            _ if path == "/dev/null" => Vec::new(),
            _ => {
                self.add_unclear(format!("`{path}` leads outside the workspace"));
                self.policy.resolve_outside(self.cwd, path)
            }
        };
        for resolved in &places {
            if let Some(rule) = self.policy.denial(tool, resolved) {
                self.add(Concern::Denied(rule.refusal(&format!("`{path}`"))));
            }
            self.check_ask_rules(tool, resolved);
        }
        places
    }

    /// Records that the command shows the file's content. With a recursion, it also shows the
    /// content of the files in a folder.
    pub fn check_read(&mut self, path: &str, recursion: Option<&Recursion<'_>>) {
        for resolved in self.check_name(path) {
            // A folder outside the project isn't walked, because it can be as large as the disk.
            let may_walk = resolved.root != Path::new("/")
                || self.policy.roots.in_workspace(&resolved.real).is_some();
            match recursion {
                Some(recursion) if resolved.real.is_dir() && may_walk => {
                    self.check_folder(&resolved, recursion)
                }
                _ => self.check_secret(&resolved),
            }
        }
    }

    fn check_ask_rules(&mut self, tool: Tool, resolved: &ResolvedPath) {
        if let Some(rule) = self.policy.ask_rule(tool, resolved) {
            self.add(Concern::Asked(PermissionQuestion::by_rule(rule).reason));
        }
    }

    /// Records that git shows the changes under `path`, which may include those to a restricted
    /// file.
    pub fn check_diff(&mut self, path: &str) {
        let policy = self.policy;
        // In an isolating sandbox, git has no restricted file in its history and treats it as
        // unchanged.
        let guards_files = !policy.is_isolated
            && policy.deny.iter().chain(&policy.ask).any(|rule| rule.is_for(Tool::Read));
        if !guards_files {
            return;
        }
        let Ok(folder) = policy.locate(self.cwd, path) else { return };
        for entry in
            walk(&folder, |entry| entry.name() != ".git" && !entry.ignore_match.is_ignore())
        {
            let resolved = policy.resolve_walked(&folder, &entry.path);
            self.check_ask_rules(Tool::Read, &resolved);
            if policy.denial(Tool::Read, &resolved).is_some() {
                self.add_unclear(format!("it may show `{}`, which a rule denies", resolved.shown));
            }
        }
    }

    fn check_secret(&mut self, resolved: &ResolvedPath) {
        if self.policy.is_secret(resolved) {
            let reason = format!("it reads `{}`, which may hold secrets", resolved.shown);
            self.add(Concern::Secret { reason, rule: self.policy.rule_to_read(resolved) });
        }
    }

    /// Checks every file that the command would read in `folder`.
    fn check_folder(&mut self, folder: &ResolvedPath, recursion: &Recursion<'_>) {
        let Some(reads) = recursion.reads(folder, self.cwd) else {
            return self.add_unclear(format!("it may read anything under `{}`", folder.shown));
        };
        for (seen, entry) in walk(folder, reads).enumerate() {
            if seen == MAX_FILES {
                return self.add_unclear(format!("`{}` has too many files to check", folder.shown));
            }
            if !entry.kind.is_file() {
                continue;
            }
            let resolved = self.policy.resolve_walked(folder, &entry.path);
            let denial = self.policy.denial(Tool::Read, &resolved);
            if self.policy.is_isolated && (denial.is_some() || self.policy.is_secret(&resolved)) {
                self.concerns.push(Concern::MustHide(resolved.real));
                continue;
            }
            if let Some(rule) = denial {
                let refusal = format!(
                    "This would read `{}`, which the rule `{rule}` denies. Search other folders, \
                     or use Grep, which skips it.",
                    resolved.shown
                );
                return self.add(Concern::Denied(refusal));
            }
            self.check_ask_rules(Tool::Read, &resolved);
            self.check_secret(&resolved);
        }
    }

    /// All the paths that the shell could put in a pattern's place, and perhaps more.
    pub fn expand(&mut self, pattern: &str) -> Vec<String> {
        let mut paths = vec![PathBuf::new()];
        for part in Path::new(pattern) {
            let glob = part.to_string_lossy();
            if !glob.contains(['*', '?', '[']) {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            let fits = |name: &str| {
                (glob.starts_with('.') || !name.starts_with('.')) && may_match(&glob, name)
            };
            let mut matches = Vec::new();
            for folder in paths {
                let places = self.check_name(&folder.to_string_lossy());
                let entries = places.iter().flat_map(|resolved| resolved.real.read_dir());
                let entries = entries.flatten().flatten();
                // Before version 5.2, bash lets a pattern match `..`.
                for name in entries.map(|entry| entry.file_name()).chain(["..".into()]) {
                    if fits(&name.to_string_lossy()) {
                        matches.push(folder.join(name));
                    }
                }
                if matches.len() > MAX_FILES {
                    self.add_unclear(format!("`{pattern}` matches too many files to check"));
                    return Vec::new();
                }
            }
            paths = matches;
        }
        paths.retain(|path| {
            let path = self.cwd.join(path);
            let in_worktree = self.policy.roots.in_workspace(&path);
            in_worktree.into_iter().chain([path]).any(|path| path.symlink_metadata().is_ok())
        });
        if paths.iter().any(|path| path.to_str().is_none_or(|path| path.starts_with('-'))) {
            self.add_unclear(format!("`{pattern}` matches a name that could pass for an option"));
        }
        paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }
}

/// Whether a shell pattern could match a name. What `?` and brackets match depends on the locale,
/// so here they match anything.
fn may_match(glob: &str, name: &str) -> bool {
    let loose = match (glob.find(['[', '\\']), glob.rfind(']')) {
        (Some(open), Some(close)) if open < close && !glob.contains('\\') => {
            format!("{}*{}", &glob[..open], &glob[close + 1..])
        }
        (Some(open), _) => format!("{}*", &glob[..open]),
        _ => glob.to_owned(),
    };
    matches_wildcard(&loose.replace('?', "*"), name)
}
