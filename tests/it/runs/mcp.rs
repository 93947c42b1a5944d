//! The tools of MCP servers, as the built-in agent gets them.

use super::*;
use crate::programs::rig::MCP_SERVER;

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
