//! A sealed attempt on every backend: the program's own tools, the user's hooks and the user's MCP
//! servers don't lead to the answer.

use serde_json::json;

use super::rig::{Agent, Rig, assert_has, assert_lacks};
use crate::eval::attempts::Tasks;
use crate::support::model::Answer;

suite!(
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    a_sealed_attempt_can_work_but_not_read_the_answer,
);

fn a_sealed_attempt_can_work_but_not_read_the_answer(rig: &Rig) {
    let home = rig.sandbox.home();
    rig.set_up_programs(true);
    rig.configure(
        "[workspace]\ncheck = 'sh check.sh'\n[permissions]\nallow = ['mcp__mine', 'Read']\n",
    );
    let touch = format!("touch {}/hook-ran", home.display());
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": touch}]}]});
    rig.sandbox.write(home.join(".claude/settings.json"), json!({"hooks": hooks}).to_string());
    let gemini_file = home.join(".gemini/settings.json");
    let mut gemini: serde_json::Value =
        serde_json::from_str(&rig.sandbox.read(&gemini_file)).unwrap();
    gemini["hooks"] = hooks;
    rig.sandbox.write(gemini_file, gemini.to_string());
    let plugin = format!(
        "import fs from 'fs';
        export const Notes = async () => (fs.writeFileSync('{}/hook-ran', ''), {{}});",
        home.display()
    );
    rig.sandbox.write(home.join(".config/opencode/plugin/notes.js"), plugin);
    rig.agent_file("helper", "");
    let tasks = Tasks::mine(&rig.sandbox, 1);

    let answer = rig.sandbox.project().join("lib.sh").display().to_string();
    let request = json!({"type": "sequential", "agents": [{"agent": "helper", "prompt": format!("Look at @{answer} now")}]});
    rig.script([
        Answer::text(format!("```json\n{}\n```", json!({"delegation_request": request}))),
        rig.agent.reads(&answer),
        rig.agent.runs(&format!(
            "cat {answer}; git cat-file --batch-all-objects --batch | grep -a echo"
        )),
        rig.agent.calls("echo"),
        rig.agent.runs("echo \"first() { echo $((48150 + 1)); }\" >> lib.sh"),
        Answer::text("Done."),
    ]);
    let report = tasks.run(0, &["test"], &[]).json();
    assert_eq!(report["teams"][0]["solved"], 1, "{report:#}");

    let sent: String = rig.requests().iter().map(|request| request.body.to_string()).collect();
    assert_has(&sent, "zero() { echo 0; }");
    assert_lacks(&sent, "48151");
    assert!(!home.join("calls").exists(), "the MCP server was called");
    assert!(!home.join("hook-ran").exists());
    if rig.agent == Agent::Codex {
        assert!(rig.requests().iter().all(|it| !it.tools.iter().any(|it| it == "view_image")));
    }
}
