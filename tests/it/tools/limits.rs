//! What an agent's file grants, how rules are written, and calls with bad arguments.

use harness_tui::config::Skill;
use harness_tui::permissions::{Rule, access, granted};
use harness_tui::turn::Access;

use super::*;

fn limit(allowed: Option<&[&str]>, denied: &[&str], read_only: bool) -> ToolLimit {
    ToolLimit { allowed: allowed.map(strings), denied: strings(denied), read_only }
}

#[test]
fn a_limit_grants_only_what_it_names() {
    for (limit, tools, most) in [
        (
            limit(None, &[], false),
            "Read Write Edit Glob Grep Bash WebFetch Skill Memory",
            Access::Write,
        ),
        (limit(Some(&[]), &[], false), "", Access::None),
        (limit(Some(&["read", "*", "WebSearch", "Bash(ls"]), &[], false), "", Access::None),
        (limit(Some(&["Memory"]), &[], false), "Memory", Access::None),
        (limit(Some(&["Skill"]), &[], false), "Skill", Access::None),
        (limit(Some(&["LS", "MultiEdit"]), &[], false), "Edit Glob", Access::Write),
        (limit(Some(&["Read"]), &[], false), "Read Skill", Access::Read),
        (limit(Some(&["Read"]), &["Skill"], false), "Read", Access::Read),
        (limit(Some(&["Bash(git log *)"]), &[], false), "Bash", Access::Write),
        (
            limit(None, &["Write", "Edit", "Bash(rm"], false),
            "Read Glob Grep WebFetch Skill Memory",
            Access::Read,
        ),
        (
            limit(None, &["Bash(rm *)"], true),
            "Read Glob Grep Bash WebFetch Skill Memory",
            Access::Read,
        ),
    ] {
        assert_eq!((granted(&limit).join(" "), access(&limit)), (tools.into(), most), "{limit:?}");
    }
}

#[tokio::test]
async fn a_tool_that_is_not_granted_is_neither_offered_nor_run() {
    let mut bench = Bench::new();
    bench.scope.limit = limit(Some(&["Grep", "Read", "Edit(./docs/**)"]), &[], false);
    let specs = Toolbox::new(bench.scope.clone()).specs();
    assert_eq!(specs.iter().map(|spec| &spec.name).collect::<Vec<_>>(), ["Read", "Edit", "Grep"]);
    bench.fails("Write", write("x", ""), "Use one of Read, Edit, Grep").await;
    bench.fails("Edit", edit("src/a.txt", "alpha", ""), "only as `Edit(./docs/**)`").await;
    bench.put("docs/a.md", "a").text("Edit", edit("docs/a.md", "a", "b")).await;
}

#[tokio::test]
async fn a_grant_of_some_commands_is_no_permission() {
    let mut bench = Bench::new();
    bench.set_up("git", &["init"]);
    bench.scope.limit = limit(Some(&["Bash(git:*)"]), &["Bash(git push *)"], false);
    bench.expect("allowed", &["git status"]).await;
    bench.expect("ask", &["git commit -m x"]).await;
    let bench = bench.rules(&["Bash"], &[]);
    bench.expect("refused", &["ls", "gitk", "git log; rm x", "git log > x", "git push"]).await;
}

#[tokio::test]
async fn no_rule_lets_a_read_only_agent_write() {
    let mut bench = Bench::new().rules(&["Bash", "Bash(touch x)"], &[]);
    bench.scope.limit.read_only = true;
    bench.scope.check = Some("make".into());
    bench.put(".env", "").fails("Write", write("x", ""), "no tool called").await;
    bench.expect("allowed", &["cat src/a.txt | wc -l"]).await;
    bench.expect("ask", &["cat .env"]).await;
    bench.expect("refused", &["touch x", "make", "echo > x", "sort -o x .env", "ls .."]).await;
}

#[tokio::test]
async fn a_skill_is_loaded_and_its_folder_can_be_read_but_not_changed() {
    let mut bench = Bench::new();
    bench.put("../skill/more.md", "details");
    let folder = Some(bench.path("../skill"));
    let skill = Skill {
        name: "sql".into(),
        description: Some("Joins".into()),
        body: "Index.".into(),
        folder,
    };
    bench.scope.skills = vec![skill.into()];
    let spec = Toolbox::new(bench.scope.clone()).specs().pop().unwrap();
    assert!(spec.description.ends_with("- sql: Joins"));
    assert!(bench.text("Skill", json!({"skill": "sql"})).await.starts_with("Index."));
    bench.fails("Skill", json!({"skill": "css"}), "Use one of sql").await;
    assert!(bench.text("Read", file("../skill/more.md")).await.contains("details"));
    bench.fails("Write", write("../skill/more.md", ""), "protected").await;
    let bench = bench.rules(&[], &["Skill(sql)"]);
    bench.fails("Skill", json!({"skill": "sql"}), "denies").await;
}

#[tokio::test]
async fn bad_arguments_are_refused_with_the_remedy() {
    let bench = Bench::new();
    bench.fails("Read", json!("{\"file_pa"), "one JSON object").await;
    bench.fails("Read", json!({"path": "x"}), "`file_path` is missing").await;
    bench.fails("Read", json!({"file_path": "x", "limit": -1}), "whole number").await;
    bench.fails("Write", json!({"file_path": "x", "content": {}}), "must be a string").await;
    bench.expect("refused", &["", "ls\0", &"a".repeat(70_000), &"ls;".repeat(600)]).await;
}

#[test]
fn a_rule_that_could_never_hold_is_an_error() {
    for (rule, cause) in [
        ("bash(rm *)", "did you mean `Bash`"),
        ("cargo test", "names no tool"),
        ("Bash(rm *", "must end with"),
        ("Bash()", "is empty"),
        ("Bash(echo 'a)", "never closed"),
        ("Read(../x)", "has `..`"),
        ("Read([a)", "bad pattern"),
        (&format!("Read({}{})", "{a,".repeat(400), "}".repeat(400)), "bad pattern"),
        ("Raed(.env)", "did you mean `Read`"),
        ("Read(!./a)", "no effect"),
        ("WebFetch(domain:docs.rs:443)", "a host alone"),
        ("mcp__db__query(drop)", "can't be narrowed"),
    ] {
        let error = Rule::parse(rule, Effect::Deny).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    for rule in ["WebFetch(domain:docs.rs)", "mcp__db__query", "Read(//etc/**)", "Artifact(x)", "*"]
    {
        assert_eq!(Rule::parse(rule, Effect::Deny).unwrap().to_string(), rule);
    }
}
