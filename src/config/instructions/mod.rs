//! What the user and the project tell agents: AGENTS.md, CLAUDE.md and their like.

mod files;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

pub use self::files::InstructionFile;
use self::files::{InstructionCollector, Owner};
use super::front_matter::Header;
use super::{Locations, Omission, source};

/// Folders that hold other people's code, whose instructions don't apply to the project.
const FOREIGN_FOLDERS: &[&str] = &["node_modules", ".venv", "site-packages", "vendor", ".git"];

/// The instructions of one project. They are read from the user's checkout, so that no agent can
/// write instructions for another.
#[derive(Debug, Default)]
pub struct Instructions {
    /// `~/.claude/CLAUDE.md` and the user's rules, which Claude Code reads by itself.
    pub of_user: Vec<InstructionFile>,
    /// The project's instruction files. Those at the top of the repository come first, and the
    /// project's own last.
    pub of_project: Vec<InstructionFile>,
    pub omissions: Vec<Omission>,
    /// The project, then the folders above it up to the repository's top.
    roots: Vec<PathBuf>,
    path_rules: Vec<PathRule>,
}

/// A file in `.claude/rules` whose header limits it to some paths.
#[derive(Debug)]
struct PathRule {
    /// The folder from which the globs count, from the repository's top.
    base: PathBuf,
    globs: Vec<globset::GlobMatcher>,
    instructions: InstructionFile,
}

impl Instructions {
    pub(super) fn gather(locations: &Locations) -> Self {
        let roots: Vec<_> = locations.roots().into_iter().flat_map(Path::canonicalize).collect();
        let (Some(top), Some(project)) = (roots.last(), roots.first()) else {
            return Self::default();
        };
        let in_repository = |folder: &Path| folder.strip_prefix(top).unwrap_or(folder).to_owned();
        let mut collector = InstructionCollector::default();
        let mut path_rules = Vec::new();

        let home = locations.home.canonicalize().unwrap_or_else(|_| locations.home.clone());
        let user = Owner::User(&home);
        collector.add_with_imports(&locations.claude().join("CLAUDE.md"), user);
        let rules = locations.claude().join("rules");
        path_rules.extend(add_rules(&mut collector, &rules, user, &in_repository(project)));
        let of_user = collector.files;
        let mut omissions = collector.omissions;

        let mut collector = InstructionCollector::default();
        let repository = Owner::Repository(top);
        for root in roots.iter().rev() {
            collector.add_folder(root, repository);
            let rules = root.join(".claude/rules");
            path_rules.extend(add_rules(&mut collector, &rules, repository, &in_repository(root)));
        }
        omissions.extend(collector.omissions);
        // The project may be the home folder.
        collector.files.retain(|instructions| {
            of_user.iter().all(|users_file| users_file.text != instructions.text)
        });
        Self { of_user, of_project: collector.files, omissions, roots, path_rules }
    }

    /// The additional files for an agent that works on these paths, which are relative to the top
    /// of the repository. They are the instructions in the folders above each path, and the rules
    /// that match it. This blocks.
    pub fn for_paths(&self, paths: &[PathBuf]) -> Vec<InstructionFile> {
        let Some(top) = self.roots.last() else { return Vec::new() };
        let is_foreign = |path: &Path| {
            path.iter().any(|part| FOREIGN_FOLDERS.iter().any(|foreign| part == *foreign))
        };
        let folders =
            paths.iter().flat_map(|path| path.ancestors()).filter(|folder| !is_foreign(folder));
        let folders: BTreeSet<_> = folders.map(|folder| top.join(folder)).collect();
        let mut collector = InstructionCollector::default();
        for folder in
            folders.iter().filter(|folder| !self.roots.contains(folder) && folder.is_dir())
        {
            collector.add_folder(folder, Owner::Repository(top));
        }
        let mut files = collector.files;
        files.retain(|instructions| {
            self.of_project.iter().all(|known| known.text != instructions.text)
        });
        let rules =
            self.path_rules.iter().filter(|rule| paths.iter().any(|path| rule.covers(path)));
        files.extend(rules.map(|rule| rule.instructions.clone()));
        files
    }
}

/// Adds the rules in `folder` that always apply to the collector, and returns those that are
/// limited to some paths.
fn add_rules(
    collector: &mut InstructionCollector,
    folder: &Path,
    owner: Owner<'_>,
    base: &Path,
) -> Vec<PathRule> {
    let mut rules = Vec::new();
    let is_rule = |path: &Path| source::has_extension(path, "md");
    let files =
        if folder.is_dir() { source::walk(folder, is_rule, &mut Vec::new()) } else { Vec::new() };
    for file in files {
        let Some(source) = collector.read(&file, owner) else { continue };
        let header = Header::of(&source);
        let globs = header.as_ref().and_then(|header| header.get("paths")?.globs());
        let body = header.as_ref().and_then(|header| header.body(&source).ok());
        let globs = globs.and_then(|globs| globs.iter().map(|glob| matcher(glob)).collect());
        if let (Some(globs), Some(text)) = (globs, body) {
            let instructions =
                InstructionFile { name: owner.name(&source.path), text: text.to_owned() };
            rules.push(PathRule { base: base.to_owned(), globs, instructions });
        } else {
            // A rule whose paths can't be read applies everywhere, so that it isn't lost.
            collector.add_with_imports(&file, owner);
        }
    }
    rules
}

/// Compiles a rule's glob. As in `.gitignore`, a glob without a slash matches at any depth.
fn matcher(glob: &str) -> Option<globset::GlobMatcher> {
    let glob = glob.trim_end_matches('/');
    let anchored = glob.trim_start_matches("./").trim_start_matches('/');
    let glob = if glob.contains('/') { anchored.to_owned() } else { format!("**/{glob}") };
    Some(GlobBuilder::new(&glob).literal_separator(true).build().ok()?.compile_matcher())
}

impl PathRule {
    fn covers(&self, path: &Path) -> bool {
        let candidates = path.strip_prefix(&self.base).into_iter().flat_map(Path::ancestors);
        candidates.into_iter().any(|path| self.globs.iter().any(|glob| glob.is_match(path)))
    }
}
