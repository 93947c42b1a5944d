//! Works out from a project's files how to install and test it. Nothing here runs those commands.

mod files;
mod imported;
mod python;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::files::{ProjectFiles, THIRD_PARTY};
use self::table::{Recipe, Recipes};
use super::is_manifest;
use crate::catalog::{WorkspaceConfig, up_to_git_top};

/// The most alternatives that are worth the wait for a proof each.
const MAX_PROPOSALS: usize = 3;

/// Settings that may make a project work in a worktree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    /// The tools or files that it comes from, such as `pnpm and Cargo`.
    pub source: String,
    pub workspace: WorkspaceConfig,
}

/// The proposals for a project, with the most likely one first.
pub fn propose(project: &Path) -> Vec<Proposal> {
    let files = ProjectFiles::under(project);
    let mut proposals: Vec<_> =
        combinations(table::recipes(&files)).iter().map(|it| join(it)).collect();
    if let Some(scripts) = imported::scripts(&files) {
        let detected = proposals.first().cloned().unwrap_or_default().workspace;
        // The script may only copy a file, and leave the installation to the agent.
        let with_install = detected.setup.iter().map(|it| format!("({}\n) && {it}", scripts.setup));
        let own = [scripts.setup.clone()].into_iter().chain(with_install).map(|setup| Proposal {
            source: scripts.file.to_owned(),
            workspace: WorkspaceConfig {
                setup: Some(setup),
                teardown: scripts.teardown.clone(),
                ..detected.clone()
            },
        });
        proposals.splice(..0, own);
    }
    let mut copy = imported::included_files(&files);
    if copy.is_empty() {
        copy = environment_files(&files);
    }
    if proposals.is_empty() && !copy.is_empty() {
        proposals.push(Proposal { source: "its ignored files".to_owned(), ..Proposal::default() });
    }
    proposals.iter_mut().for_each(|proposal| proposal.workspace.copy.clone_from(&copy));
    proposals.truncate(MAX_PROPOSALS);
    proposals
}

/// The sets of tools to try: the first tool of each language, then the second, and so on. After
/// those come the same set-ups with the check of a tool such as Make.
fn combinations(Recipes { by_language, fallbacks, .. }: Recipes) -> Vec<Vec<Recipe>> {
    let nth = |n: usize| -> Vec<Recipe> {
        by_language.iter().filter_map(|tools| tools.get(n).or(tools.first())).cloned().collect()
    };
    let most = by_language.iter().map(Vec::len).max().unwrap_or(0);
    let mut all: Vec<_> = (0..most).map(nth).collect();
    for fallback in fallbacks {
        let setups = nth(0).into_iter().map(|recipe| Recipe { check: None, ..recipe });
        all.push(setups.chain([fallback]).collect());
    }
    let has_check = |recipes: &Vec<Recipe>| recipes.iter().any(|recipe| recipe.check.is_some());
    if all.iter().any(has_check) {
        all.retain(has_check);
    } else {
        all.truncate(1);
        all.retain(|recipes| recipes.iter().any(|recipe| recipe.setup.is_some()));
    }
    all
}

fn join(recipes: &[Recipe]) -> Proposal {
    let in_turn = |command: fn(&Recipe) -> &Option<String>| {
        let commands: Vec<_> = recipes.iter().filter_map(|it| command(it).as_deref()).collect();
        let grouped = commands.iter().map(|it| {
            if commands.len() > 1 && it.contains("||") { format!("({it})") } else { it.to_string() }
        });
        grouped.reduce(|all, next| format!("{all} && {next}"))
    };
    let used = recipes.iter().filter(|recipe| recipe.setup.is_some() || recipe.check.is_some());
    Proposal {
        source: Vec::from_iter(used.map(|recipe| recipe.tool)).join(" and "),
        workspace: WorkspaceConfig {
            setup: in_turn(|recipe| &recipe.setup),
            check: in_turn(|recipe| &recipe.check),
            cache: recipes.iter().flat_map(|recipe| recipe.cache).cloned().collect(),
            ..WorkspaceConfig::default()
        },
    }
}

/// Globs for the project's `.env` files, without the samples.
fn environment_files(files: &ProjectFiles) -> Vec<String> {
    const SAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];
    let names = files.paths.iter().filter_map(|path| path.file_name()?.to_str());
    let names = names.filter(|name| *name == ".env" || name.starts_with(".env."));
    let names: BTreeSet<_> =
        names.filter(|it| !SAMPLES.iter().any(|end| it.ends_with(end))).collect();
    names.into_iter().map(|name| format!("**/{}", globset::escape(name))).collect()
}

/// The projects outside the repository that this one's manifests depend on by a relative path.
pub fn sibling_dependencies(project: &Path) -> BTreeSet<PathBuf> {
    let files = ProjectFiles::under(project);
    let top = up_to_git_top(project).last().map_or(project, |top| top).to_owned();
    let declares = |path: &&PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        is_manifest(path) || name.contains("requirements") || name == "CMakeLists.txt"
    };
    let mut found = BTreeSet::new();
    for manifest in files.paths.iter().filter(declares) {
        let text = files.read(manifest).unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || "\"':=,()[]".contains(c));
        for relative in words.filter(|word| word.starts_with("../")) {
            let target = project.join(manifest).with_file_name(relative).canonicalize();
            found.extend(target.ok().and_then(|target| sibling_holding(&top, &target)));
        }
    }
    found
}

/// The folder beside `top` that `path` is in, if `path` is a project.
fn sibling_holding(top: &Path, path: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix(top.parent()?).ok()?.iter().next()?;
    let sibling = top.with_file_name(name);
    let is_project = sibling.join(".git").exists()
        || path.read_dir().ok()?.flatten().any(|entry| {
            is_manifest(entry.path())
                || ["setup.py", "CMakeLists.txt"].iter().any(|it| entry.file_name() == *it)
        });
    (sibling != top && is_project && !name.as_encoded_bytes().starts_with(b".")).then_some(sibling)
}

/// The source files among `paths`, which count from the project's folder. Those that its tests
/// most likely depend on come first.
pub(super) fn main_sources(project: &Path, paths: Vec<PathBuf>) -> Vec<PathBuf> {
    const PERIPHERAL: &[&str] = &[
        "bench",
        "benches",
        "benchmark",
        "benchmarks",
        "dist",
        "doc",
        "docs",
        "example",
        "examples",
        "fuzz",
        "scripts",
        "tools",
    ];
    const SOURCE_FOLDERS: &[&str] = &["app", "include", "lib", "packages", "src"];
    const ENTRY_POINTS: &[&str] = &["__init__", "index", "lib", "main"];
    const BUILD_SCRIPTS: &[&str] = &["build", "noxfile", "setup"];

    let used = table::recipes(&ProjectFiles::under(project)).extensions;
    let rank = |path: &Path| {
        let (extension, stem) = (path.extension()?.to_str()?, path.file_stem()?.to_str()?);
        table::all_extensions().find(|known| *known == extension)?;
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy().to_lowercase()).collect();
        let is_in = |folders: &[&str]| parts.iter().any(|part| folders.contains(&part.as_str()));
        if is_in(THIRD_PARTY) || parts.iter().any(|part| part.starts_with('.')) {
            return None;
        }
        let is_test = parts.iter().any(|part| part.contains("test") || part.contains("spec"));
        let is_tooling = BUILD_SCRIPTS.contains(&stem) || stem.contains('.') || is_in(PERIPHERAL);
        let is_elsewhere = !is_in(SOURCE_FOLDERS);
        let is_other_language = !used.contains(&extension);
        Some((
            (is_test || is_tooling, is_other_language),
            is_elsewhere,
            !ENTRY_POINTS.contains(&stem),
            parts.len(),
        ))
    };
    let mut ranked: Vec<_> =
        paths.into_iter().filter_map(|path| Some((rank(&path)?, path))).collect();
    ranked.sort();
    let best = ranked.first().map(|((group, ..), _)| *group);
    ranked
        .into_iter()
        .filter(|((group, ..), _)| Some(*group) == best)
        .map(|(_, path)| path)
        .collect()
}
