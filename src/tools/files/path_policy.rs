//! Decides which paths a step may read and write.
//!
//! A path is checked both as it was named and with its symbolic links followed. It is then opened
//! through a handle on its root folder, so a link that appears after the check still can't lead
//! outside.

use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt as _};
use rustix::fs::OFlags;

use super::secrets;
use crate::paths::{normalize, resolve};
use crate::permissions::{Grant, Rule, RuleRoots, Tool, matches_wildcard};
use crate::sandbox::{DependencyPath, Sandbox};
use crate::tools::ToolContext;

/// The paths that the file tools may not change. A change there could make git, the hub or an agent
/// program run a command or widen a permission.
const PROTECTED: [&str; 5] =
    [".git", ".harness", ".codex", ".claude/agents", ".claude/settings*.json"];

/// The paths that later agents take instructions or settings from. The file tools may change them,
/// because a task can well be about them.
const AGENT_CONFIGURATION: [&str; 11] = [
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

/// The protected paths that some projects keep as symbolic links. The links' targets need the same
/// protection.
const LINKED: &[&str] = &[
    ".git",
    ".git/hooks",
    ".harness",
    ".harness/config.toml",
    ".harness/agents",
    ".harness/teams",
    ".codex",
    ".claude/agents",
    ".claude/settings.json",
    ".claude/settings.local.json",
];

const MAX_PATH_BYTES: usize = 4096;

/// The folders and rules that apply to one tool call. It is built from the [`ToolContext`] for each
/// call, so it has the current allow rules and the current targets of links.
pub(in crate::tools) struct PathPolicy {
    pub workspace: PathBuf,
    pub cwd: PathBuf,
    pub grant: Grant,
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub roots: RuleRoots,
    /// Whether commands run without asking because the sandbox confines them. The sandbox then also
    /// keeps protected files from them.
    pub is_isolated: bool,
    shared: Vec<PathBuf>,
    /// The folders outside the workspace that may be read but not changed.
    read_only: Vec<PathBuf>,
    sandbox: Option<Sandbox>,
}

/// A path that a call names, in the forms that the rules and the tools need. It need not exist.
#[derive(Clone)]
pub(in crate::tools) struct ResolvedPath {
    /// The absolute path with all symbolic links followed.
    pub real: PathBuf,
    /// The absolute path as the call named it, with no link followed.
    named: PathBuf,
    /// The folder through which the path is opened: the workspace, or the shared, read-only or
    /// dependency folder that holds it. It is `/` for any other path.
    pub root: PathBuf,
    /// The path for messages. It is relative to the working folder if it lies inside that.
    pub shown: String,
}

impl PathPolicy {
    pub fn new(context: &ToolContext) -> Result<Self, String> {
        let real = |path: &PathBuf| std::path::absolute(path).and_then(|path| resolve(&path));
        let needed = |path| real(path).map_err(|e| format!("Can't reach {}: {e}", path.display()));
        let (workspace, cwd) = (needed(&context.workspace)?, needed(&context.cwd)?);
        let shared: Vec<_> = context.shared_folders.iter().flat_map(real).collect();
        let grant = Grant::new(&context.limit);
        let skills = if grant.has(Tool::Skill) { &context.skills[..] } else { &[] };
        let skill_folders = skills.iter().flat_map(|skill| &skill.folder);
        let read_only = skill_folders.chain(&context.readable_folders).flat_map(real).collect();
        let mut roots = RuleRoots::new(&workspace, &cwd, &needed(&context.checkout)?);
        // Relative rules also count from a shared folder's parent, so that `Edit(.agents/**)`
        // applies in a worktree too.
        let beside = shared.iter().filter(|folder| !folder.starts_with(&workspace));
        for parent in beside.filter_map(|folder| folder.parent()) {
            roots.add_base(parent);
        }
        // The blackboard lies in the state folder, and rules name it `.harness/blackboard/RUN`.
        let harness = shared
            .iter()
            .flat_map(|folder| folder.ancestors())
            .find(|folder| folder.ends_with(".harness"));
        if let Some(parent) = harness.and_then(Path::parent) {
            roots.add_base(parent);
        }
        let deny = [context.rules.deny_rules(), &grant.denied].concat();
        Ok(Self {
            workspace,
            cwd,
            grant,
            allow: context.rules.allow_rules(),
            ask: context.rules.ask_rules().to_vec(),
            deny,
            roots,
            is_isolated: context.sandbox.iter().any(Sandbox::runs_without_asking),
            shared,
            read_only,
            sandbox: context.sandbox.clone(),
        })
    }

    /// Resolves `path` from the folder `from`. Fails unless it lies in the workspace, a shared
    /// folder or a read-only folder.
    pub fn locate(&self, from: &Path, path: &str) -> Result<ResolvedPath, String> {
        if path.len() > MAX_PATH_BYTES {
            return Err(format!(
                "A path may have {MAX_PATH_BYTES} bytes at most. Use a shorter one."
            ));
        }
        let joined = self.redirect_to_shared_agents(from.join(path));
        let real = resolve(&joined).map_err(|error| format!("Can't follow `{path}`: {error}."))?;
        let holds = |root: &&PathBuf| real.starts_with(root);
        let writable_root = self.shared.iter().chain([&self.workspace]).filter(holds).max();
        let at_home = path == "~" || path.starts_with("~/");
        let root = if at_home {
            None
        } else {
            writable_root.or_else(|| self.read_only.iter().find(holds))
        };
        let Some(root) = root else {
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

    /// Resolves a path in a package cache or a toolchain, provided that commands may read
    /// everything in that folder.
    fn locate_dependency(&self, path: &str) -> Option<ResolvedPath> {
        if path.len() > MAX_PATH_BYTES {
            return None;
        }
        let sandbox = self.sandbox.as_ref()?;
        let DependencyPath { visible_path: named, folder, relative_path: inner } =
            sandbox.dependency(&self.cwd, path)?;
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

    /// Redirects a path in the worktree's `.agents/` to the project's own, shared `.agents/`. Files
    /// that the project has committed there, such as its skills, are not redirected.
    fn redirect_to_shared_agents(&self, path: PathBuf) -> PathBuf {
        let (own, normal) = (self.cwd.join(".agents"), normalize(&path));
        let live = self.shared.iter().find(|folder| folder.ends_with(".agents"));
        match (normal.strip_prefix(own), live) {
            (Ok(inside), Some(live)) if !inside.starts_with("skills") && !normal.is_file() => {
                live.components().chain(inside.components()).collect()
            }
            _ => path,
        }
    }

    /// Resolves a path that [`Self::locate`] refuses to the files that a command could find there.
    /// A path in the checkout leads to the worktree's file inside the sandbox, and to the user's
    /// own file without one, so both are returned.
    pub fn resolve_outside(&self, from: &Path, path: &str) -> Vec<ResolvedPath> {
        if path.len() > MAX_PATH_BYTES {
            return Vec::new();
        }
        let joined = from.join(path);
        let Ok(real) = resolve(&joined) else { return Vec::new() };
        let named = normalize(&joined);
        let in_worktree =
            self.roots.in_workspace(&named).or_else(|| self.roots.in_workspace(&real));
        let in_worktree = in_worktree.and_then(|in_worktree| self.locate(&in_worktree, ".").ok());
        let outside_path = ResolvedPath { shown: self.show(&real), named, root: "/".into(), real };
        in_worktree.into_iter().chain([outside_path]).collect()
    }

    /// Resolves a file that was found by walking `folder` without following links.
    pub fn resolve_walked(&self, folder: &ResolvedPath, real: &Path) -> ResolvedPath {
        let mut named = folder.named.clone();
        named.extend(real.strip_prefix(&folder.real).unwrap_or(real));
        // We read a package cache at another path than the one that the agent knows it by.
        let shown = self.show(if folder.shown == self.show(&folder.real) { real } else { &named });
        ResolvedPath { shown, named, root: folder.root.clone(), real: real.into() }
    }

    fn show(&self, real: &Path) -> String {
        let path = real.strip_prefix(&self.cwd).unwrap_or(real);
        if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() }
    }

    /// Resolves a file tool's path argument. Fails if a deny rule covers it, if the agent's tool
    /// list doesn't, or if the tool would change a protected file.
    pub fn check_access(&self, tool: Tool, path: &str) -> Result<ResolvedPath, String> {
        let resolved = self.locate(&self.cwd, path).or_else(|refusal| match tool {
            Tool::Read | Tool::Glob | Tool::Grep => self.locate_dependency(path).ok_or(refusal),
            Tool::Write | Tool::Edit | Tool::Bash | Tool::WebFetch | Tool::Skill | Tool::Memory => {
                Err(refusal)
            }
        })?;
        if let Some(rule) = self.denial(tool, &resolved) {
            return Err(rule.refusal(&format!("`{path}`")));
        }
        // A search may start anywhere, because each file that it finds is checked separately.
        if let Some(only) = self.grant.partial(tool)
            && !matches!(tool, Tool::Glob | Tool::Grep)
            && !self.is_granted(tool, &resolved)
        {
            return Err(only.notice());
        }
        if matches!(tool, Tool::Write | Tool::Edit) && self.is_protected(&resolved) {
            return Err(format!(
                "`{path}` is protected: it is in a read-only folder, or belongs to git, to a skill \
                 or to the agents' own settings. If it must change, tell the operator what to change."
            ));
        }
        Ok(resolved)
    }

    /// Whether the agent's tool list lets it use `tool` on this path.
    pub fn is_granted(&self, tool: Tool, resolved: &ResolvedPath) -> bool {
        let covers = |rule: &Rule| rule.covers_path(&resolved.real, &self.roots);
        self.grant.partial(tool).is_none_or(|only| only.admits(covers))
    }

    /// The deny rule that forbids using `tool` on this path, if there is one.
    pub fn denial(&self, tool: Tool, resolved: &ResolvedPath) -> Option<&Rule> {
        self.first_covering(&self.deny, tool, resolved)
    }

    /// The ask rule that requires permission to use `tool` on this path, if there is one.
    pub fn ask_rule(&self, tool: Tool, resolved: &ResolvedPath) -> Option<&Rule> {
        self.first_covering(&self.ask, tool, resolved)
    }

    /// The first of `rules` that covers using `tool` on this path. A `Read` rule also covers
    /// searching and changing the path. `Edit` and `Write` rules cover each other's tool, except
    /// for a bare `Write`.
    fn first_covering<'a>(
        &self,
        rules: &'a [Rule],
        tool: Tool,
        resolved: &ResolvedPath,
    ) -> Option<&'a Rule> {
        let applies = |rule: &&Rule| {
            let is_for_sibling = match tool {
                Tool::Write => rule.is_for(Tool::Edit),
                Tool::Edit => rule.is_for(Tool::Write) && !rule.is_blanket(),
                Tool::Read
                | Tool::Glob
                | Tool::Grep
                | Tool::Bash
                | Tool::WebFetch
                | Tool::Skill
                | Tool::Memory => false,
            };
            rule.is_for(tool) || rule.is_for(Tool::Read) || is_for_sibling
        };
        let mut rules = rules.iter().filter(applies);
        rules.find(|rule| resolved.paths().any(|path| rule.covers_path(path, &self.roots)))
    }

    /// Whether a file is a likely secret that no `Read` rule allows by its path.
    pub fn is_secret(&self, resolved: &ResolvedPath) -> bool {
        let mut rules =
            self.allow.iter().filter(|rule| rule.is_for(Tool::Read) && !rule.is_blanket());
        resolved.looks_secret() && !rules.any(|rule| rule.covers_path(&resolved.real, &self.roots))
    }

    /// The rule that would allow reading just this file.
    pub fn rule_to_read(&self, resolved: &ResolvedPath) -> String {
        let escaped = |path: &Path| globset::escape(&path.to_string_lossy());
        match resolved.real.strip_prefix(&self.workspace) {
            Ok(path) => format!("Read(./{})", escaped(path)),
            Err(_) => format!("Read(/{})", escaped(&resolved.real)),
        }
    }

    /// Whether the file tools must not change this path.
    fn is_protected(&self, resolved: &ResolvedPath) -> bool {
        let is_shared = self.shared.contains(&resolved.root);
        // The shared `.agents/skills` belongs to other tools, and its files are the user's own.
        let is_users = is_shared
            && resolved.real.starts_with(resolved.root.join("skills"))
            && resolved.root.ends_with(".agents");
        if is_users || (!is_shared && resolved.root != self.workspace) {
            return true;
        }
        let by_name = |path: &Path| {
            let inner = path.strip_prefix(&resolved.root);
            inner.is_ok_and(|inner| is_among(&PROTECTED, &inner.to_string_lossy()))
        };
        let by_link = |base: &PathBuf| {
            let mut targets = LINKED.iter().flat_map(|name| resolve(&base.join(name)));
            // The blackboard is writable although it lies in `.harness`.
            targets.any(|target| {
                resolved.real.starts_with(&target) && !resolved.root.starts_with(&target)
            })
        };
        resolved.paths().any(by_name) || [&self.workspace, &self.cwd].into_iter().any(by_link)
    }
}

impl ResolvedPath {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        [self.real.as_path(), &self.named].into_iter()
    }

    /// Opens the root folder, and returns it with the path relative to it.
    pub fn open_root(&self) -> io::Result<(Dir, &Path)> {
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
        let inner = self.real.strip_prefix(&self.root).map_err(io::Error::other)?;
        Ok((root, if inner.as_os_str().is_empty() { Path::new(".") } else { inner }))
    }

    /// Opens a regular file for reading. Any other kind of file is refused, because reading it
    /// could block for ever.
    pub fn open(&self) -> io::Result<std::fs::File> {
        let (root, inner) = self.open_root()?;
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

    /// Whether the file has a name that secrets usually have, or starts like a private key.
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
pub fn configures_agents(path: &str) -> bool {
    is_among(&PROTECTED, path) || is_among(&AGENT_CONFIGURATION, path)
}

/// Whether any part of `path`, at any depth and in any letter case, matches one of `patterns`.
fn is_among(patterns: &[&str], path: &str) -> bool {
    let path = path.to_lowercase();
    let names: Vec<_> = path.split('/').collect();
    patterns.iter().any(|pattern| {
        let mut runs = names.windows(pattern.split('/').count());
        runs.any(|run| matches_wildcard(pattern, &run.join("/")))
    })
}
