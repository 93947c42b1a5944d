//! The user's git hooks during a commit.

use rustix::process::Signal;

use super::{Repository, replace};
use crate::support::terminal::Terminal;
use crate::support::until;

/// A hook that formats the notes, and stages the result.
fn formatter() -> String {
    format!("{}; git add notes.txt", replace("messy", "tidy"))
}

#[test]
fn hooks_see_the_staged_commit_and_the_dependencies_but_no_uncommitted_work() {
    let repo = Repository::new();
    repo.configure("[workspace]\nsetup = 'mkdir -p deps; echo installed > deps/tool'");
    repo.sandbox.write(".gitignore", "deps\n");
    repo.commit_all("Ignore");
    repo.sh(&format!("{}; git add -A; touch untracked", replace("nine", "mine")));
    repo.hook(
        "pre-commit",
        "{ git status -s; git branch --show-current; tail -1 notes.txt; cat deps/tool; } > ~/seen
         git stash -q; git stash pop -q --index",
    );
    repo.hook("prepare-commit-msg", "echo $2 >> ~/seen");
    repo.hook("commit-msg", "printf '\\nChecked-by: %s\\n' $(git config user.name) >> $1");
    repo.hook("post-commit", "git rev-parse HEAD >> ~/seen; exit 1");
    repo.run(&replace("two", "TWO"));
    assert!(repo.cli(0, &["commit"]).stderr.contains("post-commit hook failed"));
    let tip = repo.sh("git rev-parse HEAD");
    assert_eq!(
        repo.sh("cat ~/seen"),
        format!("M  notes.txt\nmain\nnine\ninstalled\nmessage\n{tip}")
    );
    assert_eq!(repo.sh("git log -1 --format=%B"), "Change the notes\n\nChecked-by: Test\n\n");
    repo.cli(0, &["discard"]);
}

#[test]
fn what_a_hook_reformats_is_checked_committed_and_brought_to_the_files() {
    for is_staged in [false, true] {
        let repo = Repository::new();
        repo.hook("pre-commit", &formatter());
        repo.run_with(0, &["--check", "true"], &replace("two", "messy 1"));
        if is_staged {
            repo.cli(0, &["apply"]);
            repo.sh("git add -A");
        }
        repo.sh("echo mine > untracked");
        let ran = repo.cli(0, &["commit"]);
        assert!(
            ran.stderr.contains("running `true`") && ran.stderr.contains("hooks changed notes.txt"),
            "{ran:?}"
        );
        assert_eq!(repo.changed_lines("git show"), "-two +tidy 1");
        assert_eq!(repo.sh("git status -s"), "?? untracked\n");

        // The agent's own files still have the line as it was before the hook.
        repo.follow_up(&replace("messy 1", "messy 2"));
        repo.cli(0, &["commit"]);
        assert_eq!(repo.changed_lines("git show"), "-tidy 1 +tidy 2");
        repo.follow_up(&replace("eight", "8"));
        repo.cli(0, &["commit"]);
        assert_eq!(repo.changed_lines("git show"), "-eight +8");
        assert_eq!(repo.sh("git status -s"), "?? untracked\n");
        repo.cli(0, &["discard"]);
    }
}

#[test]
fn a_hook_that_fixes_files_and_fails_gets_them_staged_once() {
    let repo = Repository::new();
    repo.run(&replace("two", "messy"));
    repo.hook("pre-commit", "echo more >> notes.txt; exit 1");
    repo.refuses(1, &["commit"], "pre-commit hook failed");
    repo.hook("pre-commit", &format!("{}; touch log; git diff --quiet", replace("messy", "tidy")));
    repo.cli(0, &["commit"]);
    assert_eq!(repo.changed_lines("git show"), "-two +tidy");
    assert_eq!(repo.sh("git status -s"), "");
}

#[test]
fn a_failing_hook_changes_nothing_and_can_go_back_to_the_agent() {
    let repo = Repository::new();
    repo.hook("pre-commit", "if grep messy notes.txt; then echo not formatted; exit 1; fi");
    repo.hook("commit-msg", "grep -q ^fix: $1");
    repo.run(&replace("two", "messy"));
    let ran = repo.refuses(1, &["commit"], "the pre-commit hook failed (exit code 1)");
    assert!(ran.stderr.contains("not formatted") && ran.stderr.contains("--fix-hooks"), "{ran:?}");

    // This agent changes nothing, so the attempts come to an end.
    repo.script("true");
    let ran = repo.refuses(1, &["commit", "--fix-hooks"], "pre-commit hook failed");
    assert_eq!(ran.stderr.matches("running the pre-commit hook").count(), 3);

    repo.script(&replace("messy", "tidy"));
    let mut terminal = Terminal::start(&repo.sandbox.command(["commit", "--yes"]), (120, 50));
    terminal
        .allow_other_programs()
        .see("Send that to the agent?")
        .press("y\r")
        .see("commit-msg hook failed");
    assert_eq!(terminal.exit(), 1);
    repo.cli(0, &["commit", "-m", "fix: two"]);
    assert_eq!(repo.changed_lines("git show"), "-two +tidy");
}

/// A repository whose hooks are laid out as husky does it, with an ignored folder of launchers.
fn with_hook_manager() -> Repository {
    let repo = Repository::new();
    repo.write_script(
        ".husky/_/pre-commit",
        "sh -e \"$(dirname \"$(dirname \"$0\")\")/pre-commit\"",
    );
    repo.sandbox.write(".husky/_/.gitignore", "*\n");
    repo.sandbox.write(".husky/pre-commit", "linter\nsh ./scripts/lint.sh\n");
    repo.sandbox.write("scripts/lint.sh", ". \"$(dirname \"$0\")/shared.sh\"\n");
    repo.sandbox.write("scripts/shared.sh", "true\n");
    repo.sandbox.write("scripts/release.sh", "true\n");
    repo.sandbox.write("package.json", r#"{"version": "1", "scripts": {"lint": "linter"}}"#);
    repo.sandbox.write(".gitignore", "node_modules/\n");
    repo.write_script("node_modules/.bin/linter", "git add -A");
    repo.commit_all("Add hooks");
    repo.sh("git config core.hooksPath .husky/_");
    repo
}

#[test]
fn changes_to_what_hooks_run_need_confirmation() {
    let repo = with_hook_manager();
    let changes = [
        ("echo 'echo new' >> .husky/pre-commit", "+echo new"),
        ("echo 'echo new' >> scripts/shared.sh", "scripts/shared.sh"),
        (r#"echo '{"scripts": {"lint": "other"}}' > package.json"#, "package.json"),
        ("echo '{}' > .lintstagedrc.json", ".lintstagedrc.json"),
    ];
    for (command, shown) in changes {
        repo.run(command);
        assert!(repo.refuses(1, &["commit"], "--accept-hook-changes").stderr.contains(shown));
    }
    repo.run(r#"echo : >> scripts/release.sh; echo '{"version": "2", "scripts": {"lint": "linter"}}' > package.json"#);
    assert!(repo.cli(0, &["commit"]).stderr.contains("running the pre-commit hook"));
    assert_eq!(repo.sh("git show --format= --name-only"), "package.json\nscripts/release.sh\n");

    repo.run("echo 'touch ~/ran' >> scripts/shared.sh");
    repo.cli(1, &["commit"]);
    repo.sh("test ! -e ~/ran");
    repo.cli(0, &["commit", "--accept-hook-changes"]);
    repo.sh("test -e ~/ran");
    repo.follow_up(&replace("two", "TWO"));
    repo.cli(0, &["commit"]);
}

#[test]
fn a_hook_that_links_to_a_project_file_runs_as_committed() {
    let repo = Repository::new();
    repo.write_script("tools/verify", "true");
    repo.commit_all("Add a hook");
    repo.sh("mkdir -p .git/hooks; ln -s ../../tools/verify .git/hooks/pre-commit");
    repo.run("echo 'echo changed; exit 1' >> tools/verify");
    repo.refuses(1, &["commit"], "--accept-hook-changes");
    repo.refuses(1, &["commit", "--accept-hook-changes"], "pre-commit hook failed");
}

#[test]
#[cfg(target_os = "linux")]
fn sandboxed_hooks_work_without_the_users_home_settings_or_logins() {
    let mut repo = Repository::new();
    repo.sandbox.env("DEPLOY_TOKEN", "throwaway-token-0123456789");
    repo.sh("echo private > ~/private; git config http.extraHeader 'Authorization: throwaway'");
    let blind = "test -z \"$DEPLOY_TOKEN$(cat ~/private; git config http.extraHeader)\"";
    repo.hook("pre-commit", &format!("{blind}; git log -1; {}", formatter()));
    repo.run(&replace("two", "messy"));
    repo.refuses(1, &["commit"], "pre-commit hook failed");
    repo.hook("commit-msg", "ln -sf ~/private $1");
    repo.refuses(2, &["commit", "--sandbox-hooks"], "replaced .git/COMMIT_EDITMSG");
    repo.sh("rm .git/hooks/commit-msg");
    repo.configure("[sandbox]\nenabled = false");
    repo.refuses(2, &["commit", "--sandbox-hooks"], "must run in the sandbox");
    repo.configure("");
    repo.cli(0, &["commit", "--sandbox-hooks"]);
    assert_eq!(repo.changed_lines("git show"), "-two +tidy");
}

#[test]
fn an_interrupt_stops_a_hook_and_changes_nothing() {
    let repo = Repository::new();
    repo.hook("pre-commit", "touch ~/started; sleep 600");
    repo.run(&replace("two", "TWO"));
    let before = repo.state();
    let mut terminal = Terminal::start(&repo.sandbox.command(["commit", "--yes"]), (100, 30));
    until(|| repo.sandbox.home().join("started").exists());
    terminal.signal(Signal::INT);
    assert_eq!(terminal.exit(), 130);
    assert_eq!(repo.state(), before);
}
