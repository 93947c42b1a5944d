//! The code host, through the real `gh` and git, against a mock of GitHub.

mod api;
mod issues;
#[cfg(target_os = "linux")]
mod login;
mod pushes;
mod reviews;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use harness_tui::forge::{Error, GitHub, LocalRepository, Remote};
use serde_json::json;

use crate::support::github::{self, GitHubMock, HOST, MAINTAINER, Response};
use crate::support::model::{Answer, Model};
use crate::support::sandbox::{Ran, Sandbox};

/// Holds the project's folder, in the process that [`with_library`] starts.
const PROJECT_VARIABLE: &str = "HARNESS_TEST_FORGE_PROJECT";

/// A project on the mock, for a test that calls the library.
struct Fixture {
    mock: GitHubMock,
    local: LocalRepository,
    project: PathBuf,
    home: PathBuf,
}

/// Runs the current test again in a process with an empty environment and a throwaway home, and
/// calls `test` there. The library hands its own environment to `gh` and git.
fn with_library(test: impl FnOnce(Fixture)) {
    if let Some(project) = env::var_os(PROJECT_VARIABLE).map(PathBuf::from) {
        let home = env::home_dir().unwrap();
        let mock = GitHubMock::start_in(&home, &project);
        return test(Fixture { mock, local: LocalRepository::new(&project), project, home });
    }
    let sandbox = Sandbox::new();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args([thread::current().name().unwrap(), "--exact", "--ignored"]).env_clear();
    again.env("HOME", sandbox.home()).env("PATH", github::path_with_gh(&sandbox.home()));
    let ran = Ran::from(again.env(PROJECT_VARIABLE, sandbox.project()).output().unwrap());
    assert!(ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
}

impl Fixture {
    fn origin(&self) -> Remote {
        self.local.base_remote().unwrap()
    }

    fn github(&self) -> GitHub {
        self.origin().github().unwrap()
    }

    /// Commits a file on the current branch, and returns the commit.
    fn commit(&self, path: &str, text: &str) -> String {
        let file = self.project.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self.mock.git(&["add", "-A"]);
        self.mock.git(&["commit", "-qm", &format!("Write {path}")]);
        self.mock.git(&["rev-parse", "HEAD"])
    }
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
