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
    let mut fixture = Fixture::new();
    fixture.context.limit = limit(Some(&["Grep", "Read", "Edit(./docs/**)"]), &[], false);
    let specs = Toolbox::new(fixture.context.clone()).specs();
    assert_eq!(specs.iter().map(|spec| &spec.name).collect::<Vec<_>>(), ["Read", "Edit", "Grep"]);
    fixture.fails("Write", write("x", ""), "Use one of Read, Edit, Grep").await;
    fixture.fails("Edit", edit("src/a.txt", "alpha", ""), "only as `Edit(./docs/**)`").await;
    fixture.put("docs/a.md", "a").text("Edit", edit("docs/a.md", "a", "b")).await;
}

#[tokio::test]
async fn a_grant_of_some_commands_is_no_permission() {
    let mut fixture = Fixture::new();
    fixture.set_up("git", &["init"]);
    fixture.context.limit = limit(Some(&["Bash(git:*)"]), &["Bash(git push *)"], false);
    fixture.expect("allowed", &["git status"]).await;
    fixture.expect("ask", &["git commit -m x"]).await;
    let fixture = fixture.rules(&["Bash"], &[]);
    fixture.expect("refused", &["ls", "gitk", "git log; rm x", "git log > x", "git push"]).await;
}

#[tokio::test]
async fn no_rule_lets_a_read_only_agent_write() {
    let mut fixture = Fixture::new().rules(&["Bash", "Bash(touch x)"], &[]);
    fixture.context.limit.read_only = true;
    fixture.context.check = Some("make".into());
    fixture.put(".env", "").fails("Write", write("x", ""), "no tool called").await;
    fixture.expect("allowed", &["cat src/a.txt | wc -l"]).await;
    fixture.expect("ask", &["cat .env"]).await;
    fixture.expect("refused", &["touch x", "make", "echo > x", "sort -o x .env", "ls .."]).await;
}

#[tokio::test]
async fn a_skill_is_loaded_and_its_folder_can_be_read_but_not_changed() {
    let mut fixture = Fixture::new();
    fixture.put("../skill/more.md", "details");
    let folder = Some(fixture.path("../skill"));
    let skill = Skill {
        name: "sql".into(),
        description: Some("Joins".into()),
        body: "Index.".into(),
        folder,
    };
    fixture.context.skills = vec![skill.into()];
    let spec = Toolbox::new(fixture.context.clone()).specs().pop().unwrap();
    assert!(spec.description.ends_with("- sql: Joins"));
    assert!(fixture.text("Skill", json!({"skill": "sql"})).await.starts_with("Index."));
    fixture.fails("Skill", json!({"skill": "css"}), "Use one of sql").await;
    assert!(fixture.text("Read", file("../skill/more.md")).await.contains("details"));
    fixture.fails("Write", write("../skill/more.md", ""), "protected").await;
    let fixture = fixture.rules(&[], &["Skill(sql)"]);
    fixture.fails("Skill", json!({"skill": "sql"}), "denies").await;
}

#[tokio::test]
async fn bad_arguments_are_refused_with_the_remedy() {
    let fixture = Fixture::new();
    fixture.fails("Read", json!("{\"file_pa"), "one JSON object").await;
    fixture.fails("Read", json!({"path": "x"}), "`file_path` is missing").await;
    fixture.fails("Read", json!({"file_path": "x", "limit": -1}), "whole number").await;
    fixture.fails("Write", json!({"file_path": "x", "content": {}}), "must be a string").await;
    fixture.expect("refused", &["", "ls\0", &"a".repeat(70_000), &"ls;".repeat(600)]).await;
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
