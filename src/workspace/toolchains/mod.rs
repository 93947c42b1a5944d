//! Works out from a project's files how to install and test it. Nothing here runs those commands.

mod files;
mod imported;
mod python;
mod table;
mod verification;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::files::{ProjectFiles, THIRD_PARTY};
use self::table::{Recipe, Recipes};
use super::is_manifest;
use crate::config::{WorkspaceConfig, up_to_git_top};

/// How many folders below the project's root a subproject may be.
const MAX_SUBPROJECT_DEPTH: usize = 2;

/// The most proposals that are offered. Each takes time to test.
const MAX_PROPOSALS: usize = 3;

const MAX_SUBPROJECTS: usize = 8;

/// The folders whose code a project's tests seldom depend on.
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
    "fixtures",
    "templates",
    "test",
    "testdata",
    "tests",
    "website",
    "fuzz",
    "scripts",
    "tools",
];

/// Settings that may make a project work in a worktree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    /// The tools or files that the proposal is based on, such as `pnpm and Cargo`.
    pub source: String,
    pub workspace: WorkspaceConfig,
}

impl Proposal {
    fn followed_by(&self, next: &Self) -> Self {
        let both = |command: fn(&WorkspaceConfig) -> &Option<String>| {
            let commands = [self, next]
                .into_iter()
                .filter_map(|proposal| command(&proposal.workspace).clone());
            commands.reduce(|first, second| format!("{first} && {second}"))
        };
        let setup = both(|config| &config.setup);
        let check = both(|config| &config.check);
        Self {
            source: format!("{}, {}", self.source, next.source),
            workspace: WorkspaceConfig { setup, check, ..self.workspace.clone() },
        }
    }
}

/// The proposals for a project, with the most likely one first.
pub fn propose(project: &Path) -> Vec<Proposal> {
    let files = ProjectFiles::under(project);
    let recipes = table::recipes(&files);
    let checked = recipes.by_language.iter().flatten().filter(|recipe| recipe.check.is_some());
    let inner = subproject_proposal(&files, &checked.map(|recipe| recipe.language).collect());
    let mut proposals: Vec<_> =
        combinations(recipes).iter().map(|recipes| combine_recipes(recipes)).collect();
    if let Some(inner) = inner {
        let all = proposals.first().map_or(inner.clone(), |top| top.followed_by(&inner));
        proposals.retain(|proposal| proposal.workspace.check.is_some());
        proposals.insert(0, all);
    }
    let scripts = imported::scripts(&files);
    if let Some(scripts) = &scripts {
        let detected = proposals.first().cloned().unwrap_or_default().workspace;
        // The script may only copy a file, and leave the installation to the agent.
        let with_install =
            detected.setup.iter().map(|install| format!("({}\n) && {install}", scripts.setup));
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
    // A script that brings the file itself may fail if it is there already.
    if copy.is_empty() && !scripts.is_some_and(|scripts| scripts.handles_env_files) {
        copy = environment_files(&files);
    }
    if proposals.is_empty() && !copy.is_empty() {
        proposals.push(Proposal { source: "its ignored files".to_owned(), ..Proposal::default() });
    }
    for proposal in &mut proposals {
        proposal.workspace.copy.clone_from(&copy);
    }
    proposals.truncate(MAX_PROPOSALS);
    proposals
}

/// Returns one proposal for the projects in subfolders such as `web/`. It skips those whose
/// language is `covered` by the check of the main project.
fn subproject_proposal(files: &ProjectFiles, covered: &BTreeSet<usize>) -> Option<Proposal> {
    let folder_depth = |file: &Path| file.iter().count().saturating_sub(1);
    let is_project_file = |path: &&PathBuf| {
        (is_manifest(path)
            || ["requirements.txt", "setup.py", "pom.xml"].iter().any(|name| path.ends_with(name)))
            && (1..=MAX_SUBPROJECT_DEPTH).contains(&folder_depth(path))
            && !path.iter().any(|part| PERIPHERAL.iter().any(|name| part == *name))
    };
    let folders = files.paths.iter().filter(is_project_file).filter_map(|path| path.parent());
    let mut parts: Vec<(&Path, Proposal)> = Vec::new();
    for folder in folders.collect::<BTreeSet<_>>() {
        if parts.len() < MAX_SUBPROJECTS
            && !parts.iter().any(|(outer, _)| folder.starts_with(outer))
        {
            let recipes = table::recipes(&ProjectFiles::under(&files.folder.join(folder)));
            let first = combinations(recipes).into_iter().next();
            let is_new = |recipes: &Vec<Recipe>| {
                recipes
                    .iter()
                    .any(|recipe| recipe.check.is_some() && !covered.contains(&recipe.language))
            };
            parts.extend(first.filter(is_new).map(|first| (folder, combine_recipes(&first))));
        }
    }
    let in_each = |command: fn(&WorkspaceConfig) -> &Option<String>| {
        let commands = parts.iter().filter_map(|(folder, Proposal { workspace, .. })| {
            let folder = shlex::try_quote(folder.to_str()?).ok()?;
            Some(format!("(cd ./{folder} && {})", command(workspace).as_ref()?))
        });
        commands.reduce(|all, next| format!("{all} && {next}"))
    };
    let setup = in_each(|config| &config.setup);
    let check = Some(in_each(|config| &config.check)?);
    let sources = parts
        .iter()
        .map(|(folder, proposal)| format!("{} in {}", proposal.source, folder.display()));
    let workspace = WorkspaceConfig { setup, check, ..WorkspaceConfig::default() };
    Some(Proposal { source: sources.collect::<Vec<_>>().join(", "), workspace })
}

/// The sets of tools to try: the first tool of each language, then the second, and so on. After
/// those come the same set-ups with the check of a tool such as Make.
fn combinations(Recipes { by_language, fallbacks }: Recipes) -> Vec<Vec<Recipe>> {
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

/// Combines the recipes of several tools into one proposal, whose commands run them in order.
fn combine_recipes(recipes: &[Recipe]) -> Proposal {
    let in_turn = |command: fn(&Recipe) -> &Option<String>| {
        let commands: Vec<_> =
            recipes.iter().filter_map(|recipe| command(recipe).as_deref()).collect();
        let grouped = commands.iter().map(|command| {
            if commands.len() > 1 && command.contains("||") {
                format!("({command})")
            } else {
                command.to_string()
            }
        });
        grouped.reduce(|all, next| format!("{all} && {next}"))
    };
    let used = recipes.iter().filter(|recipe| recipe.setup.is_some() || recipe.check.is_some());
    Proposal {
        source: used.map(|recipe| recipe.tool).collect::<Vec<_>>().join(" and "),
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
        names.filter(|name| !SAMPLES.iter().any(|end| name.ends_with(end))).collect();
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
                || ["setup.py", "CMakeLists.txt"].iter().any(|name| entry.file_name() == *name)
        });
    (sibling != top && is_project && !name.as_encoded_bytes().starts_with(b".")).then_some(sibling)
}

/// Groups the main source files among `paths` by language. It keeps the three most common languages
/// that have at least a tenth as many files as the first.
pub(super) fn main_sources(paths: Vec<PathBuf>) -> Vec<Vec<PathBuf>> {
    const BUILD_SCRIPTS: &[&str] = &["build", "noxfile", "setup"];
    const MAX_LANGUAGES: usize = 3;

    let mut main = BTreeMap::<_, Vec<_>>::new();
    let mut peripheral = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        let Some(language) =
            path.extension().and_then(|extension| table::language_of(extension.to_str()?))
        else {
            continue;
        };
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy().to_lowercase()).collect();
        let is_in = |folders: &[&str]| parts.iter().any(|part| folders.contains(&part.as_str()));
        if is_in(THIRD_PARTY) || parts.iter().any(|part| part.starts_with('.')) {
            continue;
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_test = parts.iter().any(|part| part.contains("test") || part.contains("spec"));
        let is_tooling = BUILD_SCRIPTS.contains(&&*stem) || stem.contains('.') || is_in(PERIPHERAL);
        let group = if is_test || is_tooling { &mut peripheral } else { &mut main };
        group.entry(language).or_default().push(path);
    }
    let by_language = if main.is_empty() { peripheral } else { main };
    let mut languages: Vec<_> = by_language.into_values().collect();
    languages.sort_by_key(|files| Reverse(files.len()));
    let most = languages.first().map_or(0, Vec::len);
    // A language is left out if it has fewer than a tenth as many files as the most common one.
    languages.retain(|files| files.len() * 10 >= most);
    languages.truncate(MAX_LANGUAGES);
    for files in &mut languages {
        files.sort_by_key(|path| path.iter().count());
    }
    languages
}
