//! The set-up and check commands that are proposed for a project.

use harness_tui::workspace::propose;

use super::*;

/// The proposal as `setup | check`.
fn proposed(files: &[(&str, &str)]) -> String {
    let config =
        propose(&Project::plain(files).dir).into_iter().next().unwrap_or_default().workspace;
    format!("{} | {}", config.setup.unwrap_or_default(), config.check.unwrap_or_default())
}

const TESTED: (&str, &str) = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest run\"}}");

#[test]
fn each_lockfile_gives_its_commands() {
    assert_eq!(proposed(&[TESTED, ("package-lock.json", "")]), "npm ci | npm test");
    assert_eq!(
        proposed(&[TESTED, ("pnpm-lock.yaml", "")]),
        "pnpm install --frozen-lockfile --config.strict-dep-builds=false | pnpm test"
    );
    assert_eq!(
        proposed(&[TESTED, ("yarn.lock", "__metadata:")]),
        "yarn install --immutable | yarn test"
    );
    assert_eq!(
        proposed(&[
            ("pyproject.toml", ""),
            ("uv.lock", "name = \"pytest\""),
            ("tests/test_a.py", "")
        ]),
        "uv sync --frozen | uv run --frozen python -m pytest"
    );
    let pip = proposed(&[
        ("requirements.txt", ""),
        ("requirements-dev.txt", "pytest"),
        ("test_a.py", ""),
    ]);
    assert!(
        pip.ends_with(
            "pip install -r requirements.txt -r requirements-dev.txt pytest | .venv/bin/python -m pytest"
        ),
        "{pip}"
    );
    assert_eq!(
        proposed(&[
            ("Cargo.toml", ""),
            ("Cargo.lock", ""),
            ("go.mod", ""),
            ("go.sum", ""),
            ("x/a_test.go", "")
        ]),
        "cargo fetch && go mod download | cargo test && go test ./..."
    );
}

#[test]
fn no_check_is_made_up() {
    let untested = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(proposed(&[("package.json", untested), ("package-lock.json", "")]), "npm ci | ");
    assert_eq!(
        proposed(&[("pyproject.toml", ""), ("uv.lock", "pytest"), (".venv/test_a.py", "")]),
        "uv sync --frozen | "
    );
    assert_eq!(proposed(&[("Makefile", "docs:\n"), ("package.json", "[")]), " | ");
}

#[test]
fn a_package_in_a_monorepo_uses_the_lockfile_above_and_copies_its_secrets() {
    let project = Project::committed(&[("pnpm-lock.yaml", "")]);
    let web = project.dir.join("web");
    write(
        &web,
        &[
            TESTED,
            (".env.local", ""),
            (".env.example", ""),
            ("api/.env", ""),
            ("node_modules/x/.env.x", ""),
        ],
    );
    let config = propose(&web).remove(0).workspace;
    assert_eq!(config.check.as_deref(), Some("pnpm test"));
    assert_eq!(config.copy, ["**/.env", "**/.env.local"]);
}

#[test]
fn subprojects_are_joined_unless_the_top_checks_their_language() {
    let mixed = [("go.mod", ""), ("inner/go.mod", ""), ("web/package.json", TESTED.1)];
    assert_eq!(proposed(&mixed), " | go test ./... && (cd ./web && npm test)");
    let files = [
        ("back end/go.mod", ""),
        ("web/package.json", TESTED.1),
        ("web/package-lock.json", ""),
        ("web/inner/package.json", TESTED.1),
        ("examples/one/Cargo.toml", ""),
    ];
    assert_eq!(
        proposed(&files),
        "(cd ./web && npm ci) | (cd ./'back end' && go test ./...) && (cd ./web && npm test)"
    );
}

#[test]
fn the_scripts_of_codex_and_cursor_are_taken_with_their_variables() {
    let codex = (
        ".codex/environments/environment.toml",
        "[setup]\nscript = 'cp $CODEX_SOURCE_TREE_PATH/a .'",
    );
    assert_eq!(
        proposed(&[codex]),
        "export CODEX_SOURCE_TREE_PATH=\"$HARNESS_CHECKOUT\"; cp $CODEX_SOURCE_TREE_PATH/a . | "
    );
    let listed = (".cursor/worktrees.json", r#"{"setup-worktree": ["cd one", "two"]}"#);
    assert_eq!(proposed(&[listed]), "(cd one) && two | ");
    let named = (
        ".cursor/worktrees.json",
        r#"{"setup-worktree": ["one"], "setup-worktree-unix": "my set-up.sh"}"#,
    );
    assert_eq!(proposed(&[named]), "bash '.cursor/my set-up.sh' | ");
}

#[test]
fn the_patterns_of_worktreeinclude_stay_patterns() {
    let list = (".worktreeinclude", "# Keys\n*.pem\n/conf/local.*\n.env\nnotes.txt\n");
    let project = Project::committed(&[list, (".gitignore", "*.pem\n.env\nprivate/\n")]);
    write(&project.dir, &[("a.pem", ""), ("private/b.pem", ""), (".env", ""), ("notes.txt", "")]);
    assert_eq!(
        propose(&project.dir)[0].workspace.copy,
        ["**/*.pem", ".env", "conf/local.*", "private/b.pem"]
    );
}
