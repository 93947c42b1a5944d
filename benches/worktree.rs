//! What a user waits for in a large repository, through the whole program, beside git's own times.
//!
//! Run it with `cargo bench --bench worktree`, or add `-- 5000` for another number of files.

use std::error::Error;
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

const SIZES: [usize; 3] = [10_000, 30_000, 100_000];
const FILES_PER_FOLDER: usize = 20;
/// How often a first run is timed, and how often all else.
const FIRST_RUNS: usize = 3;
const ROUNDS: usize = 7;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A project with its user's home, and the times at which its model was called.
struct Bench {
    folder: tempfile::TempDir,
    calls: mpsc::Receiver<Instant>,
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without the flag.
    if !env::args().any(|arg| arg == "--bench") {
        return Ok(());
    }
    let chosen: Vec<usize> = env::args().filter_map(|arg| arg.parse().ok()).collect();
    for &files in if chosen.is_empty() { &SIZES[..] } else { &chosen } {
        println!("{files} files");
        Bench::new(files)?.measure()?;
    }
    Ok(())
}

impl Bench {
    fn new(files: usize) -> Result<Self> {
        let (sender, calls) = mpsc::channel();
        let bench = Self { folder: tempfile::tempdir()?, calls };
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let config = format!(
            "backend = 'mock'\n[backends.mock]\nkind = 'openai'\nmodel = 'mock'\nbase_url = 'http://{}/v1'\n",
            listener.local_addr()?
        );
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                let _ = answer(client, number, &sender);
            }
        });
        bench.write("home/.config/harness-tui/config.toml", &config)?;
        bench.write("steps.toml", &"[[stage]]\nagent = 'developer'\n".repeat(ROUNDS + 1))?;
        for n in 0..files {
            let folder = n / FILES_PER_FOLDER;
            let path = format!("project/package{}/module{folder}/file{n}.txt", folder / 25);
            bench.write(&path, &format!("line of file {n}\n").repeat(50))?;
        }
        bench.git(&["init"])?;
        bench.git(&["-c", "core.bigFileThreshold=1", "add", "."])?;
        bench.git(&[
            "-c",
            "gc.auto=0",
            "-c",
            "user.name=Bench",
            "-c",
            "user.email=bench@example.com",
            "commit",
            "-m",
            "Start",
        ])?;
        bench.git(&["gc"])?;
        settle()?;
        bench.git(&["status"])?;
        Ok(bench)
    }

    fn measure(&self) -> Result<()> {
        let mut round = 0;
        compare(
            "first run, until its first tool call has ended",
            "worktree add",
            FIRST_RUNS,
            || {
                round += 1;
                let theirs =
                    self.git(&["worktree", "add", "--detach", &format!("../worktree{round}")])?;
                settle()?;
                if round > 1 {
                    fs::rename(self.path("home/.local"), self.path(&format!("state{round}")))?;
                }
                let ours = self.run(&["Write", "--team", "solo"])?[1];
                settle()?;
                Ok((ours, theirs))
            },
        )?;
        compare("later run, until its first model call", "status", ROUNDS, || {
            Ok((self.run(&["Write", "--team", "solo"])?[0], self.git(&["status"])?))
        })?;
        for (work, task) in
            [("step that writes a file", "Write"), ("step that runs a command", "Bash")]
        {
            // Each step calls the model twice.
            let calls = self.run(&[task, "--team", "../steps.toml", "--allow", "Bash"])?;
            let mut steps =
                calls.iter().zip(&calls[2..]).step_by(2).map(|(one, next)| *next - *one);
            compare(work, "status", ROUNDS, || {
                Ok((steps.next().ok_or("a step is missing")?, self.git(&["status"])?))
            })?;
        }
        self.write("project/package0/module0/file0.txt", "changed\n")?;
        self.write("review.toml", "input = 'diff'\n[[stage]]\nagent = 'explore-hypothesizer'\n")?;
        compare("review of one line, until its first model call", "diff", ROUNDS, || {
            Ok((self.run(&["--team", "../review.toml"])?[0], self.git(&["diff"])?))
        })
    }

    /// Returns how long after its start the run called the model, for each call.
    fn run(&self, args: &[&str]) -> Result<Vec<Duration>> {
        let program =
            env::var_os("HARNESS_BIN").unwrap_or(env!("CARGO_BIN_EXE_harness-tui").into());
        let start = Instant::now();
        let output = self.command(program).args(["run", "--headless"]).args(args).output()?;
        let calls: Vec<_> = self.calls.try_iter().map(|call| call - start).collect();
        if calls.is_empty() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(calls)
    }

    fn git(&self, args: &[&str]) -> Result<Duration> {
        let start = Instant::now();
        let output = self.command("git").args(args).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(start.elapsed())
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.path("home")).env("GIT_CONFIG_NOSYSTEM", "1");
        command.current_dir(self.path("project")).stdin(Stdio::null());
        command
    }

    fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::write(path, text)?)
    }
}

/// Prints the medians of our time and of git's, which `round` measures in turn.
fn compare(
    work: &str,
    git_command: &str,
    rounds: usize,
    mut round: impl FnMut() -> Result<(Duration, Duration)>,
) -> Result<()> {
    let times = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let (mut ours, mut theirs): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    ours.sort_unstable();
    theirs.sort_unstable();
    let (ours, theirs) = (ours[rounds / 2], theirs[rounds / 2]);
    let ratio = ours.div_duration_f64(theirs);
    println!("  {work}: {ours:.2?}, {ratio:.1} times git {git_command} ({theirs:.2?})");
    Ok(())
}

/// Plays a model that calls the tool which the task names, once, and is then done.
fn answer(mut client: TcpStream, number: usize, calls: &mpsc::Sender<Instant>) -> Result<()> {
    let mut reader = BufReader::new(&client);
    let head: Vec<_> =
        (&mut reader).lines().map_while(|line| line.ok().filter(|it| !it.is_empty())).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let request: Value = serde_json::from_reader(reader.take(length.ok_or("no body")?))?;
    calls.send(Instant::now())?;

    let last = request["messages"].as_array().and_then(|all| all.last()).ok_or("no message")?;
    let (prompt, file) = (last["content"].to_string(), format!("new{number}.txt"));
    let call = |name: &str, input: Value| {
        let function = json!({"name": name, "arguments": input.to_string()});
        json!({"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]})
    };
    let delta = if prompt.contains("# Task\\n\\nWrite") {
        call("Write", json!({"file_path": file, "content": "new\n"}))
    } else if prompt.contains("# Task\\n\\nBash") {
        call("Bash", json!({"command": format!("touch {file}")}))
    } else {
        json!({"content": "Done."})
    };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]});
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";
    Ok(client.write_all(format!("{head}data: {chunk}\n\ndata: [DONE]\n\n").as_bytes())?)
}

/// Lets the disk catch up. Git also rereads files that are as new as its index, to the second.
fn settle() -> Result<()> {
    Command::new("sync").status()?;
    thread::sleep(Duration::from_secs(2));
    Ok(())
}
