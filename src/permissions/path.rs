//! The pattern of a `Read(…)` or `Edit(…)` rule, and the folders that it counts from.
//!
//! The syntax is that of `.gitignore`, except that `//` starts at the file system's root and `~/`
//! at the home folder. Letter case is ignored, because macOS ignores it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher, GlobSet};

use super::Effect;

/// Where in the project a relative pattern matches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// The pattern is a path from the root.
    Root,
    /// The pattern is a name, which matches in any folder.
    Any,
}

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The folders that path rules are resolved against for one step.
///
/// Rules are written for the user's checkout, so a file in a worktree is matched by the path that
/// it has in the checkout.
#[derive(Clone, Debug)]
pub(crate) struct RuleRoots {
    workspace: PathBuf,
    checkout: PathBuf,
    /// The folders that a relative pattern counts from.
    bases: Vec<PathBuf>,
}

impl RuleRoots {
    /// `workspace` is the step's copy of `checkout`, and `cwd` is the project's folder in the
    /// workspace.
    pub fn new(workspace: &Path, cwd: &Path, checkout: &Path) -> Self {
        let mut roots =
            Self { workspace: workspace.into(), checkout: checkout.into(), bases: Vec::new() };
        let folders = cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
        roots.bases = folders.map(|folder| roots.in_checkout(folder)).collect();
        roots
    }

    /// Lets relative patterns count from one more folder.
    pub fn add_base(&mut self, folder: &Path) {
        self.bases.push(folder.into());
    }

    /// The worktree's counterpart of a path in the checkout.
    pub fn in_workspace(&self, path: &Path) -> Option<PathBuf> {
        let inner = path.strip_prefix(&self.checkout).ok()?;
        (!path.starts_with(&self.workspace)).then(|| self.workspace.join(inner))
    }

    fn in_checkout(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.workspace).map_or(path.into(), |inner| self.checkout.join(inner))
    }
}

/// Matches the paths that a `Read(…)` or `Edit(…)` rule covers.
#[derive(Clone, Debug)]
pub(super) struct PathPattern {
    /// The globs that are matched against a path relative to one of the base folders.
    relative: Vec<GlobMatcher>,
    /// The globs that are matched against an absolute path.
    absolute: Vec<GlobMatcher>,
    /// The later negations of the rule's list, each as written and as a glob.
    exceptions: Vec<(String, GlobMatcher)>,
    /// Whether negations apply. Claude Code applies them only to patterns that start with a name or
    /// with `./`.
    takes_exceptions: bool,
}

/// A pattern that starts with `!`.
#[derive(Clone, Debug)]
pub(super) struct Negation(GlobMatcher);

impl Negation {
    /// Parses the text that follows the `!`.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        if pattern.is_empty() || ["./", "~/", "//"].iter().any(|start| pattern.starts_with(start)) {
            return Err("would have no effect; after `!`, write a name or a path from the \
                        project's root, like `!.env.example`"
                .into());
        }
        let pattern = pattern.trim_end_matches('/');
        let glob = if pattern.contains('/') {
            without_contents(pattern.trim_start_matches('/')).to_owned()
        } else {
            format!("**/{pattern}")
        };
        compile(&with_literal_braces(&glob)).map(Self)
    }
}

impl PathPattern {
    pub fn parse(pattern: &str, effect: Effect) -> Result<Self, String> {
        let is_absolute = pattern.starts_with("//") || pattern.starts_with("~/");
        if !is_absolute && pattern.split('/').any(|part| part == "..") {
            return Err("has `..`; write the path from the project's root, or from `//`".into());
        }
        let home = || etcetera::home_dir().map_err(|_| "needs a home folder; set HOME");
        let mut relative = Vec::new();
        let mut absolute = Vec::new();
        if let Some(rest) = pattern.strip_prefix("//") {
            absolute.extend(globs_under(Path::new("/"), rest, effect));
        } else if let Some(rest) = pattern.strip_prefix("~/") {
            absolute.extend(globs_under(&home()?, rest, effect));
        } else if let Some(rest) = pattern.strip_prefix('/') {
            relative.push(relative_glob(rest, Depth::Root));
            // One slash means the project's root, but people write whole paths with it too.
            if !rest.is_empty() && !rest.starts_with('*') {
                absolute.extend(globs_under(Path::new("/"), rest, effect));
            }
        } else {
            let name = pattern.trim_start_matches("./").trim_end_matches('/');
            // To a deny or ask rule, `./name` and `name/**` also mean that name at any depth.
            let is_name = if effect.restricts() {
                !without_contents(name).contains('/')
            } else {
                !pattern.trim_end_matches('/').contains('/')
            };
            let depth = if is_name { Depth::Any } else { Depth::Root };
            relative.push(relative_glob(name, depth));
        }
        Ok(Self {
            relative: compile_all(&relative, effect)?,
            absolute: compile_all(&absolute, effect)?,
            exceptions: Vec::new(),
            takes_exceptions: !is_absolute && !pattern.starts_with('/'),
        })
    }

    /// Narrows the pattern by a later negation, if negations apply to it.
    pub fn except(&mut self, written: &str, Negation(glob): &Negation) {
        if self.takes_exceptions {
            self.exceptions.push((written.to_owned(), glob.clone()));
        }
    }

    /// The negations that narrow this pattern, as they were written.
    pub fn exceptions(&self) -> impl Iterator<Item = &str> {
        self.exceptions.iter().map(|(written, _)| written.as_str())
    }

    /// Whether this matches an absolute path or a folder above it. As in `.gitignore`, a negation
    /// can't take a file out of a folder that is matched as a whole.
    pub fn covers(&self, path: &Path, roots: &RuleRoots) -> bool {
        let is_covered = |path: &Path, globs: &[GlobMatcher]| {
            path.ancestors().filter(|part| !part.as_os_str().is_empty()).any(|part| {
                globs.iter().any(|glob| glob.is_match(part))
                    && !self.exceptions.iter().any(|(_, glob)| glob.is_match(part))
            })
        };
        let path = roots.in_checkout(path);
        let mut from_bases = roots.bases.iter().filter_map(|base| path.strip_prefix(base).ok());
        is_covered(&path, &self.absolute)
            || from_bases.any(|relative| is_covered(relative, &self.relative))
    }

    /// The part of each absolute glob that comes before its first wildcard.
    pub fn fixed_folders(&self) -> Vec<PathBuf> {
        let fixed = |glob: &GlobMatcher| {
            let parts = Path::new(glob.glob().glob()).iter();
            parts.take_while(|part| !part.to_string_lossy().contains(WILDCARDS)).collect()
        };
        self.absolute.iter().map(fixed).collect()
    }

    /// Absolute patterns that match in the workspace what this one matches in the checkout.
    pub fn moved_to_workspace(&self, roots: &RuleRoots) -> Vec<String> {
        let mut rests = Vec::new();
        if roots.workspace != roots.checkout {
            for glob in &self.absolute {
                rests.extend(rests_below(glob.glob().glob(), &roots.checkout));
            }
        }
        let workspace = escape(&roots.workspace);
        let mut patterns: Vec<_> =
            rests.iter().map(|rest| format!("/{workspace}/{rest}")).collect();
        // Anchored relative globs are made absolute, because an agent program would resolve them
        // from a folder of its own choosing.
        let anchored = self.relative.iter().map(|glob| glob.glob().glob());
        for glob in anchored.filter(|glob| self.exceptions.is_empty() && !glob.starts_with("**/")) {
            let bases =
                roots.bases.iter().map(|base| roots.in_workspace(base).unwrap_or(base.clone()));
            patterns.extend(bases.map(|base| format!("/{}/{glob}", escape(&base))));
        }
        patterns
    }
}

/// Matches the start of an absolute glob against a folder, and returns each way in which the glob
/// can go on inside it.
fn rests_below(glob: &str, folder: &Path) -> Vec<String> {
    let mut parts: Vec<_> = glob.split('/').skip(1).collect();
    parts.dedup_by(|a, b| *a == "**" && *b == "**");
    // Each position is a number of the glob's parts that the folder's names so far can have
    // matched.
    let mut positions = BTreeSet::from([0]);
    for name in folder.iter().skip(1) {
        let matches = |at: usize| {
            parts.get(at).is_some_and(|part| compile(part).is_ok_and(|part| part.is_match(name)))
        };
        let advance = |at: usize| match parts.get(at) {
            None => [Some(at), None],
            Some(&"**") => [Some(at), matches(at + 1).then_some(at + 2)],
            Some(_) => [matches(at).then_some(at + 1), None],
        };
        positions = positions.into_iter().flat_map(advance).flatten().collect();
    }
    let rest = |at: usize| if at == parts.len() { "**".to_owned() } else { parts[at..].join("/") };
    positions.into_iter().map(rest).collect()
}

fn relative_glob(pattern: &str, depth: Depth) -> String {
    match without_contents(pattern.trim_end_matches('/')) {
        "" | "." => "**".to_owned(),
        name if depth == Depth::Any => format!("**/{name}"),
        path => path.to_owned(),
    }
}

/// The globs for `pattern` under `folder`. Calls are judged by their real paths, so a deny or ask
/// rule gets a second glob in which the links before its first wildcard are followed.
fn globs_under(folder: &Path, pattern: &str, effect: Effect) -> Vec<String> {
    let parts: Vec<_> = without_contents(pattern.trim_end_matches('/')).split('/').collect();
    let parts: Vec<_> = parts.into_iter().filter(|part| !matches!(*part, "" | ".")).collect();
    let glob = |start: &Path, rest: &[&str]| match (escape(start).trim_end_matches('/'), rest) {
        ("", []) => "/**".to_owned(),
        (start, _) => [&[start], rest].concat().join("/"),
    };
    let fixed = parts.iter().take_while(|part| !part.contains(WILDCARDS)).count();
    let with_links_followed = |length: usize| {
        let start = folder.join(parts[..length].join("/")).canonicalize().ok()?;
        Some(glob(&start, &parts[length..]))
    };
    let mut globs = vec![glob(folder, &parts)];
    if effect.restricts() {
        globs.extend((0..=fixed).rev().find_map(with_links_followed));
    }
    globs.dedup();
    globs
}

/// Removes a final `/**`, because a rule for everything in a folder is a rule for the folder.
fn without_contents(pattern: &str) -> &str {
    pattern.strip_suffix("/**").unwrap_or(pattern)
}

fn escape(path: &Path) -> String {
    globset::escape(&path.to_string_lossy())
}

/// Escapes a glob's braces, so that they match themselves.
fn with_literal_braces(glob: &str) -> String {
    ['{', '}'].into_iter().fold(glob.to_owned(), |glob, brace| {
        let (bare, literal) = (brace.to_string(), format!("[{brace}]"));
        glob.replace(&literal, &bare).replace(&format!("\\{brace}"), &bare).replace(brace, &literal)
    })
}

/// Compiles globs, in which braces list alternatives. Claude Code takes braces literally, so a deny
/// or ask rule matches in both ways.
fn compile_all(globs: &[String], effect: Effect) -> Result<Vec<GlobMatcher>, String> {
    let with_braces = globs.iter().filter(|glob| effect.restricts() && glob.contains('{'));
    let literal = with_braces.map(|glob| compile(&with_literal_braces(glob)));
    globs.iter().map(|glob| compile(glob)).chain(literal).collect()
}

fn compile(glob: &str) -> Result<GlobMatcher, String> {
    let bad = |error: globset::Error| format!("has a bad pattern: {}", error.kind());
    let glob = GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
    let glob = glob.map_err(bad)?;
    // For a glob that is too large or too deeply nested, a set fails where a matcher would panic.
    GlobSet::new([&glob]).map_err(bad)?;
    Ok(glob.compile_matcher())
}
