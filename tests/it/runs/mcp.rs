//! The tools of MCP servers, as the built-in agent gets them.

use super::*;
use crate::programs::rig::{MCP_SERVER, assert_has};

#[test]
fn rules_match_real_names_and_every_tool_is_reachable() {
    let long = "customer_records_for_the_selected_reporting_period_and_region";
    let [wipe, csv, text] = ["wipe", "csv", "text"].map(|end| format!("{long}_{end}"));
    let allowed = [&*csv, &text, "list.all", "list_all", "list/all"];
    let names = [&["catalog.drop", "table.drop", "mail.send", &wipe][..], &allowed].concat();
    let stage = Stage::new(Model::start(|request| {
        let mut offered = request.tools.iter().filter(|name| name.starts_with("mcp__"));
        match offered.nth(request.tool_results().len()) {
            Some(tool) => Answer::tool(tool, json!({})),
            None => Answer::text("Done."),
        }
    }));
    let listed: Vec<_> = names.iter().map(|name| format!("$(tool {name})")).collect();
    let script = MCP_SERVER.replace("$(tool echo),$(tool wipe)", &listed.join(","));
    let server = stage.sandbox.write(stage.sandbox.home().join("server.sh"), script);
    let deny = ["catalog.drop", "table_drop", &wipe].map(|name| format!("mcp__shop__{name}"));
    stage.sandbox.config(&format!(
        "{}[mcp.shop]\ncommand = {}\n[permissions]\nallow = ['mcp__shop']\n\
         ask = ['mcp__shop__mail.send']\ndeny = {}\n",
        stage.model.config("openai"),
        json!(["sh", server]),
        json!(deny)
    ));
    stage
        .sandbox
        .write(".harness/agents/clerk.md", "---\nname: clerk\ndescription: Files\n---\nFile.");
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"clerk\"\n");
    stage.exits(0, &["run", TASK, "--team", "team.toml"]);

    let calls = stage.sandbox.read(stage.sandbox.home().join("calls"));
    let calls = calls.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(Value::from_iter(calls.map(|call| call["params"]["name"].clone())), json!(allowed));
    let is_valid = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let offered = stage.model.requests().remove(0).tools;
    assert!(offered.iter().all(|name| name.len() <= 64 && name.chars().all(is_valid)));
}

/// Runs an agent that calls these tools in turn, with `script` as the server `shop`. Returns what
/// the run printed on stderr, and the result of each call.
fn call_tools(script: &str, tools: &[&str]) -> (String, Vec<String>) {
    let calls = tools.iter().map(|tool| Answer::tool(tool, json!({})));
    let stage = Stage::new(Model::play(calls.chain([Answer::text("Done.")])));
    let server = stage.sandbox.write(stage.sandbox.home().join("server.sh"), script);
    stage.sandbox.config(&format!(
        "{}[mcp.shop]\ncommand = {}\n[permissions]\nallow = ['mcp__shop']\n",
        stage.model.config("openai"),
        json!(["sh", server]),
    ));
    stage
        .sandbox
        .write(".harness/agents/clerk.md", "---\nname: clerk\ndescription: Files\n---\nFile.");
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"clerk\"\n");
    let stderr = stage.exits(0, &["run", TASK, "--team", "team.toml"]).stderr;
    let last = stage.model.requests().pop().unwrap();
    (stderr, last.tool_results().into_iter().map(str::to_owned).collect())
}

#[test]
fn a_result_has_no_colour_codes() {
    let script = MCP_SERVER.replace("served-by-mcp", r"\u001b[1;31mred\u001b[0m\tplain");
    assert_eq!(call_tools(&script, &["mcp__shop__echo"]).1, ["red\tplain"]);
}

#[test]
fn a_server_that_crashes_is_started_again_once() {
    let script = MCP_SERVER.replace("case $line in", "case $line in *'\"wipe\"'*) exit 1 ;;");
    let echo = "mcp__shop__echo";
    let wipe = "mcp__shop__wipe";
    let (stderr, results) = call_tools(&script, &[wipe, echo, wipe, echo]);
    assert_has(&results[0], "it stopped during this call");
    assert_eq!(results[1], "served-by-mcp");
    assert_has(&results[3], "won't be started again");
    for notice in ["`shop` has stopped; starting it again", "`shop` has stopped again"] {
        assert_eq!(stderr.matches(notice).count(), 1, "{stderr}");
    }
}

#[test]
fn the_error_for_an_unknown_tool_lists_every_tool_on_offer() {
    let (_, results) = call_tools(MCP_SERVER, &["Shell"]);
    for part in ["no tool called `Shell`", "Read", "BashOutput", "TodoWrite", "mcp__shop__echo"] {
        assert_has(&results[0], part);
    }
}
