//! Works out which files a command would read or change through the paths that it is given.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use ignore::overrides::OverrideBuilder;

use crate::paths::normalize;
use crate::permissions::{Tool, wildcard};
use crate::tools::call::Question;
use crate::tools::fence::{PathPolicy, ResolvedPath};
use crate::tools::walk::{Entry, walk};

/// How many files are looked at for one pattern or one search before the operator is asked.
const FILE_LIMIT: usize = 50_000;

/// A reason why a command can't simply be run as a read-only one.
pub enum NotReadOnly {
    /// The command is not known to be read-only, for this reason. An allow rule for the command
    /// settles that.
    Unclear(String),
    /// The command would show a likely secret. `rule` is the allow rule that would permit it.
    Secret { reason: String, rule: String },
    /// The command searches a folder that holds this secret or denied file, so the sandbox must
    /// hide the file.
    MustNotSee(PathBuf),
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

type Filter<'a> = Box<dyn Fn(&Entry) -> bool + 'a>;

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
                    let is_skipped = is_hidden || (heeds_ignores && entry.listed.is_ignore());
                    entry.listed.is_whitelist() || !is_skipped
                }))
            }
        }
    }
}

/// Checks the paths that one command uses, and collects the concerns that they raise.
pub struct ReadSet<'a> {
    pub fence: &'a PathPolicy,
    pub cwd: &'a Path,
    /// The first concern of each kind, and every file that must be hidden.
    pub doubts: Vec<NotReadOnly>,
}

impl<'a> ReadSet<'a> {
    pub fn new(fence: &'a PathPolicy, cwd: &'a Path) -> Self {
        Self { fence, cwd, doubts: Vec::new() }
    }

    /// Records that the command is not known to be read-only.
    pub fn unclear(&mut self, reason: String) {
        self.raise(NotReadOnly::Unclear(reason));
    }

    fn raise(&mut self, doubt: NotReadOnly) {
        if !self.doubts.iter().any(|known| discriminant(known) == discriminant(&doubt)) {
            self.doubts.push(doubt);
        }
    }

    /// The folder that `cd` would go to, if that is certain and the file tools can reach it.
    pub fn enter(&self, folder: &str) -> Option<PathBuf> {
        let target = normalize(&self.cwd.join(folder));
        // If the target doesn't exist, bash resolves `..` again with links followed.
        let is_certain = target.is_dir() || !folder.contains("..");
        let is_inside = self.fence.locate(&target, ".").is_ok();
        (is_certain && is_inside && !folder.starts_with(['-', '~']) && !folder.contains('$'))
            .then_some(target)
    }

    /// Records that the command learns whether the path exists, or what a folder contains. Returns
    /// the files that the path may lead to.
    pub fn name(&mut self, path: &str) -> Vec<ResolvedPath> {
        self.reach(Tool::Read, path)
    }

    /// Records that the command creates, changes or removes the file.
    pub fn write(&mut self, path: &str) {
        self.reach(Tool::Write, path);
    }

    /// Applies the rules for `tool` to a path, and returns the files that the path may lead to.
    fn reach(&mut self, tool: Tool, path: &str) -> Vec<ResolvedPath> {
        let places = match self.fence.locate(self.cwd, path) {
            Ok(place) if !path.contains("$?") => vec![place],
            _ if path == "/dev/null" => Vec::new(),
            _ => {
                self.unclear(format!("`{path}` leads outside the workspace"));
                self.fence.outside(self.cwd, path)
            }
        };
        for place in &places {
            if let Some(rule) = self.fence.denial(tool, place) {
                self.raise(NotReadOnly::Denied(rule.refusal(&format!("`{path}`"))));
            }
            self.guard_asked(tool, place);
        }
        places
    }

    /// Records that the command shows the file's content. With a recursion, it also shows the
    /// content of the files in a folder.
    pub fn content(&mut self, path: &str, sweep: Option<&Recursion<'_>>) {
        for place in self.name(path) {
            // A folder outside the project isn't walked, because it can be as large as the disk.
            let is_ours = place.root != Path::new("/")
                || self.fence.roots.in_workspace(&place.real).is_some();
            match sweep {
                Some(sweep) if place.real.is_dir() && is_ours => self.check_folder(&place, sweep),
                _ => self.guard_secret(&place),
            }
        }
    }

    fn guard_asked(&mut self, tool: Tool, place: &ResolvedPath) {
        if let Some(rule) = self.fence.ask_rule(tool, place) {
            self.raise(NotReadOnly::Asked(Question::by_rule(rule).reason));
        }
    }

    /// Records that git shows the changes under `path`, which may include those to a restricted
    /// file.
    pub fn changes(&mut self, path: &str) {
        let fence = self.fence;
        // In an isolating sandbox, git has no restricted file in its history and treats it as
        // unchanged.
        let guards_files = !fence.is_isolated
            && fence.deny.iter().chain(&fence.ask).any(|rule| rule.is_for(Tool::Read));
        let Some(folder) = fence.locate(self.cwd, path).ok().filter(|_| guards_files) else {
            return;
        };
        for entry in walk(&folder, |entry| entry.name() != ".git" && !entry.listed.is_ignore()) {
            let place = fence.within(&folder, &entry.path);
            self.guard_asked(Tool::Read, &place);
            if fence.denial(Tool::Read, &place).is_some() {
                self.unclear(format!("it may show `{}`, which a rule denies", place.shown));
            }
        }
    }

    fn guard_secret(&mut self, place: &ResolvedPath) {
        if self.fence.is_secret(place) {
            let reason = format!("it reads `{}`, which may hold secrets", place.shown);
            self.raise(NotReadOnly::Secret { reason, rule: self.fence.rule_to_read(place) });
        }
    }

    /// Checks every file that the command would read in `folder`.
    fn check_folder(&mut self, folder: &ResolvedPath, sweep: &Recursion<'_>) {
        let Some(reads) = sweep.reads(folder, self.cwd) else {
            return self.unclear(format!("it may read anything under `{}`", folder.shown));
        };
        for (seen, entry) in walk(folder, reads).enumerate() {
            if seen == FILE_LIMIT {
                return self.unclear(format!("`{}` has too many files to check", folder.shown));
            }
            if !entry.kind.is_file() {
                continue;
            }
            let place = self.fence.within(folder, &entry.path);
            let denial = self.fence.denial(Tool::Read, &place);
            if self.fence.is_isolated && (denial.is_some() || self.fence.is_secret(&place)) {
                self.doubts.push(NotReadOnly::MustNotSee(place.real));
                continue;
            }
            if let Some(rule) = denial {
                let refusal = format!(
                    "This would read `{}`, which the rule `{rule}` denies. Search other folders, \
                     or use Grep, which skips it.",
                    place.shown
                );
                return self.raise(NotReadOnly::Denied(refusal));
            }
            self.guard_asked(Tool::Read, &place);
            self.guard_secret(&place);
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
                let places = self.name(&folder.to_string_lossy());
                let entries = places.iter().flat_map(|place| place.real.read_dir());
                let entries = entries.flatten().flatten();
                // Before version 5.2, bash lets a pattern match `..`.
                for name in entries.map(|entry| entry.file_name()).chain(["..".into()]) {
                    if fits(&name.to_string_lossy()) {
                        matches.push(folder.join(name));
                    }
                }
                if matches.len() > FILE_LIMIT {
                    self.unclear(format!("`{pattern}` matches too many files to check"));
                    return Vec::new();
                }
            }
            paths = matches;
        }
        paths.retain(|path| {
            let path = self.cwd.join(path);
            let in_worktree = self.fence.roots.in_workspace(&path);
            in_worktree.into_iter().chain([path]).any(|path| path.symlink_metadata().is_ok())
        });
        if paths.iter().any(|path| path.to_str().is_none_or(|path| path.starts_with('-'))) {
            self.unclear(format!("`{pattern}` matches a name that could pass for an option"));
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
    wildcard(&loose.replace('?', "*"), name)
}
