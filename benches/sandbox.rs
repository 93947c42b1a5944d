//! What the sandbox adds to an agent's command, measured through the whole program.
//!
//! Run it with `cargo bench --bench sandbox`. The target is less than 20 ms.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

const COMMANDS: u32 = 41;
const ROUNDS: usize = 7;

/// The user has these caches, so each one is an overlay.
const CACHES: [&str; 6] =
    [".npm", ".cargo/registry", ".cargo/git", ".cache/pip", ".cache/uv", ".local/share/pnpm/store"];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|arg| arg == "--bench") {
        return Ok(());
    }
    let temp = tempfile::tempdir()?;
    fs::create_dir(temp.path().join("project"))?;
    for cache in CACHES {
        fs::create_dir_all(temp.path().join("home").join(cache).join("package"))?;
    }
    let mut costs = Vec::new();
    for is_enabled in [false, true] {
        let one = median_run(temp.path(), is_enabled, 1)?;
        let many = median_run(temp.path(), is_enabled, COMMANDS)?;
        let each = many.saturating_sub(one) / (COMMANDS - 1);
        println!(
            "sandbox {is_enabled}: a run of one command {one:.1?}, each further one {each:.1?}"
        );
        costs.push((one, each));
    }
    let (once, each) =
        (costs[1].0.saturating_sub(costs[0].0), costs[1].1.saturating_sub(costs[0].1));
    println!("the sandbox adds {each:.1?} to a command, and {once:.1?} to a run of one");
    Ok(())
}

/// The time of a run whose scripted agent makes this many calls of `true`.
fn median_run(folder: &Path, is_enabled: bool, commands: u32) -> Result<Duration> {
    let call = |n| format!("[[turn.act]]\ntool = 'Bash'\ninput = {{ command = 'true {n}' }}\n");
    let calls: String = (0..commands).map(call).collect();
    let script = format!("[[turn]]\nagent = 'developer'\n{calls}[[turn.act]]\nsay = 'Done.'\n");
    fs::write(folder.join("script.toml"), script)?;
    let config = format!(
        "backend = 'script'\nbackends.script = {{ kind = 'script', script = 'script.toml' }}\n\
         permissions.allow = ['Bash']\nsandbox.enabled = {is_enabled}\n"
    );
    fs::write(folder.join("config.toml"), config)?;

    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let mut run = Command::new(env!("CARGO_BIN_EXE_harness-tui"));
        run.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder.join("home"));
        run.current_dir(folder.join("project"));
        run.args(["--config", "../config.toml", "run", "Do it", "--team", "solo", "--headless"]);
        let began = Instant::now();
        let output = run.output()?;
        times.push(began.elapsed());
        let said = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() || (is_enabled && said.contains("commands ask")) {
            return Err(format!("the run failed, or its sandbox isn't sealed:\n{said}").into());
        }
    }
    times.sort();
    Ok(times[ROUNDS / 2])
}
