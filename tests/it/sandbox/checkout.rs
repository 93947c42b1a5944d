//! Commands see their worktree at the checkout's path, so they never test the user's own files.

use super::*;

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_checkouts_path_leads_to_the_worktree() {
    let fixture = Fixture::new();
    fixture.run_unsandboxed(BEGIN);
    let project = fixture.user.project();
    let project = project.display();
    fixture.configure(&format!(
        "[workspace]\ncheck_retries = 0\ncheck = 'grep one {project}/notes.txt'"
    ));
    let commands = [
        &format!("echo two > notes.txt; cat {project}/notes.txt"),
        &format!("cd {project} && git log --format=%s | grep Begin"),
        &format!("cd {project}/.harness/blackboard/* && echo shared > plan.md"),
    ];
    fixture.run(4, &[], &commands.map(String::as_str));
    assert_eq!(
        fixture.outputs().iter().map(|output| output.trim()).collect::<Vec<_>>().get(..2),
        Some(&["two", "Begin"][..])
    );
    assert_eq!(fixture.user.read("notes.txt"), "one\n");
    fixture.run_unsandboxed("grep -q shared .harness/blackboard/*/plan.md");
    fixture.run(0, &[], &["touch harmless"]);
}

#[test]
fn without_a_sandbox_a_check_that_names_the_checkout_is_refused_with_a_remedy() {
    let fixture = Fixture::new();
    let check = format!("cd {} && true", fixture.user.project().display());
    fixture.configure(&format!("[workspace]\ncheck = '{check}'\n[sandbox]\nenabled = false"));
    let refusal = fixture.run(2, &[], &[]).stderr;
    assert!(refusal.contains("relative to the project"), "{refusal}");
    assert!(fixture.model.requests().is_empty());
    fixture.run(0, &["--in-place"], &["touch made"]);
}

#[test]
#[ignore = "needs Python, which .ci/run installs"]
fn an_editable_install_imports_the_runs_code() {
    let test = "python -c 'import sample; assert sample.ONE == 1'";
    let setups = [
        ("", "enabled = true", "VENV/bin/"),
        ("", "enabled = false", "VENV/bin/"),
        ("", "enabled = true", ""),
        ("copy = ['.venv']", "enabled = true", ".venv/bin/"),
        ("copy = ['.venv']", "enabled = false", ""),
    ];
    for (copy, sandbox, folder) in setups {
        let mut fixture = Fixture::new();
        fixture.user.write("src/sample.py", "ONE = 1\n");
        fixture.user.write(".gitignore", ".venv\n__pycache__\n");
        fixture.run_unsandboxed(BEGIN);
        fixture.run_unsandboxed(
            "python3 -m venv --without-pip .venv && \
             echo $PWD/src > $(echo .venv/lib/python*/site-packages)/__editable__.sample.pth",
        );
        let venv = fixture.user.project().join(".venv");
        fixture.user.env("PATH", &format!("{}/bin:/usr/bin:/bin", venv.display()));
        fixture.user.env("VIRTUAL_ENV", venv.to_str().unwrap());
        let folder = folder.replace("VENV", venv.to_str().unwrap());
        fixture.configure(&format!(
            "[workspace]\n{copy}\ncheck_retries = 0\ncheck = \"{folder}{test}\"\n[sandbox]\n{sandbox}"
        ));
        fixture.run(0, &[], &["echo 'TWO = 2' >> src/sample.py"]);
        fixture.run(4, &[], &[&format!("echo 'ONE = 22' > src/sample.py; {folder}{test}")]);
        assert!(fixture.outputs()[0].contains("AssertionError"), "{:?}", fixture.outputs());
    }
}
