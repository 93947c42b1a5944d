//! A first `[workspace]` table, read off the project's lockfiles, which a monorepo keeps at its top.

use std::fs;
use std::path::Path;

use ignore::WalkBuilder;

use crate::catalog::{WorkspaceConfig, up_to_git_top};
use crate::text;

/// How deep, and through how many entries, tests and `.env` files are looked for.
const MAX_DEPTH: usize = 5;
const MAX_ENTRIES: usize = 20_000;

/// What one language's tools need.
struct Toolchain {
    setup: Option<String>,
    check: Option<String>,
}

/// Proposes `setup`, `copy` and `check`. It runs nothing, and proposes a check only where the project has one.
pub fn propose(project: &Path) -> WorkspaceConfig {
    let names = Names::under(project);
    let found = [node(project), cargo(project), python(project, &names), go(project, &names)];
    let (setups, checks): (Vec<_>, Vec<_>) =
        found.into_iter().flatten().map(|it| (it.setup, it.check)).unzip();
    let join = |commands: Vec<Option<String>>| {
        commands.into_iter().flatten().reduce(|all, next| format!("{all} && {next}"))
    };
    let is_secret = |name: &&String| {
        let is_sample =
            ["example", "sample", "template", "dist"].iter().any(|ending| name.ends_with(ending));
        *name == ".env" || (name.starts_with(".env.") && !is_sample)
    };
    let copy = names
        .0
        .iter()
        .filter(is_secret)
        .map(|name| format!("**/{}", globset::escape(name)))
        .collect();
    WorkspaceConfig { setup: join(setups), check: join(checks), teardown: None, copy }
}

/// The names of the project's files, ignored ones too, outside hidden and generated folders.
struct Names(std::collections::BTreeSet<String>);

impl Names {
    fn under(project: &Path) -> Self {
        let mut walk = WalkBuilder::new(project);
        walk.standard_filters(false).max_depth(Some(MAX_DEPTH)).filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            let is_generated =
                name.starts_with('.') || ["node_modules", "target", "vendor"].contains(&&*name);
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            !is_folder || !(is_generated || entry.path().join("pyvenv.cfg").exists())
        });
        let files = walk.build().flatten().take(MAX_ENTRIES).filter(|entry| entry.path().is_file());
        Self(files.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    fn any(&self, start: &str, end: &str) -> bool {
        self.0.iter().any(|name| name.starts_with(start) && name.ends_with(end))
    }
}

fn read(folder: &Path, name: &str) -> Option<String> {
    fs::read(folder.join(name)).ok().map(|bytes| text::decode(&bytes).into_owned())
}

fn node(project: &Path) -> Option<Toolchain> {
    let package: serde_json::Value =
        serde_json::from_str(&read(project, "package.json")?).unwrap_or_default();
    let locked = up_to_git_top(project).into_iter().find_map(|folder| {
        let has = |name| folder.join(name).exists();
        if has("pnpm-lock.yaml") {
            Some(("pnpm", "pnpm install --frozen-lockfile"))
        } else if let Some(lockfile) = read(folder, "yarn.lock") {
            let is_modern = lockfile.contains("__metadata:");
            Some((
                "yarn",
                if is_modern {
                    "yarn install --immutable"
                } else {
                    "yarn install --frozen-lockfile"
                },
            ))
        } else {
            (has("package-lock.json") || has("npm-shrinkwrap.json")).then_some(("npm", "npm ci"))
        }
    });
    let has_dependencies =
        ["dependencies", "devDependencies"].iter().any(|key| package.get(key).is_some());
    let setup = locked
        .map(|(_, install)| install)
        .or(has_dependencies.then_some("npm install --no-package-lock"));
    // `npm init` writes a test script that only fails.
    let test = package["scripts"]["test"]
        .as_str()
        .filter(|it| !it.is_empty() && !it.contains("no test specified"));
    let program = locked.map_or("npm", |(program, _)| program);
    Some(Toolchain {
        setup: setup.map(str::to_owned),
        check: test.map(|_| format!("{program} test")),
    })
}

fn cargo(project: &Path) -> Option<Toolchain> {
    let is_workspace =
        read(project, "Cargo.toml")?.lines().any(|line| line.trim() == "[workspace]");
    let is_locked =
        up_to_git_top(project).into_iter().any(|folder| folder.join("Cargo.lock").exists());
    Some(Toolchain {
        setup: is_locked.then(|| "cargo fetch".to_owned()),
        check: Some(if is_workspace { "cargo test --workspace" } else { "cargo test" }.to_owned()),
    })
}

fn python(project: &Path, names: &Names) -> Option<Toolchain> {
    let has_tests = names.any("test_", ".py") || names.any("", "_test.py");
    let uv_lock = up_to_git_top(project).into_iter().find_map(|folder| read(folder, "uv.lock"));
    let (setup, python, packages) = if let Some(lockfile) =
        uv_lock.filter(|_| project.join("pyproject.toml").exists())
    {
        ("uv sync --frozen".to_owned(), "uv run --frozen python", lockfile)
    } else {
        let lists = [
            "requirements.txt",
            "requirements-dev.txt",
            "requirements-test.txt",
            "dev-requirements.txt",
        ];
        let (options, packages): (String, String) = lists
            .iter()
            .filter_map(|name| Some((format!(" -r {name}"), read(project, name)?)))
            .unzip();
        if options.is_empty() {
            return None;
        }
        // Before Python 3.13, a virtualenv doesn't hide itself from git.
        let setup = format!(
            "python3 -m venv .venv && echo '*' > .venv/.gitignore && .venv/bin/pip install{options}"
        );
        (setup, ".venv/bin/python", packages)
    };
    let check = (has_tests && packages.contains("pytest")).then(|| format!("{python} -m pytest"));
    Some(Toolchain { setup: Some(setup), check })
}

fn go(project: &Path, names: &Names) -> Option<Toolchain> {
    project.join("go.mod").exists().then(|| Toolchain {
        setup: project.join("go.sum").exists().then(|| "go mod download".to_owned()),
        check: names.any("", "_test.go").then(|| "go test ./...".to_owned()),
    })
}
