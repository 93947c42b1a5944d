//! What a step costs in a reused worktree of 20,000 files, against a `git status` of the same project.
//!
//! Run it with `cargo bench --bench worktree`. The target is five times.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use harness_tui::workspace::Repo;

const FILES: usize = 20_000;
const FILES_PER_FOLDER: usize = 20;
const ROUNDS: usize = 31;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|arg| arg == "--bench") {
        return Ok(());
    }
    let temp = tempfile::tempdir()?;
    let project = temp.path().join("project");
    create(&project)?;

    let repo = Repo::open(&project, &temp.path().join("state"), "project", &[])?;
    let (first_snapshot, base) = timed(|| Ok(repo.snapshot("run/base")?))?;
    let (first_checkout, _) = timed(|| Ok(repo.checkout(&base, "run/0", None)?))?;
    settle();
    git(&project, &["status"])?;
    repo.snapshot("run/base")?;
    let (next_snapshot, _) = timed(|| Ok(repo.snapshot("run/base")?))?;
    println!(
        "first snapshot {first_snapshot:.0?}, next {next_snapshot:.0?}; new worktree {first_checkout:.0?}"
    );

    for copy in [vec![], vec!["**/.env".to_owned()]] {
        let repo = Repo::open(&project, &temp.path().join("state"), "project", &copy)?;
        let (mut statuses, mut steps) = (Vec::new(), Vec::new());
        for round in 1..=ROUNDS {
            statuses.push(timed(|| git(&project, &["status"]))?.0);
            let (time, saved) = timed(|| {
                // From the base each time, so the checkout has the last step's changes to take back.
                let owner = format!("run/{round}");
                let worktree = repo.checkout(&base, &owner, None)?;
                fs::write(worktree.root().join(file(round)), "changed")?;
                fs::write(worktree.root().join(format!("new{round}")), "new")?;
                Ok(worktree.commit("A small change", &owner)?)
            })?;
            assert_eq!(saved.files.len(), 2);
            steps.push(time);
        }
        let (status, step) = (median(statuses), median(steps));
        let ratio = step.div_duration_f64(status);
        println!(
            "copy = {copy:?}: git status {status:.1?}, checkout and commit {step:.1?}, {ratio:.1} times"
        );
    }
    Ok(())
}

fn create(project: &Path) -> Result<()> {
    for n in 0..FILES {
        let path = project.join(file(n));
        fs::create_dir_all(path.parent().unwrap_or(project))?;
        fs::write(path, format!("line of file {n}\n").repeat(50))?;
    }
    fs::write(project.join(".gitignore"), ".env\n")?;
    fs::write(project.join(".env"), "KEY=value\n")?;
    git(project, &["init"])?;
    git(project, &["-c", "core.bigFileThreshold=1", "add", "."])?;
    git(
        project,
        &["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "-m", "Start"],
    )
}

fn file(n: usize) -> String {
    let folder = n / FILES_PER_FOLDER;
    format!("package{}/module{folder}/file{n}.txt", folder / 25)
}

/// Git rereads files that are as new as its index, to the second. That would flatter the ratio.
fn settle() {
    thread::sleep(Duration::from_secs(2));
}

fn git(project: &Path, args: &[&str]) -> Result<()> {
    let mut command = Command::new("git");
    command
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1");
    let output = command.args(args).current_dir(project).output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    work().map(|value| (start.elapsed(), value))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
