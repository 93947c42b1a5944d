//! The workspace module, on real repositories.

mod apply;
mod apply_status;
mod branch;
mod comparison;
mod diff;
mod index_reuse;
mod merge;
mod propose;
mod review;
mod snapshot;
mod unusual_projects;
mod worktree;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_tui::turn::Commit;
use harness_tui::workspace::{ApplyOutcome, Repo};
use tempfile::TempDir;

/// Nine lines, so that edits to the first and the last merge.
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A project and a state folder.
struct Project {
    temp: TempDir,
    dir: PathBuf,
}

impl Project {
    fn plain(files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path().canonicalize().unwrap().join("my prøject");
        fs::create_dir(&dir).unwrap();
        write(&dir, files);
        Self { temp, dir }
    }

    fn committed(files: &[(&str, &str)]) -> Self {
        let project = Self::plain(files);
        project.git("init -b main");
        project.commit_all();
        project
    }

    fn commit_all(&self) {
        self.git("add --all --force");
        self.git("commit --allow-empty -m users-commit");
    }

    fn git(&self, args: &str) -> String {
        git(&self.dir, args)
    }

    fn state(&self) -> PathBuf {
        self.temp.path().join("state")
    }

    fn open(&self) -> Repo {
        Repo::open(&self.dir, &self.state(), "project", &[]).unwrap()
    }

    fn start(&self) -> (Repo, Commit) {
        let repo = self.open();
        let base = repo.snapshot("run/base").unwrap();
        (repo, base)
    }

    fn private(&self) -> PathBuf {
        fs::read_dir(self.state().join("workspaces")).unwrap().next().unwrap().unwrap().path()
    }
}

fn git(dir: &Path, args: &str) -> String {
    let output = Command::new("git")
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_OPTIONAL_LOCKS", "0")])
        .args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "protocol.file.allow=always",
        ])
        .args(shlex::split(args).unwrap())
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "git {args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

fn sh(dir: &Path, script: &str) {
    assert!(
        Command::new("sh").args(["-ec", script]).current_dir(dir).status().unwrap().success(),
        "{script}"
    );
}

fn write(dir: &Path, files: &[(&str, &str)]) {
    for (name, contents) in files {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), contents).unwrap();
    }
}

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

/// Every file's bytes, executable bit and link target, without looking into any `.git` below `dir`.
pub fn contents(dir: &Path) -> BTreeMap<String, String> {
    let mut walk = ignore::WalkBuilder::new(dir);
    let walk =
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build();
    let describe = |path: &Path| match fs::read_link(path) {
        Ok(target) => format!("-> {}", target.display()),
        Err(_) => {
            let mark =
                if path.metadata().unwrap().permissions().mode() & 0o100 == 0 { "" } else { "*" };
            format!(
                "{mark}{}",
                fs::read(path).unwrap().into_iter().map(char::from).collect::<String>()
            )
        }
    };
    walk.map(Result::unwrap)
        .filter(|entry| !entry.file_type().unwrap().is_dir())
        .map(|entry| {
            (entry.path().strip_prefix(dir).unwrap().display().to_string(), describe(entry.path()))
        })
        .collect()
}

fn files(expected: &[(&str, &str)]) -> BTreeMap<String, String> {
    expected.iter().map(|&(name, contents)| (name.to_owned(), contents.to_owned())).collect()
}

/// Runs a script in a worktree of `start`, and commits what it did.
fn step(repo: &Repo, start: &Commit, script: &str) -> Commit {
    let worktree = repo.lease_worktree(start, "run/step", None).unwrap();
    sh(worktree.cwd(), script);
    worktree.commit(script, "run/step").unwrap().commit
}

fn checked_out(repo: &Repo, commit: &Commit) -> BTreeMap<String, String> {
    contents(repo.lease_worktree(commit, "run/look", None).unwrap().root())
}

fn names(repo: &Repo, commit: &Commit) -> Vec<String> {
    checked_out(repo, commit).into_keys().collect()
}

/// A script that replaces one of `LINES` in a file.
fn edit(file: &str, line: u8, text: &str) -> String {
    format!("sed 's/^{line}$/{text}/' {file} > edited; cat edited > {file}; rm edited")
}

fn done(files: &[&str]) -> ApplyOutcome {
    ApplyOutcome::Done { files: files.iter().map(|&file| file.to_owned()).collect() }
}

fn conflict(files: &[&str]) -> ApplyOutcome {
    ApplyOutcome::Conflict { files: files.iter().map(|&file| file.to_owned()).collect() }
}
