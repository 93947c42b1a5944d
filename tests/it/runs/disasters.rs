//! A run with parallel writers, killed at random moments or starved of disk, ends as if it hadn't been.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::engine::world::Dice;
use crate::support::disk::Disk;

const WRITERS: [&str; 4] = ["database", "backend", "frontend", "ios"];
const RUN: [&str; 6] = ["run", TASK, "--allow", "Bash", "--check", "test -d ."];

/// Four writers side by side, of whom one also runs a command, and then one who builds on them.
fn stage() -> Stage {
    let mut entries = WRITERS.map(entry).to_vec();
    entries.push(json!({"agent": "developer", "prompt": "Join them", "depends_on": WRITERS}));
    let stage = Stage::led(delegation(json!({"type": "parallel", "agents": entries})), |request| {
        let (name, results) = (agent(request), request.tool_results());
        // A call that failed is made again.
        match results.iter().filter(|result| !result.contains("No space")).count() {
            0 if name == "ios" => bash("(sleep 600 &); echo made > ios.made"),
            done @ 0..3 => write(&format!("{name}/{done}.txt"), &name.repeat(2_000)),
            _ => Answer::text("Written."),
        }
    });
    stage.sandbox.write("README.md", "# Shop\n");
    stage
}

fn undisturbed() -> String {
    let stage = stage();
    stage.exits(0, &RUN);
    stage.exits(0, &["diff"]).stdout
}

impl Stage {
    /// Whatever this sandbox's runs have started, and that still lives.
    fn processes(&self) -> Vec<Pid> {
        let home = format!("HOME={}", self.sandbox.home().display());
        let is_ours = |process: &fs::DirEntry| {
            let environment = fs::read(process.path().join("environ")).unwrap_or_default();
            environment.split(|byte| *byte == 0).any(|entry| entry == home.as_bytes())
        };
        let ours = fs::read_dir("/proc").unwrap().flatten().filter(is_ours);
        ours.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// Answers what the run asks, and gives the command that goes on with it.
    fn way_on(&self) -> Vec<&'static str> {
        if self.exits(0, &["runs", "--json"]).json() == json!([]) {
            return RUN.to_vec();
        }
        for ask in self.show()["asks"].as_array().unwrap() {
            assert_eq!(ask["kind"], "interrupted", "{ask}");
            self.exits(0, &["answer", ask["id"].as_str().unwrap(), "rerun"]);
        }
        vec!["resume", "--allow", "Bash"]
    }

    /// How often each writer that has completed has called the model.
    fn finished(&self) -> BTreeMap<&'static str, usize> {
        let run = self.sandbox.run(["show", "--json"]);
        let steps = if run.code == 0 { run.json()["steps"].clone() } else { json!([]) };
        let is_done = |name: &&str| {
            let mut steps = steps.as_array().unwrap().iter();
            steps.any(|step| step["agent"] == *name && step["status"] == "completed")
        };
        let requests = self.model.requests();
        let calls = |name| (name, requests.iter().filter(|it| agent(it) == name).count());
        WRITERS.into_iter().filter(is_done).map(calls).collect()
    }

    #[track_caller]
    fn ends_as(&self, diff: &str) {
        while self.sandbox.run(["show"]).code != 0 || self.show()["status"] != "completed" {
            let ran = self.sandbox.run(self.way_on());
            assert!([0, 3].contains(&ran.code), "{ran:#?}");
        }
        let files = column(&self.show()["steps"], "files");
        assert!(self.exits(0, &["diff"]).stdout == diff, "{files}");
        self.exits(0, &["verify"]);
        until(|| self.processes().is_empty());
    }
}

/// `HARNESS_TEST_KILLS` sets how many, and `HARNESS_TEST_SEED` which.
#[test]
fn a_run_that_is_killed_again_and_again_ends_the_same() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (mut kills, seed) = (number("HARNESS_TEST_KILLS", 6), number("HARNESS_TEST_SEED", 1));
    let (diff, mut dice) = (undisturbed(), Dice::new(seed));
    while kills > 0 {
        let (stage, mut finished) = (stage(), BTreeMap::new());
        while kills > 0 {
            let calls = stage.model.requests().len() + dice.below(7);
            let mut hub = stage.spawn(&stage.way_on());
            until(|| stage.model.requests().len() >= calls || hub.try_wait().unwrap().is_some());
            std::thread::sleep(Duration::from_micros(dice.below(150_000) as u64));
            // Every other time it is a power cut, which git and the commands don't survive either.
            let victims = if dice.one_in(2) { stage.processes() } else { Vec::new() };
            for victim in &victims {
                let _ = kill_process(*victim, Signal::STOP);
            }
            hub.kill().unwrap();
            for victim in victims {
                let _ = kill_process(victim, Signal::KILL);
            }
            let output = hub.wait_with_output().unwrap();
            for (name, calls) in stage.finished() {
                assert_eq!(*finished.entry(name).or_insert(calls), calls, "{name} ran again");
            }
            match output.status.code() {
                None => kills -= 1,
                Some(0) => break,
                Some(code) => assert_eq!(code, 3, "{}", String::from_utf8_lossy(&output.stderr)),
            }
        }
        stage.ends_as(&diff);
        assert!(finished.iter().all(|(name, calls)| stage.finished()[name] == *calls));
    }
}

#[test]
fn a_lock_that_git_left_in_a_power_cut_stops_no_resume() {
    let stage = Stage::new(Model::play([Answer::text("So").hang(), Answer::text("Done.")]));
    let mut hub = stage.spawn(&["run", TASK, "--team", "solo"]);
    stage.model.wait_for(|_| true);
    hub.kill().and_then(|()| hub.wait()).unwrap();
    let files =
        ignore::WalkBuilder::new(stage.sandbox.places().state).standard_filters(false).build();
    let refs = files.flatten().map(ignore::DirEntry::into_path);
    let refs: Vec<_> =
        refs.filter(|it| it.is_file() && it.to_str().unwrap().contains("/refs/runs/")).collect();
    assert!(!refs.is_empty());
    refs.iter().for_each(|file| fs::write(file.with_extension("lock"), "").unwrap());
    assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
}

#[test]
#[ignore = "mounts a file system; .ci/run gives it a mount namespace"]
fn a_full_disk_stops_the_run_cleanly_and_it_resumes_later() {
    let (diff, mut stopped) = (undisturbed(), 0);
    for kib in (0..12).map(|n| n * n * 25) {
        let stage = stage();
        let disk = Disk::over(stage.sandbox.project().parent().unwrap());
        disk.leave(kib << 10);
        let ran = stage.sandbox.run(RUN);
        let said = ran.stderr.to_lowercase();
        let names_it = said.contains("space") || said.contains("disk");
        assert!(ran.code == 0 || (ran.code == 1 && names_it), "{kib} KiB: {ran:#?}");
        assert!(!said.contains("panicked"), "{kib} KiB: {ran:#?}");
        until(|| stage.processes().is_empty());
        stopped += usize::from(ran.code == 1 && !stage.model.requests().is_empty());
        disk.leave(16 << 20);
        stage.ends_as(&diff);
    }
    assert!(stopped >= 3, "the disk filled in mid-run only {stopped} times");
}
