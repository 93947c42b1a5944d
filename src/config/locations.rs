//! Finds the project, and the folders that hold config, agents, skills, teams and state.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;
use sha2::{Digest as _, Sha256};

use super::Problem;
use crate::environment;

const APP: &str = "harness-tui";

/// The folders that harness-tui reads from and writes to, for one project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locations {
    /// The project's folder, as a canonical path.
    pub project: PathBuf,
    pub home: PathBuf,
    /// Our own folder under `XDG_CONFIG_HOME`.
    pub config: PathBuf,
    /// Our own folder under `XDG_STATE_HOME`.
    pub state: PathBuf,
    /// The folder in `CLAUDE_CONFIG_DIR`, which takes the place of `~/.claude`.
    pub claude_config: Option<PathBuf>,
}

/// The file that says which project a folder is, once it has had a run.
pub enum ProjectMarker {
    /// A file in the git directory, which has one for each project in the repository.
    InRepository(PathBuf),
    /// A file in the project's `.harness` folder, for a project outside a repository.
    InFolder(PathBuf),
}

impl ProjectMarker {
    pub fn of(project: &Path, home: &Path) -> Self {
        // A repository of dotfiles in the home folder is not treated as the project's repository.
        let top = up_to_git_top(project).pop().filter(|top| !home.starts_with(top));
        let Some((top, git_dir)) = top.and_then(|top| Some((top, git_dir(top)?))) else {
            return Self::InFolder(project.join(".harness/project-id"));
        };
        let inside = project.strip_prefix(top).unwrap_or(project).as_os_str();
        let suffix = hex::encode(&Sha256::digest(inside.as_encoded_bytes())[..6]);
        let name = if inside.is_empty() { "project" } else { &suffix };
        Self::InRepository(git_dir.join(format!("{APP}-{name}")))
    }

    pub fn file(&self) -> &Path {
        let (Self::InRepository(file) | Self::InFolder(file)) = self;
        file
    }
}

/// The git directory of the repository at `top`. In a linked worktree or a submodule, `.git` is a
/// file that names it.
fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let pointer = if dot_git.is_file() { std::fs::read_to_string(&dot_git).ok() } else { None };
    let named = pointer.as_ref().and_then(|text| text.trim_end().strip_prefix("gitdir: "));
    Some(named.map_or(dot_git, |path| top.join(path))).filter(|dir| dir.join("HEAD").exists())
}

/// Whether a folder is in the project or in the user's home folder.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Project,
    User,
}

/// A folder of agents, skills or teams.
pub(super) struct Folder {
    pub path: PathBuf,
    /// Whether the folder's files were written for harness-tui, and not for another tool.
    pub is_native: bool,
    /// Whether the folder came with the repository.
    pub in_project: bool,
}

impl Locations {
    /// Finds the locations for `dir`. The project is the nearest folder that has a `.harness` or a
    /// [`ProjectMarker`], from `dir` up to the top of its repository. Without one, it is `dir`.
    pub fn find(dir: &Path) -> Result<Self, Problem> {
        let dir = dir.canonicalize().map_err(|error| {
            Problem::new(dir, format!("can't open this folder: {error}"), "check the path")
        })?;
        let xdg = Xdg::new().map_err(|_| {
            Problem::new("~", "can't find the home folder", "set the variable HOME")
        })?;
        let project = up_to_git_top(&dir)
            .into_iter()
            .find(|folder| {
                folder.join(".harness").is_dir()
                    || ProjectMarker::of(folder, xdg.home_dir()).file().exists()
            })
            .unwrap_or(&dir);
        Ok(Self {
            project: project.to_owned(),
            home: xdg.home_dir().to_owned(),
            config: xdg.config_dir().join(APP),
            state: xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join(APP),
            claude_config: environment::process_variable("CLAUDE_CONFIG_DIR").map(PathBuf::from),
        })
    }

    /// The folder of the user's own set-up for Claude Code.
    pub fn claude(&self) -> PathBuf {
        self.claude_config.clone().unwrap_or_else(|| self.home.join(".claude"))
    }

    pub(super) fn claude_state(&self) -> PathBuf {
        self.claude_config.as_ref().unwrap_or(&self.home).join(".claude.json")
    }

    pub fn user_config(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("harness-tui.log")
    }

    pub fn project_config(&self) -> PathBuf {
        self.project.join(".harness/config.toml")
    }

    /// The project, then its ancestors up to the top of its repository.
    pub(super) fn roots(&self) -> Vec<&Path> {
        up_to_git_top(&self.project)
    }

    /// The path in `copy` of a file that the operator named. A file outside the repository keeps
    /// its path.
    pub(super) fn path_in_copy(&self, copy: &Self, file: &Path) -> Result<PathBuf, Problem> {
        let roots = self.roots();
        let copies = copy.roots();
        if self == copy {
            return Ok(file.to_owned());
        }
        let (Some(top), Some(copy), Ok(absolute)) =
            (roots.last(), copies.last(), std::path::absolute(file))
        else {
            return Ok(file.to_owned());
        };
        // The change under review can point a link in the repository anywhere, so none of those is
        // followed.
        let mut real = PathBuf::new();
        for part in absolute.components() {
            match part {
                Component::ParentDir => {
                    real.pop();
                }
                _ if real.starts_with(top) => real.push(part),
                _ => real = real.join(part).canonicalize().unwrap_or_else(|_| real.join(part)),
            }
        }
        match real.strip_prefix(top).map(|inside| copy.join(inside)) {
            Ok(in_copy) if in_copy.exists() => Ok(in_copy),
            Ok(_) => Err(Problem::new(
                file,
                "a review takes its rules from --base, which doesn't have this file",
                "commit it there, or keep it outside the repository",
            )),
            Err(_) => Ok(real),
        }
    }

    /// The existing folders called `name`, ours and those of `other_tools`, the strongest first.
    pub(super) fn folders(&self, name: &str, other_tools: &[&str]) -> Vec<Folder> {
        let under = |root: &Path, scope: Scope| {
            let in_project = scope == Scope::Project;
            let tools = std::iter::once(".harness").chain(other_tools.iter().copied());
            tools
                .map(|tool| Folder {
                    path: match tool {
                        ".claude" if !in_project => self.claude().join(name),
                        _ => root.join(tool).join(name),
                    },
                    is_native: tool == ".harness",
                    in_project,
                })
                .collect::<Vec<_>>()
        };
        let mut folders: Vec<_> =
            self.roots().into_iter().flat_map(|root| under(root, Scope::Project)).collect();
        folders.push(Folder { path: self.config.join(name), is_native: true, in_project: false });
        folders.extend(under(&self.home, Scope::User));
        // The project may be the home folder, and one tool's folder is often a link to the folder
        // of another tool.
        let mut seen = HashSet::new();
        folders.retain(|folder| folder.path.canonicalize().is_ok_and(|real| seen.insert(real)));
        folders
    }
}

/// `dir`, then the folders above it in its repository. Outside a repository, only `dir` itself.
pub fn up_to_git_top(dir: &Path) -> Vec<&Path> {
    let top = dir.ancestors().position(|folder| folder.join(".git").exists());
    dir.ancestors().take(top.unwrap_or(0) + 1).collect()
}
