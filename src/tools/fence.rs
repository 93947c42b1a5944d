//! Where a step may read and write.
//!
//! A path is judged both as it was named and with its links followed. It is then opened through
//! a handle on its root folder, so a link that appears in between still can't lead outside.

use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt as _};
use rustix::fs::OFlags;

use super::{ToolContext, secrets};
use crate::paths::{normalize, resolve};
use crate::permissions::{Grant, Roots, Rule, Tool, wildcard};
use crate::sandbox::{Dependency, Sandbox};

/// What could make git, the hub or an agent program run a command or widen a permission.
const PROTECTED: [&str; 5] =
    [".git", ".harness", ".codex", ".claude/agents", ".claude/settings*.json"];

/// What a task may well be about, and later agents will obey all the same.
const STEERING: [&str; 11] = [
    ".agents",
    ".claude",
    ".gemini",
    ".opencode",
    ".mcp.json",
    "opencode.json*",
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
];

/// Protected paths that projects keep as links, whose targets need the same protection.
const LINKED: &str = ".git .git/hooks .harness .harness/config.toml .harness/agents .harness/teams \
                      .codex .claude/agents .claude/settings.json .claude/settings.local.json";

const PATH_LIMIT: usize = 4096;

/// A scope as it stands at one call: real paths, and the rules in force.
pub(super) struct PathPolicy {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub grant: Grant,
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub roots: Roots,
    /// Whether the sandbox takes the place of asking, and keeps protected files from commands itself.
    pub is_isolated: bool,
    shared: Vec<PathBuf>,
    skills: Vec<PathBuf>,
    sandbox: Option<Sandbox>,
}

/// A path that a call names. It need not exist.
#[derive(Clone)]
pub(super) struct ResolvedPath {
    /// Absolute, with no link in it.
    pub real: PathBuf,
    /// Absolute, with links as they were named.
    named: PathBuf,
    /// The workspace, shared folder or skill folder that holds it, or else `/`.
    pub root: PathBuf,
    /// Relative to the working folder, if it is in there.
    pub shown: String,
}

impl PathPolicy {
    pub fn new(scope: &ToolContext) -> Result<Self, String> {
        let real = |path: &PathBuf| std::path::absolute(path).and_then(|path| resolve(&path));
        let needed = |path| real(path).map_err(|e| format!("Can't reach {}: {e}", path.display()));
        let (workspace, cwd) = (needed(&scope.workspace)?, needed(&scope.cwd)?);
        let shared: Vec<_> = scope.shared.iter().flat_map(real).collect();
        let grant = Grant::new(&scope.limit);
        let offered = scope.skills.iter().filter(|_| grant.has(Tool::Skill));
        let skills = offered.flat_map(|skill| &skill.folder).flat_map(real).collect();
        let mut roots = Roots::new(&workspace, &cwd, &needed(&scope.checkout)?);
        // So that `Edit(.agents/**)` holds in a worktree, too.
        let beside = shared.iter().filter(|folder| !folder.starts_with(&workspace));
        beside.filter_map(|folder| folder.parent()).for_each(|parent| roots.add_base(parent));
        // The blackboard lies in the state folder, and rules name it `.harness/blackboard/RUN`.
        let harness =
            shared.iter().flat_map(|it| it.ancestors()).find(|it| it.ends_with(".harness"));
        harness.and_then(Path::parent).into_iter().for_each(|parent| roots.add_base(parent));
        let deny = [scope.rules.denied(), &grant.denied].concat();
        Ok(Self {
            workspace,
            cwd,
            grant,
            allow: scope.rules.allowed(),
            ask: scope.rules.asked().to_vec(),
            deny,
            roots,
            is_isolated: scope.sandbox.iter().any(Sandbox::replaces_asking),
            shared,
            skills,
            sandbox: scope.sandbox.clone(),
        })
    }

    /// The place that `path` leads to from the folder `from`, if it is inside.
    pub fn locate(&self, from: &Path, path: &str) -> Result<ResolvedPath, String> {
        if path.len() > PATH_LIMIT {
            return Err(format!("A path may have {PATH_LIMIT} bytes at most. Use a shorter one."));
        }
        let joined = self.in_live_agents(from.join(path));
        let real = resolve(&joined).map_err(|error| format!("Can't follow `{path}`: {error}."))?;
        let holds = |root: &&PathBuf| real.starts_with(root);
        let own = self.shared.iter().chain([&self.workspace]).filter(holds).max();
        let at_home = path == "~" || path.starts_with("~/");
        let Some(root) = own.or_else(|| self.skills.iter().find(holds)).filter(|_| !at_home) else {
            return Err(format!(
                "`{path}` leads outside the workspace. Use a path in {}",
                self.workspace.display()
            ));
        };
        Ok(ResolvedPath {
            shown: self.show(&real),
            named: normalize(&joined),
            root: root.clone(),
            real,
        })
    }

    /// The place of a path in a package cache or a toolchain, if commands can read all that is there.
    fn locate_dependency(&self, path: &str) -> Option<ResolvedPath> {
        let sandbox = self.sandbox.as_ref().filter(|_| path.len() <= PATH_LIMIT)?;
        let Dependency { named, folder, inner } = sandbox.dependency(&self.cwd, path)?;
        // Commands can write to the caches, so a link in one may lead anywhere.
        let handle = Dir::open_ambient_dir(&folder, cap_std::ambient_authority()).ok()?;
        let inner = match handle.canonicalize(Path::new(".").join(&inner)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => inner,
            confined => normalize(&confined.ok()?),
        };
        Some(ResolvedPath {
            shown: self.show(&named),
            named,
            real: folder.join(inner),
            root: folder,
        })
    }

    /// A path into the worktree's `.agents/` means the live folder, except for the project's
    /// committed files there, such as its skills.
    fn in_live_agents(&self, path: PathBuf) -> PathBuf {
        let (own, normal) = (self.cwd.join(".agents"), normalize(&path));
        let live = self.shared.iter().find(|folder| folder.ends_with(".agents"));
        match (normal.strip_prefix(own), live) {
            (Ok(inside), Some(live)) if !inside.starts_with("skills") && !normal.is_file() => {
                live.components().chain(inside.components()).collect()
            }
            _ => path,
        }
    }

    /// What a command may find at a path that is outside. In the sandbox, a path in the checkout
    /// leads to the worktree's file, and without the sandbox to the user's own, so both count.
    pub fn outside(&self, from: &Path, path: &str) -> Vec<ResolvedPath> {
        let joined = from.join(path);
        let Some(real) = resolve(&joined).ok().filter(|_| path.len() <= PATH_LIMIT) else {
            return Vec::new();
        };
        let named = normalize(&joined);
        let twin = self.roots.in_workspace(&named).or_else(|| self.roots.in_workspace(&real));
        let twin = twin.and_then(|twin| self.locate(&twin, ".").ok());
        let own = ResolvedPath { shown: self.show(&real), named, root: "/".into(), real };
        twin.into_iter().chain([own]).collect()
    }

    /// A file that a walk of `folder` came upon, without following a link.
    pub fn within(&self, folder: &ResolvedPath, real: &Path) -> ResolvedPath {
        let mut named = folder.named.clone();
        named.extend(real.strip_prefix(&folder.real).unwrap_or(real));
        // A package cache is known by another path than the one at which we read it.
        let shown = self.show(if folder.shown == self.show(&folder.real) { real } else { &named });
        ResolvedPath { shown, named, root: folder.root.clone(), real: real.into() }
    }

    fn show(&self, real: &Path) -> String {
        let path = real.strip_prefix(&self.cwd).unwrap_or(real);
        if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() }
    }

    /// Locates a file tool's argument and holds it to the deny rules.
    pub fn admit(&self, tool: Tool, path: &str) -> Result<ResolvedPath, String> {
        let place = self.locate(&self.cwd, path).or_else(|refusal| match tool {
            Tool::Read | Tool::Glob | Tool::Grep => self.locate_dependency(path).ok_or(refusal),
            _ => Err(refusal),
        })?;
        if let Some(rule) = self.denial(tool, &place) {
            return Err(rule.refusal(&format!("`{path}`")));
        }
        // A search may start anywhere, and is held to the grant file by file.
        if let Some(only) = self.grant.only(tool)
            && !matches!(tool, Tool::Glob | Tool::Grep)
            && !self.is_granted(tool, &place)
        {
            return Err(only.notice());
        }
        if matches!(tool, Tool::Write | Tool::Edit) && self.is_protected(&place) {
            return Err(format!(
                "`{path}` is protected: it belongs to git, to a skill or to the agents' own \
                 settings. If it must change, tell the operator what to change."
            ));
        }
        Ok(place)
    }

    pub fn is_granted(&self, tool: Tool, place: &ResolvedPath) -> bool {
        let covers = |rule: &Rule| rule.covers_path(&place.real, &self.roots);
        self.grant.only(tool).is_none_or(|only| only.admits(covers))
    }

    /// The deny rule that keeps `tool` from a place.
    pub fn denial(&self, tool: Tool, place: &ResolvedPath) -> Option<&Rule> {
        self.first_covering(&self.deny, tool, place)
    }

    /// The ask rule by which `tool` needs permission for a place.
    pub fn ask_rule(&self, tool: Tool, place: &ResolvedPath) -> Option<&Rule> {
        self.first_covering(&self.ask, tool, place)
    }

    /// A rule about reading a place also holds for searching and changing it.
    fn first_covering<'a>(
        &self,
        rules: &'a [Rule],
        tool: Tool,
        place: &ResolvedPath,
    ) -> Option<&'a Rule> {
        let applies = |rule: &&Rule| {
            let is_shared = match tool {
                Tool::Write => rule.is_for(Tool::Edit),
                Tool::Edit => rule.is_for(Tool::Write) && !rule.is_blanket(),
                _ => false,
            };
            rule.is_for(tool) || rule.is_for(Tool::Read) || is_shared
        };
        let mut rules = rules.iter().filter(applies);
        rules.find(|rule| place.paths().any(|path| rule.covers_path(path, &self.roots)))
    }

    /// Whether a file is a likely secret that no `Read` rule allows by its path.
    pub fn is_secret(&self, place: &ResolvedPath) -> bool {
        let mut rules = self.allow.iter().filter(|r| r.is_for(Tool::Read) && !r.is_blanket());
        place.looks_secret() && !rules.any(|rule| rule.covers_path(&place.real, &self.roots))
    }

    /// The rule that would allow reading just this file.
    pub fn rule_to_read(&self, place: &ResolvedPath) -> String {
        let escaped = |path: &Path| globset::escape(&path.to_string_lossy());
        match place.real.strip_prefix(&self.workspace) {
            Ok(path) => format!("Read(./{})", escaped(path)),
            Err(_) => format!("Read(/{})", escaped(&place.real)),
        }
    }

    fn is_protected(&self, place: &ResolvedPath) -> bool {
        let is_shared = self.shared.contains(&place.root);
        // In the live `.agents/`, that folder belongs to other tools and is the user's own file.
        let is_users = is_shared
            && place.real.starts_with(place.root.join("skills"))
            && place.root.ends_with(".agents");
        if is_users || (!is_shared && place.root != self.workspace) {
            return true;
        }
        let by_name = |path: &Path| {
            let inner = path.strip_prefix(&place.root);
            inner.is_ok_and(|inner| is_among(&PROTECTED, &inner.to_string_lossy()))
        };
        let by_link = |base: &PathBuf| {
            let mut targets = LINKED.split(' ').flat_map(|name| resolve(&base.join(name)));
            // The blackboard lies in `.harness`, and is open all the same.
            targets
                .any(|target| place.real.starts_with(&target) && !place.root.starts_with(&target))
        };
        place.paths().any(by_name) || [&self.workspace, &self.cwd].into_iter().any(by_link)
    }
}

impl ResolvedPath {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        [self.real.as_path(), &self.named].into_iter()
    }

    /// A handle on the root folder, and the path from there.
    pub fn anchor(&self) -> io::Result<(Dir, &Path)> {
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
        let inner = self.real.strip_prefix(&self.root).map_err(io::Error::other)?;
        Ok((root, if inner.as_os_str().is_empty() { Path::new(".") } else { inner }))
    }

    /// Opens a regular file for reading. Anything else could block for ever.
    pub fn open(&self) -> io::Result<std::fs::File> {
        let (root, inner) = self.anchor()?;
        let found = root.metadata(inner)?;
        if found.is_dir() {
            return Err(io::Error::other("it is a folder; name a file, or list it with Glob"));
        }
        if !found.is_file() {
            return Err(io::Error::other("it is a pipe, a socket or a device, not a regular file"));
        }
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        Ok(root.open_with(inner, OpenOptions::new().read(true).custom_flags(flags))?.into_std())
    }

    /// Goes by the file's name, or by a private key's first line.
    pub fn looks_secret(&self) -> bool {
        let by_content = || {
            let mut start = Vec::new();
            let read = self
                .open()
                .and_then(|file| file.take(secrets::HEADER_BYTES).read_to_end(&mut start));
            read.is_ok() && secrets::starts_like_private_key(&start)
        };
        // A Python environment is often a folder called `.env`.
        (self.paths().any(secrets::has_secret_name) && !self.real.is_dir()) || by_content()
    }
}

/// Whether a change to this file of the project would change what agents may do, or are told.
pub fn steers_agents(path: &str) -> bool {
    is_among(&PROTECTED, path) || is_among(&STEERING, path)
}

/// At any depth, and in any letter case.
fn is_among(patterns: &[&str], path: &str) -> bool {
    let path = path.to_lowercase();
    let names: Vec<_> = path.split('/').collect();
    patterns.iter().any(|pattern| {
        let mut runs = names.windows(pattern.split('/').count());
        runs.any(|run| wildcard(pattern, &run.join("/")))
    })
}
