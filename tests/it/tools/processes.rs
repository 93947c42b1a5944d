//! Running commands, and leaving nothing behind.

use std::time::Duration;

use harness_tui::tools::shell::{self, Exit, Shell};
use tokio::sync::mpsc;

use super::*;

/// Prints the id of a child in a process group of its own that ignores SIGTERM, and waits for it.
const STUBBORN: &str = "set -m; sh -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait";

fn shell(fixture: &Fixture, command: &str) -> Shell {
    let (cwd, env) = (fixture.context.cwd.clone(), fixture.context.env.clone());
    Shell {
        command: command.into(),
        input: None,
        path_folders: Vec::new(),
        cwd,
        env,
        lifetime: shell::Lifetime::Limited(Duration::from_secs(600)),
        sandbox: None,
    }
}

#[cfg(target_os = "linux")]
fn is_running(id: &str) -> bool {
    let id: u32 = id.trim().parse().unwrap();
    let status = std::fs::read_to_string(format!("/proc/{id}/status"));
    status.is_ok_and(|status| !status.contains("(zombie)"))
}

#[cfg(not(target_os = "linux"))]
fn is_running(id: &str) -> bool {
    let listing = std::process::Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output();
    listing.unwrap().stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[tokio::test]
async fn bash_gives_both_outputs_in_order_and_the_exit_code() {
    let mut fixture = Fixture::new();
    fixture.context.cwd = fixture.path("src");
    fixture.context.env.extend([("SET".into(), Some("yes".into())), ("HOME".into(), None)]);
    let command = "ls; echo $SET >&2; cat; printenv HOME; echo end; exit 3";
    let output = fixture.run("Bash", json!({"command": command})).await;
    assert_eq!((&*output.text, output.failed), ("a.txt\nyes\nend\n[exit code 3]", true));
    fixture
        .fails("Bash", json!({"command": "sleep 600", "timeout": 50}), "timed out after 50 ms")
        .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_command_leads_a_session_of_its_own() {
    let stat = Fixture::new().text("Bash", json!({"command": "cat /proc/$$/stat; true"})).await;
    let fields: Vec<_> = stat.split(' ').collect();
    let (process, session, terminal) = (fields[0], fields[5], fields[6]);
    assert_eq!((session, terminal), (process, "0"));
}

#[tokio::test]
async fn endless_output_is_kept_from_both_ends() {
    let fixture = Fixture::new();
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let command = shell(&fixture, "echo first; yes äö | head -n 1000000; echo last");
    let ran = shell::run(command, &CancellationToken::new(), Some(sender)).await;
    let streamed: String = std::iter::from_fn(|| receiver.try_recv().ok()).collect();
    for (text, limit) in [(ran.output, 31_000), (streamed, 1_100_000)] {
        assert!(text.starts_with("first\n") && text.ends_with("last\n") && text.len() < limit);
        assert!(text.contains("bytes left out") && !text.contains('\u{fffd}'));
    }
}

#[tokio::test]
async fn a_background_child_neither_hangs_the_call_nor_outlives_it() {
    let fixture = Fixture::new();
    let mut commands = vec!["sleep 600 & echo $!", "set -m; sleep 600 >/dev/null 2>&1 & echo $!"];
    if cfg!(target_os = "linux") {
        commands.push("mkfifo up; setsid sh -c 'echo $$ >up; exec sleep 600' & cat up");
    }
    for command in commands {
        assert!(!is_running(&fixture.text("Bash", json!({"command": command})).await), "{command}");
    }
}

#[tokio::test]
async fn cancelling_asks_first_and_then_kills() {
    let fixture = Fixture::new();
    let cancel = CancellationToken::new();
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let command = shell(&fixture, &format!("trap 'echo tidied; exit' TERM; {STUBBORN}"));
    let (ran, child) = tokio::join!(shell::run(command, &cancel, Some(sender)), async {
        let child = receiver.recv().await.unwrap();
        assert!(is_running(&child));
        cancel.cancel();
        child
    });
    assert_eq!(ran.exit, Exit::Cancelled);
    assert!(ran.output.contains("tidied") && !is_running(&child));
}

#[tokio::test]
async fn a_cancelled_script_does_not_go_on_to_its_next_command() {
    const SHELLS: usize = 30;
    let fixture = Fixture::new();
    let wait = "sh -c 'echo; exec sleep 600'";
    for script in [
        format!("({wait}; : > went-on)"),
        format!("(set -m; {wait}; : > went-on)"),
        format!("{wait} | (cat; : > went-on)"),
    ] {
        let cancel = CancellationToken::new();
        let (sender, mut receiver) = mpsc::unbounded_channel::<String>();
        let command =
            shell(&fixture, &format!("for _ in $(seq {SHELLS}); do {script} & done; wait"));
        let (ran, ()) = tokio::join!(shell::run(command, &cancel, Some(sender)), async {
            let mut waiting = 0;
            while waiting < SHELLS {
                waiting += receiver.recv().await.unwrap().matches('\n').count();
            }
            cancel.cancel();
        });
        assert_eq!(ran.exit, Exit::Cancelled);
        assert!(!fixture.context.cwd.join("went-on").exists(), "{script}");
    }
}

#[test]
fn dropping_the_runtime_ends_the_whole_tree() {
    let fixture = Fixture::new();
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let command = shell(&fixture, STUBBORN);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(async { shell::run(command, &CancellationToken::new(), Some(sender)).await });
    let child = receiver.blocking_recv().unwrap();
    drop(runtime);
    assert!(!is_running(&child));
}

#[tokio::test]
async fn a_cancelled_call_has_no_effect() {
    let fixture = Fixture::new();
    let cancel = CancellationToken::new();
    cancel.cancel();
    for (tool, input) in [("Write", write("x", "")), ("Bash", json!({"command": "touch x"}))] {
        let call = Toolbox::new(fixture.context.clone()).prepare(tool, &input).await;
        assert!(call.run(&cancel).await.failed && !fixture.path("x").exists());
    }
}

#[tokio::test]
async fn a_redrawn_line_shows_its_last_state_and_crlf_stays_a_line_end() {
    let fixture = Fixture::new();
    let command = r"printf 'prog 1\rprog 2\rprog 3\r\ndos\r\n\rstep 1\rstep 2\r'";
    let expected = "prog 3\r\ndos\r\nstep 2";
    assert_eq!(fixture.text("Bash", json!({"command": command})).await, expected);
    let ran = shell::run(shell(&fixture, command), &CancellationToken::new(), None).await;
    assert_eq!(ran.output, expected);
}

#[tokio::test]
async fn a_carriage_return_in_a_secret_does_not_get_it_past_the_patch_filter() {
    let fixture = Fixture::new();
    fixture.put("patch", "diff --git a/.env b/.env\n@@ -0,0 +1 @@\n+A=1\rB=HIDDEN\n");
    let output = fixture.text("Bash", json!({"command": "cat patch"})).await;
    assert!(output.contains("left out") && !output.contains("HIDDEN"), "{output}");
}

#[tokio::test]
async fn a_cancelled_command_says_that_it_did_not_end() {
    let fixture = Fixture::new();
    let input = json!({"command": "echo begun; touch begun; sleep 600"});
    let call = Toolbox::new(fixture.context.clone()).prepare("Bash", &input).await;
    let cancel = CancellationToken::new();
    let (output, ()) = tokio::join!(call.run(&cancel), async {
        while !fixture.path("begun").exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        cancel.cancel();
    });
    assert!(output.failed && output.text.starts_with("begun\n"), "{output:?}");
    assert!(output.text.contains("stopped before it ended, so you may have to run it again"));
}
