//! What a released version has stored must give the same results in this one.
//!
//! `tests/fixtures/stored/VERSION/` has two files. `files.tar` is a project and a home folder after
//! the runs in `scenarios`. `results.json` is what that version's own build made of them in
//! [`exercise`].

mod migration;
mod scenarios;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use harness_tui::engine::Event;
use sha2::{Digest as _, Sha256};

use super::*;

/// The version that this build stores.
const CURRENT_VERSION: &str = "5";
/// The file in the archive that names the folder in which the project was recorded.
const ORIGIN: &str = "origin";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored")
}

fn versions() -> Vec<PathBuf> {
    let versions: Vec<_> = fixtures().read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!versions.is_empty());
    versions
}

/// Unpacks a fixture into a new sandbox.
fn unpack(version: &Path) -> Stage {
    let stage = scenarios::stage();
    let (project, state) = (stage.sandbox.project(), stage.sandbox.places().state);
    let root = project.parent().unwrap();
    tar::Archive::new(fs::File::open(version.join("files.tar")).unwrap()).unpack(root).unwrap();
    if version.ends_with("1") {
        let origin = fs::read_to_string(root.join(ORIGIN)).unwrap();
        let new_names = version_1_names(project.to_str().unwrap());
        for (old, new) in version_1_names(&origin).iter().zip(new_names) {
            fs::rename(state.join(old), state.join(new)).unwrap();
        }
    }
    stage
}

/// Version 1 named a project's private repository, memory and trust after the project's path.
fn version_1_names(project: &str) -> [String; 3] {
    let hash = hex::encode(Sha256::digest(project));
    [
        format!("workspaces/project-{}-0", &hash[..12]),
        format!("memory/{}.db", &hash[..32]),
        format!("trust/{hash}"),
    ]
}

/// The ids of the project's runs, by their tasks.
fn run_ids(stage: &Stage) -> BTreeMap<String, String> {
    let runs = stage.exits(0, &["runs", "--json"]).json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    runs.as_array().unwrap().iter().map(|run| (text(&run["task"]), text(&run["run"]))).collect()
}

/// The files at the top of the project, with their contents.
fn project_files(stage: &Stage) -> Value {
    let paths = stage.sandbox.project().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files: BTreeMap<_, _> = paths
        .filter(|path| path.is_file())
        .map(|path| (path.file_name().unwrap().display().to_string(), stage.sandbox.read(&path)))
        .collect();
    json!(Vec::from_iter(files))
}

/// Reads every stored run, and then resumes, rewinds, applies and undoes some. Returns what came
/// of each command.
fn exercise(stage: &Stage) -> Value {
    let ids = run_ids(stage);
    let mut results = json!({});
    for command in ["runs", "stats", "memory"] {
        results[command] = stage.exits(0, &[command, "--json"]).json();
    }
    // The project is unpacked into another folder each time.
    for run in results["runs"].as_array_mut().unwrap() {
        run.as_object_mut().unwrap().remove("project");
    }
    for (task, id) in &ids {
        let board = stage.sandbox.project().join(".harness/blackboard").join(id);
        results[task] = json!({
            "show": stage.exits(0, &["show", id, "--json"]).json(),
            "verify": stage.exits(0, &["verify", id, "--json"]).json(),
            "diff": stage.sandbox.run(["diff", id]).stdout,
            "blackboard": fs::read_to_string(board.join("plan.md")).ok(),
        });
    }

    let mut outcomes = Vec::new();
    let mut act = |task: &str, args: &[&str]| {
        let id = &ids[task];
        let args: Vec<_> = args.iter().map(|arg| arg.replace("RUN", id)).collect();
        let (ran, calls) = (stage.sandbox.run(&args), stage.model.requests().len());
        stage.exits(0, &["verify", id]);
        outcomes.push(json!({
            "command": args.join(" "),
            "exit": ran.code,
            "model_calls_so_far": calls,
            "status": stage.exits(0, &["show", id, "--json"]).json()["status"],
            "diff": stage.sandbox.run(["diff", id]).stdout,
            "files": project_files(stage),
        }));
    };
    act(scenarios::APPLIED, &["apply", "RUN"]);
    act(scenarios::APPLIED, &["apply", "RUN", "--undo"]);
    act(scenarios::APPLIED, &["apply", "RUN"]);
    act(scenarios::APPLIED, &["rewind", "--run", "RUN", "--undo"]);
    act(scenarios::APPLIED, &["resume", "RUN"]);
    act(scenarios::APPLIED, &["apply", "RUN"]);
    act(scenarios::PARKED, &["answer", "RUN.1", "theirs"]);
    act(scenarios::PARKED, &["resume", "RUN"]);
    act(scenarios::PARKED, &["rewind", "3", "--run", "RUN", "--prompt", "Write redone.txt"]);
    act(scenarios::PARKED, &["resume", "RUN"]);
    act(scenarios::PARKED, &["apply", "RUN"]);
    act(scenarios::KILLED, &["resume", "RUN"]);
    act(scenarios::KILLED, &["apply", "RUN"]);
    act(scenarios::IN_PLACE, &["rewind", "2", "--run", "RUN"]);
    results["outcomes"] = json!(outcomes);
    results
}

/// Later versions may add fields to an object. Everything else must be as it was.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, field) in fields {
                assert_holds(&actual[key], field, &format!("{place}/{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_holds(actual, expected, &format!("{place}/{index}"));
            }
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[test]
fn what_each_version_stored_gives_the_same_results() {
    for version in versions() {
        let expected = fs::read(version.join("results.json")).unwrap();
        let place = version.file_name().unwrap().display().to_string();
        let actual = exercise(&unpack(&version));
        assert_holds(&actual, &serde_json::from_slice(&expected).unwrap(), &place);
    }
}

#[test]
fn every_kind_of_event_is_in_a_fixture() {
    // Serde lists the variants of an enum when it is given an unknown one.
    let error = serde_json::from_value::<Event>(json!({"event": "unknown"})).unwrap_err();
    let listing = error.to_string();
    let mut missing: BTreeSet<_> = listing.split('`').skip(3).step_by(2).collect();
    assert!(missing.contains("run_started"), "{listing}");

    for version in versions() {
        let stage = unpack(&version);
        for id in run_ids(&stage).values() {
            for line in stage.exits(0, &["export", id]).stdout.lines() {
                let line: Value = serde_json::from_str(line).unwrap();
                if line["type"] == "event" {
                    let body: Value = serde_json::from_str(line["body"].as_str().unwrap()).unwrap();
                    missing.remove(body["event"].as_str().unwrap());
                }
            }
        }
    }
    assert!(missing.is_empty(), "add scenarios for {missing:?}, and record the fixture again");
}

#[test]
#[ignore = "writes to tests/fixtures; docs/architecture.md says when to run it"]
fn record_the_fixture_of_this_version() {
    let folder = fixtures().join(CURRENT_VERSION);
    fs::create_dir_all(fixtures()).unwrap();
    fs::create_dir(&folder).expect("this version has a fixture; never replace a released one");

    let stage = scenarios::stage();
    scenarios::play(&stage);
    // An archive can't hold the socket that the killed hub left.
    fs::remove_dir_all(stage.sandbox.places().state.join("sockets")).unwrap();
    let project = stage.sandbox.project();
    let origin = stage.sandbox.write(project.with_file_name(ORIGIN), project.to_str().unwrap());
    let mut archive = tar::Builder::new(fs::File::create(folder.join("files.tar")).unwrap());
    archive.follow_symlinks(false);
    archive.append_path_with_name(origin, ORIGIN).unwrap();
    archive.append_dir_all("project", &project).unwrap();
    archive.append_dir_all("home", stage.sandbox.home()).unwrap();
    archive.finish().unwrap();
    // While the original is in its place, the unpacked project would be a copy, with no runs.
    drop(stage);

    let results = exercise(&unpack(&folder));
    fs::write(folder.join("results.json"), format!("{results:#}\n")).unwrap();
}
