//! Holds the modules to the table in docs/architecture.md: their order, and what each never does.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const STARTS_A_PROGRAM: &[&str] = &["process::Command", "Command::new", "crate::tools::shell"];
const TOUCHES_FILES: &[&str] = &["std::fs", "tokio::fs"];
const KNOWS_RUNS: &[&str] = &["crate::engine"];
const DRAWS: &[&str] = &["ratatui", "crossterm"];

/// For each phrase in the table's last column, the words whose presence in the source breaks it.
fn forbidden_words(never: &str) -> &'static [&'static str] {
    match never {
        "uses another module" => &["crate::"],
        "reads or writes a file" => TOUCHES_FILES,
        "starts a program" => STARTS_A_PROGRAM,
        "reads a clock" => &["::now()"],
        "awaits" => &["tokio", "async "],
        "knows about runs" => KNOWS_RUNS,
        "feeds the engine" => &["Engine::", ": Engine", "&mut Engine"],
        "draws" => DRAWS,
        "uses a backend" => &["crate::backend"],
        "runs git" => &["Repo", "\"git\""],
        "plans a step" => &["Event::StepPlanned", "NextAction"],
        other => {
            panic!("docs/architecture.md says that a module never `{other}`; add a check here")
        }
    }
}

/// A row of the table.
struct Layer {
    modules: Vec<&'static str>,
    nevers: Vec<&'static str>,
}

/// The table's rows, from the top.
fn layers() -> Vec<Layer> {
    let (_, table) = include_str!("../../docs/architecture.md").split_once("| `src/` |").unwrap();
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    let layer = |row: &'static str| {
        let cells: Vec<_> = row.split('|').collect();
        Layer {
            modules: cells[1].split('`').skip(1).step_by(2).collect(),
            nevers: cells[3].split(',').map(str::trim).collect(),
        }
    };
    rows.map(layer).collect()
}

/// Each source file's path from `src`, its top-level module, and its code without comments and tests.
fn sources() -> Vec<(PathBuf, String, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&src).flatten().map(ignore::DirEntry::into_path);
    let read = |file: PathBuf| {
        let path = file.strip_prefix(&src).unwrap().to_owned();
        let module =
            path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        (path, module, code.join("\n"))
    };
    let all = files.filter(|file| file.extension().is_some_and(|end| end == "rs")).map(read);
    all.filter(|(_, module, _)| module != "lib" && module != "main").collect()
}

fn rank(layers: &[Layer], module: &str) -> usize {
    let rank = layers.iter().position(|layer| layer.modules.contains(&module));
    rank.unwrap_or_else(|| panic!("docs/architecture.md has no module `{module}`"))
}

/// The modules that a source file names after `crate::`.
fn used_by(source: &str) -> BTreeSet<&str> {
    let paths = source.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric()).next()).collect()
}

#[test]
fn a_module_uses_only_those_above_it() {
    let layers = layers();
    for (path, own, code) in sources() {
        for other in used_by(&code).into_iter().filter(|other| *other != own) {
            assert!(rank(&layers, other) < rank(&layers, &own), "{} uses {other}", path.display());
        }
    }
}

#[test]
fn no_module_does_what_it_never_should() {
    let layers = layers();
    let mut faults = Vec::new();
    for (path, own, code) in sources() {
        for never in &layers[rank(&layers, &own)].nevers {
            let is_whole = |(at, word): (usize, &str)| {
                !word.ends_with(char::is_alphabetic)
                    || !code[at + word.len()..].starts_with(char::is_alphabetic)
            };
            let found =
                forbidden_words(never).iter().find(|word| code.match_indices(**word).any(is_whole));
            faults.extend(found.map(|word| format!("{} {never}: it has `{word}`", path.display())));
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn only_its_folder_and_its_drawing_name_a_pattern() {
    let patterns = ["blackboard", "debate", "expert_pool", "fan_out", "vote"];
    for (path, _, code) in sources() {
        if !path.starts_with("engine/patterns") && !path.starts_with("tui/view/graph") {
            let named = patterns.iter().find(|name| code.contains(&format!("patterns::{name}")));
            assert_eq!(named, None, "{}", path.display());
        }
    }
}
