//! Finds the extras, dependency groups and requirements files that a Python project's tests need.

use regex::Regex;
use serde_json::Value;

use super::files::ProjectFiles;

/// What projects call the dependencies of their tests. `dev` is taken only if there is no other.
const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
const FOR_DEVELOPMENT: &str = "dev";

/// Replaces the placeholders for Python's tools in a command of the table.
pub fn fill(command: &str, files: &ProjectFiles) -> String {
    if !command.contains('{') {
        return command.to_owned();
    }
    let pyproject = files.parse("pyproject.toml");
    let extras = extras(&pyproject, files);
    let groups = select(|name| pyproject["dependency-groups"].get(name).is_some());
    let is_optional_in_poetry =
        |name: &str| pyproject["tool"]["poetry"]["group"][name]["optional"] == true;
    let uv = options("--extra", &extras) + &options("--group", &groups);
    let poetry = options("--extras", &extras) + &options("--with", &select(is_optional_in_poetry));
    command
        .replace("{uv_selection}", &uv)
        .replace("{poetry_selection}", &poetry)
        .replace("{pdm_selection}", &options("--group", &extras))
        .replace("{pip_install}", &pip_install(&pyproject, files, &extras, &groups))
}

fn select(is_declared: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let mut names: Vec<_> = FOR_TESTS.into_iter().filter(|name| is_declared(name)).collect();
    if names.is_empty() && is_declared(FOR_DEVELOPMENT) {
        names.push(FOR_DEVELOPMENT);
    }
    names
}

fn options(flag: &str, values: &[impl AsRef<str>]) -> String {
    values.iter().map(|value| format!(" {flag} {}", value.as_ref())).collect()
}

fn extras(pyproject: &Value, files: &ProjectFiles) -> Vec<&'static str> {
    let older = ["setup.py", "setup.cfg"].map(|name| files.read(name).unwrap_or_default()).concat();
    select(|name| {
        let in_older =
            Regex::new(&format!(r#"(?s)extras_require.*(['"]{name}['"]\s*:|\n{name}\s*=)"#));
        pyproject["project"]["optional-dependencies"].get(name).is_some()
            || in_older.is_ok_and(|pattern| pattern.is_match(&older))
    })
}

/// Returns the pip command that installs the project and what its tests need. It always adds
/// pytest, which also runs tests that were written for `unittest`.
fn pip_install(
    pyproject: &Value,
    files: &ProjectFiles,
    extras: &[&str],
    groups: &[&str],
) -> String {
    let exists = |path: &str| files.folder.join(path).is_file();
    let lists_for = |name: &str| {
        let paths = [
            format!("requirements-{name}.txt"),
            format!("requirements_{name}.txt"),
            format!("{name}-requirements.txt"),
            format!("{name}_requirements.txt"),
            format!("requirements/{name}.txt"),
        ];
        paths.into_iter().filter(|path| exists(path))
    };
    let usual = ["requirements.txt", "requirements/base.txt", "tests/requirements.txt"];
    let mut lists: Vec<_> =
        usual.into_iter().filter(|path| exists(path)).map(str::to_owned).collect();
    lists.extend(select(|name| lists_for(name).next().is_some()).into_iter().flat_map(lists_for));

    // An application may have a `[project]` table, and yet be no package that can be built.
    let has_package_folder = || {
        let name = pyproject["project"]["name"].as_str().unwrap_or_default().replace('-', "_");
        exists(&format!("{name}/__init__.py")) || files.folder.join("src").is_dir()
    };
    let is_package = exists("setup.py")
        || pyproject.get("build-system").is_some()
        || (pyproject.get("project").is_some() && has_package_folder());
    let project = match (is_package, extras) {
        (true, []) => " -e .".to_owned(),
        (true, _) => format!(" -e '.[{}]'", extras.join(",")),
        (false, _) => declared_dependencies(&pyproject["project"], extras),
    };
    let upgrade = if groups.is_empty() { "" } else { ".venv/bin/pip install 'pip>=25.1' && " };
    let groups = options("--group", groups);
    let lists = options("-r", &lists);
    format!("{upgrade}.venv/bin/pip install{project}{groups}{lists} pytest")
}

/// The dependencies of a `[project]` table, as arguments for a shell.
fn declared_dependencies(project: &Value, extras: &[&str]) -> String {
    let optional = extras.iter().map(|name| &project["optional-dependencies"][name]);
    let lists = optional.chain([&project["dependencies"]]).filter_map(Value::as_array);
    let quoted =
        lists.flatten().filter_map(|dependency| shlex::try_quote(dependency.as_str()?).ok());
    quoted.map(|argument| format!(" {argument}")).collect()
}
