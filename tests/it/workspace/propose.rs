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
        "pnpm install --frozen-lockfile | pnpm test"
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
