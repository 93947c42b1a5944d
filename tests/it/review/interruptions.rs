//! `apply`, `apply --undo` and a rewind in place, cut short by a signal or a full disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::Fixture;
use crate::engine::world::Dice;
use crate::workspace::contents;

type Files = BTreeMap<String, String>;

const RENAMED: usize = 40;
const WORK: &str = "sh: mv old new; rm file; mkdir file; echo inner > file/inner; \
    mv folder/moved moved; rm -r folder; echo flat > folder; ln -sfn new link; ln -s notes.txt alias; \
    sed s/one/ONE/ notes.txt > t; mv t notes.txt; chmod +x tool; mkdir -p a/b; echo added > a/b/added";

/// A finished run that renames, swaps files with folders, and changes symlinks and modes.
struct Scene {
    f: Fixture,
    /// The project's files without the run's changes, and with them.
    without: Files,
    with: Files,
}

impl Scene {
    fn new() -> Self {
        let f = project();
        f.run(0, &[], &[("ann", WORK, &[])]);
        for path in ["old/0", "folder/moved"] {
            append(&f, path, "uncommitted\n");
        }
        let without = files(&f);
        f.cli(0, &["apply"]);
        let with = files(&f);
        assert!(["new/0", "moved"].iter().all(|path| with[*path].ends_with("uncommitted\n")));
        f.cli(0, &["apply", "--undo"]);
        assert_eq!(files(&f), without);
        Self { f, without, with }
    }

    /// Runs `apply` or `apply --undo` to its end, and checks every file and folder.
    #[track_caller]
    fn finish(&self, apply: bool, context: &str) {
        self.f.cli(0, command(apply));
        assert_eq!(&files(&self.f), if apply { &self.with } else { &self.without }, "{context}");
        let gone: &[_] = if apply { &["old"] } else { &["new", "a"] };
        assert!(!gone.iter().any(|folder| self.f.exists(folder)), "{context}");
    }

    /// Kills `apply` once it has begun to write the project's files, and before it has committed.
    fn kill_apply(&self, reached: impl Fn(&Path) -> bool) {
        for _ in 0..100 {
            interrupt(&self.f, &["apply"], Signal::KILL, &reached);
            if is_interrupted(&self.f) {
                return;
            }
            self.finish(false, "between tries");
        }
        panic!("the apply always finished before the signal");
    }

    /// Appends a line to a file that the run renames, at whichever of its paths it is now.
    fn edit_renamed_file(&mut self, dice: &mut Dice, line: &str) {
        let number = dice.below(RENAMED);
        let (old, new) = (format!("old/{number}"), format!("new/{number}"));
        let mut present = vec![&old, &new];
        present.retain(|path| self.f.exists(path));
        assert!(!present.is_empty(), "{old} is at neither of its paths");
        append(&self.f, present[dice.below(present.len())], line);
        self.without.get_mut(&old).unwrap().push_str(line);
        self.with.get_mut(&new).unwrap().push_str(line);
    }

    fn edit_changed_file(&mut self, line: &str) {
        append(&self.f, "notes.txt", line);
        for files in [&mut self.without, &mut self.with] {
            files.get_mut("notes.txt").unwrap().push_str(line);
        }
    }
}

fn project() -> Fixture {
    let f = Fixture::new();
    let text = |name: &str| String::from_iter((0..30).map(|line| format!("{name} line {line}\n")));
    let renamed = (0..RENAMED).map(|number| format!("old/{number}"));
    for path in renamed.chain(["file", "folder/moved", "folder/gone", "tool"].map(str::to_owned)) {
        f.sandbox.write(&path, text(&path));
    }
    std::os::unix::fs::symlink("old", f.sandbox.project().join("link")).unwrap();
    f.git(&["add", "--all"]);
    f.git(&["commit", "--quiet", "--message=More"]);
    f
}

fn command(apply: bool) -> &'static [&'static str] {
    if apply { &["apply"] } else { &["apply", "--undo"] }
}

fn append(f: &Fixture, path: &str, line: &str) {
    f.sandbox.write(path, f.sandbox.read(path) + line);
}

/// The project's files, temporary ones included, without the run-time folders.
fn files(f: &Fixture) -> Files {
    let mut files = contents(&f.sandbox.project());
    files.retain(|path, _| !path.starts_with(".harness/") && !path.starts_with(".agents/"));
    files
}

/// The files in the state folder, apart from git's objects and the worktrees.
fn state_files(f: &Fixture) -> Vec<String> {
    let state = f.sandbox.places().state;
    let mut walk = ignore::WalkBuilder::new(&state);
    walk.standard_filters(false);
    walk.filter_entry(|entry| entry.file_name() != "git" && entry.file_name() != "slots");
    let relative = |path: &Path| path.strip_prefix(&state).unwrap().display().to_string();
    walk.build().flatten().map(|entry| relative(entry.path())).collect()
}

fn is_interrupted(f: &Fixture) -> bool {
    state_files(f).iter().any(|path| path.ends_with("/intent.json"))
}

fn temporary_files(folder: &Path) -> usize {
    let names = fs::read_dir(folder).unwrap().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_string_lossy().ends_with(".tmp")).count()
}

/// Starts a command, and signals it as soon as the project's folder shows that it has `reached` a point.
///
/// Returns how the command ended, or `None` if it ended before that point was seen.
fn interrupt(
    f: &Fixture,
    args: &[&str],
    signal: Signal,
    reached: impl Fn(&Path) -> bool,
) -> Option<ExitStatus> {
    let mut command = f.sandbox.command(args);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let project = f.sandbox.project();
    while !reached(&project) {
        if child.try_wait().unwrap().is_some() {
            return None;
        }
    }
    kill_process(Pid::from_child(&child), signal).unwrap();
    Some(child.wait().unwrap())
}

/// A random point in `apply` or in `apply --undo`: some number of temporary files, or some path
/// that has appeared or gone.
fn random_point(dice: &mut Dice, apply: bool) -> impl Fn(&Path) -> bool + use<> {
    let (from, to) = if apply { ("old", "new") } else { ("new", "old") };
    let (kind, number) = (dice.below(4), dice.below(RENAMED));
    move |project| {
        let exists = |path: String| project.join(path).symlink_metadata().is_ok();
        match kind {
            0 => temporary_files(project) > number,
            1 => exists(format!("{to}/{number}")),
            2 => !exists(format!("{from}/{number}")),
            _ => project.join("file").is_file() != apply,
        }
    }
}

/// Interrupts `points` commands. It goes on until one has also been caught with its files half changed.
fn interrupt_at_random(seed: u64, points: usize) {
    let (mut scene, mut dice) = (Scene::new(), Dice::new(seed));
    let (mut is_applied, mut interrupted, mut half_changed) = (false, 0, 0);
    for round in 0.. {
        if interrupted >= points && half_changed > 0 {
            break;
        }
        assert!(round < points * 3 + 100, "{interrupted} interruptions, {half_changed} halfway");
        let (context, apply) = (format!("seed {seed}, round {round}"), !is_applied);
        let signal = [Signal::KILL, Signal::KILL, Signal::KILL, Signal::INT][dice.below(4)];
        let ended = interrupt(&scene.f, command(apply), signal, random_point(&mut dice, apply));
        interrupted += usize::from(ended.is_some());

        let mut now = files(&scene.f);
        if signal == Signal::INT {
            assert_eq!(&now, if apply { &scene.with } else { &scene.without }, "{context}");
        }
        now.retain(|path, _| !path.ends_with(".tmp"));
        half_changed += usize::from(now != scene.with && now != scene.without);

        match dice.below(4) {
            0 => scene.edit_renamed_file(&mut dice, &format!("edit {round}\n")),
            1 => scene.edit_changed_file(&format!("edit {round}\n")),
            _ => {}
        }
        // Sometimes the rollback is interrupted too.
        if dice.one_in(4) {
            let (args, point) = (command(dice.one_in(2)), random_point(&mut dice, !apply));
            interrupt(&scene.f, args, Signal::KILL, point);
        }
        is_applied = dice.one_in(2);
        scene.finish(is_applied, &context);
        let mut left = state_files(&scene.f);
        left.retain(|path| path.ends_with("intent.json") || path.contains("/.tmp"));
        assert_eq!(left, [""; 0], "{context}");
    }
    println!("{interrupted} interruptions, {half_changed} with the files half changed");
}

#[test]
fn apply_and_undo_lose_nothing_when_interrupted() {
    interrupt_at_random(1, 6);
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn apply_and_undo_lose_nothing_at_200_random_points() {
    interrupt_at_random(2, 200);
}

#[test]
fn an_interrupted_apply_is_named_and_left_alone_by_every_other_command() {
    let scene = Scene::new();
    let (f, run) = (&scene.f, scene.f.show()["run"].as_str().unwrap().to_owned());
    scene.kill_apply(|project| temporary_files(project) > 0);
    let mut interrupted = files(f);
    let advice = format!("`harness-tui apply {run}` finishes it");

    assert!(f.cli(1, &["discard", "--yes"]).stderr.contains(&advice));
    let collected = f.cli(0, &["gc", "--days", "0", "--yes"]);
    assert!(collected.stderr.contains(&advice) && collected.stdout.contains("discarded 0 runs"));
    assert!(f.run(0, &[], &[("ann", "write: other.txt O", &[])]).stderr.contains(&advice));
    assert!(f.cli(0, &["apply"]).stderr.contains(&advice));
    interrupted.insert("other.txt".into(), "O".into());
    assert_eq!(files(f), interrupted);

    f.cli(0, &["apply", "--undo"]);
    assert!(f.cli(0, &["apply", &run]).stderr.contains("was rolled back"));
    assert_eq!(files(f), scene.with);
}

#[test]
fn undo_after_an_interrupted_apply_keeps_the_apply_before_it() {
    let scene = Scene::new();
    scene.finish(true, "the first apply");
    scene.f.cli(0, &["try", "--", "mv", "new", "newer"]);
    for _ in 0..100 {
        interrupt(&scene.f, &["apply"], Signal::KILL, |project| temporary_files(project) > 0);
        let was_interrupted = is_interrupted(&scene.f);
        scene.f.cli(0, &["apply", "--undo"]);
        assert_eq!(files(&scene.f), scene.with);
        if was_interrupted {
            return;
        }
    }
    panic!("the apply always finished before the signal");
}

#[test]
fn edits_that_clash_with_a_rollback_are_kept_and_named() {
    let scene = Scene::new();
    let f = &scene.f;
    scene.kill_apply(|project| project.join("new/0").exists());
    // The renamed file is edited at both of its paths.
    f.sandbox.write("old/0", scene.without["old/0"].clone() + "at the old path\n");
    append(f, "new/0", "at the new path\n");
    f.sandbox.write("notes.txt", "mine\ntwo\nthree\nfour\nfive\n");

    let said = f.cli(0, &["apply", "--undo"]).stderr;
    assert!(said.contains("edited since in new/0, notes.txt, old/0"), "{said}");
    let mut expected = scene.without.clone();
    expected.get_mut("old/0").unwrap().push_str("at the old path\n");
    expected.insert("new/0".into(), scene.with["new/0"].clone() + "at the new path\n");
    expected.insert("notes.txt".into(), "mine\ntwo\nthree\nfour\nfive\n".into());
    assert_eq!(files(f), expected);
}

#[test]
fn an_edit_to_a_file_that_an_interrupted_apply_added_is_no_conflict() {
    let mut scene = Scene::new();
    scene.kill_apply(|project| project.join("a/b/added").exists());
    append(&scene.f, "a/b/added", "mine\n");
    scene.with.insert("a/b/added".into(), "added\nmine\n".into());
    scene.finish(true, "after the edit");
}

#[cfg(target_os = "linux")]
#[test]
fn a_second_signal_abandons_the_command() {
    use std::io::{BufRead as _, BufReader};
    let scene = Scene::new();
    scene.finish(true, "the apply");
    // While the test holds the project's lock, the undo can't end by itself.
    let lock = state_files(&scene.f).into_iter().find(|path| path.ends_with("/project.lock"));
    let lock = fs::File::open(scene.f.sandbox.places().state.join(lock.unwrap())).unwrap();
    lock.lock().unwrap();
    let mut undo = scene.f.sandbox.command(["apply", "--undo"]);
    let mut child = undo.stderr(Stdio::piped()).spawn().unwrap();
    crate::support::until(|| {
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
        open.flat_map(|fd| fs::read_link(fd.path())).any(|file| file.ends_with("project.lock"))
    });

    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(said.next().unwrap().unwrap().contains("Ctrl-C again"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    lock.unlock().unwrap();
    scene.finish(false, "after the signals");
}

#[test]
fn an_interrupted_rewind_in_place_is_finished_by_resume_or_reversed_by_undo() {
    let mut commands = vec![&["resume"][..], &["apply", "--undo"]];
    for _ in 0..20 {
        let Some(&command) = commands.last() else { return };
        let f = project();
        let mut rewound = files(&f);
        f.run(0, &["--in-place"], &[("ann", WORK, &[])]);
        append(&f, "new/0", "mine\n");
        rewound.get_mut("old/0").unwrap().push_str("mine\n");
        let expected = if command == ["resume"] { rewound } else { files(&f) };
        let rewind = ["rewind", "2", "--prompt", "Rest."];
        interrupt(&f, &rewind, Signal::KILL, |project| temporary_files(project) > 0);
        if is_interrupted(&f) {
            assert!(f.cli(1, &["discard", "--yes"]).stderr.contains("an interrupted rewind"));
            f.cli(0, command);
            assert_eq!(files(&f), expected);
            commands.pop();
        }
    }
    assert!(commands.is_empty(), "the rewind always finished before the signal");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "mounts a file system; .ci/run gives it a mount namespace"]
fn a_full_disk_halfway_through_the_renames_is_rolled_back_at_once() {
    let f = Fixture::new();
    f.run(0, &[], &[("ann", "write: a.txt A\nwrite: notes.txt N\nwrite: x/y/z/last.txt Z", &[])]);
    let before = files(&f);
    let _disk = crate::support::disk::Disk::over(&f.sandbox.project());
    let mut was_rolled_back = false;
    // A new folder needs an inode, and is made only when its file is renamed into place.
    for spare in 0..10 {
        let used = rustix::fs::statvfs(f.sandbox.project()).map(|fs| fs.f_files - fs.f_ffree);
        let limit = format!("remount,nr_inodes={}", used.unwrap() + spare);
        let mut mount = std::process::Command::new("mount");
        mount.args(["--options-mode=ignore", "-o", &limit]).arg(f.sandbox.project());
        assert!(mount.status().unwrap().success());
        let ran = f.sandbox.run(["apply"]);
        if ran.code == 0 {
            break;
        }
        was_rolled_back |= ran.stderr.contains("put back as they were");
        assert_eq!((files(&f), f.exists("x")), (before.clone(), false), "{ran:#?}");
    }
    assert!(was_rolled_back && f.exists("x/y/z/last.txt"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "mounts a file system; .ci/run gives it a mount namespace"]
fn a_full_disk_stops_apply_and_undo_with_nothing_lost() {
    let scene = Scene::new();
    let (f, mut failures) = (&scene.f, 0);
    let disk = crate::support::disk::Disk::over(f.sandbox.project().parent().unwrap());
    for kib in (0..16).map(|n| n * n * 4) {
        for apply in [true, false] {
            disk.leave(kib << 10);
            let ran = f.sandbox.run(command(apply));
            let said = ran.stderr.to_lowercase();
            let names_it = said.contains("space") || said.contains("disk");
            assert!(ran.code == 0 || (ran.code == 1 && names_it), "{kib} KiB: {ran:#?}");
            let expected = if apply == (ran.code == 0) { &scene.with } else { &scene.without };
            assert_eq!(&files(f), expected, "{kib} KiB: {ran:#?}");
            failures += usize::from(ran.code == 1);
            disk.leave(16 << 20);
            scene.finish(apply, &format!("{kib} KiB"));
        }
    }
    assert!((8..32).contains(&failures), "{failures} of 32 commands ran out of space");
}
