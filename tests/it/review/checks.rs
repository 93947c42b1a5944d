use super::Fixture;

#[test]
fn the_check_runs_on_the_untouched_tree_and_before_the_lead_sums_up() {
    let f = Fixture::new();
    let ran =
        f.run(0, &["--check", "touch litter; test -e fixed"], &[("ann", "write: fixed yes", &[])]);

    assert!(ran.stderr.contains("the check already fails before any change"), "{}", ran.stderr);
    assert!(f.turns("ann")[0].last_user_text().contains("touch litter; test -e fixed"));
    let told = f.turns("lead")[1].last_user_text().to_owned();
    let results: serde_json::Value =
        serde_json::from_str(told.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    let check = &results["hub_results"]["check"];
    assert_eq!([&check["status"], &check["before_the_run"]["status"]], ["passed", "failed"]);
    assert!(told.contains("fixed +1 -0\n1 file in all"), "{told}");
    let steps = f.show()["steps"].take();
    let steps = steps
        .as_array()
        .unwrap()
        .iter()
        .map(|step| format!("{} {}", step["agent"], step["status"]).replace('"', ""));
    assert_eq!(
        steps.collect::<Vec<_>>(),
        ["check failed", "lead completed", "ann completed", "lead completed", "check completed"]
    );
    assert_eq!(f.changed(&[]), ["fixed"]);
}

#[test]
fn a_failing_check_on_the_result_blocks() {
    let f = Fixture::new();
    let ran = f.run(4, &["--check", "! test -e broken"], &[("ann", "write: broken yes", &[])]);
    assert!(ran.stderr.contains("blocked: the check fails"), "{}", ran.stderr);
    assert_eq!((ran.stdout.trim(), f.show()["status"].as_str()), ("All done.", Some("completed")));
}

#[test]
fn set_up_runs_once_in_a_reused_worktree_and_again_when_a_lockfile_changes() {
    let f = Fixture::new();
    f.sandbox.write(".gitignore", "installs\n.env\n");
    f.sandbox.write(".env", "PLAIN=1\n");
    f.configure("[workspace]\nsetup = \"echo x >> installs\"\ncopy = [\"**/.env\"]");
    f.run(
        0,
        &[],
        &[
            ("ann", "sh: wc -l < installs; ls .env", &[]),
            ("bob", "sh: wc -l < installs; echo 2 > Cargo.lock", &["ann"]),
            ("cat", "sh: wc -l < installs", &["bob"]),
        ],
    );

    let steps = f.show()["steps"].take();
    assert_eq!(
        [1, 2, 3].map(|step| steps[step]["output"].clone()),
        ["Saw 1 .env", "Saw 1", "Saw 2"]
    );
    assert_eq!(f.changed(&[]), ["Cargo.lock"]);
}

#[test]
fn a_set_up_whose_program_is_missing_says_so() {
    let f = Fixture::new();
    f.configure("[workspace]\nsetup = 'absent-tool sync'");
    let said = f.run(1, &[], &[("ann", "write: a.txt A", &[])]).stderr;
    assert!(said.contains("isn't installed") && said.contains("absent-tool"), "{said}");
}

#[test]
fn a_set_up_that_fails_on_the_untouched_project_stops_the_run_until_it_is_mended() {
    let f = Fixture::new();
    f.configure("[workspace]\nsetup = \"echo no such package; exit 7\"");
    let ran = f.run(1, &[], &[("ann", "write: a.txt A", &[])]);
    assert!(
        ran.stderr.contains("workspace.setup") && ran.stderr.contains("no such package"),
        "{}",
        ran.stderr
    );
    assert_eq!(f.turns("ann").len(), 0);

    f.configure("[workspace]\nsetup = \"true\"");
    f.cli(0, &["resume"]);
    assert_eq!(f.changed(&[]), ["a.txt"]);
}

#[test]
fn the_first_run_proposes_settings_from_the_lockfiles() {
    let f = Fixture::new();
    f.sandbox.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    f.sandbox.write("package-lock.json", "{}");
    let plan = [("ann", "Look around.", &[][..])];
    assert!(
        f.run(0, &[], &plan)
            .stderr
            .contains("[workspace]\n  setup = \"npm ci\"\n  check = \"npm test\"")
    );
    assert!(!f.run(0, &[], &plan).stderr.contains("[workspace]"));
}
