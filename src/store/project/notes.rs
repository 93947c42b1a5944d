//! The files that outlive a run: agents' notes, the architect's decisions and the log of
//! escalations.

use jiff::Timestamp;

use crate::engine::Take;
use crate::store::{Layout, Result, RunId, agent_folder};
use crate::text::decode;

/// The folder in `.agents/` that holds the plan and the decisions, whichever agents made them.
pub(in crate::store) const PLANNER: &str = "architect";
/// How many bytes from the end of its notes an agent is given.
const RECENT_BYTES: u64 = 6_000;

impl Layout {
    pub fn append_notes(&self, agent: &str, heading: &str, notes: &str) -> Result<()> {
        self.open_agent_folder(agent)?
            .append("notes.md", &format!("{heading}\n\n{}\n\n", notes.trim()))
    }

    pub fn append_decisions(&self, heading: &str, decisions: &[String]) -> Result<()> {
        let items = decisions
            .iter()
            .map(|decision| format!("- {}\n", decision.trim().replace('\n', "\n  ")));
        let text = format!("{heading}\n\n{}\n", items.collect::<String>());
        self.open_agent_folder(PLANNER)?.append("decisions.md", &text)
    }

    pub fn append_escalation(&self, heading: &str, entry: &str) -> Result<()> {
        self.open_in_project(".harness")?
            .append("escalation-log.md", &format!("{heading}\n\n{}\n\n", entry.trim()))
    }

    /// The heading of an entry in one of these files. It names the run, the step and the take that
    /// the entry came from.
    pub fn heading(at: Timestamp, agent: &str, run: &RunId, take: Take) -> String {
        format!("## {} · {agent} {}", at.strftime("%F %R UTC"), source(run, take))
    }

    /// The end of an agent's notes, without the entries of takes that were superseded.
    pub fn recent_notes(&self, agent: &str, run: &RunId, superseded: &[Take]) -> Option<String> {
        let folder = self.agents().join(agent_folder(agent));
        if !folder.exists() {
            return None;
        }
        let end = self.open_in_project(folder).ok()?.read_end("notes.md", RECENT_BYTES).ok()?;
        let text = decode(&end);
        let sources: Vec<_> = superseded.iter().map(|take| source(run, *take)).collect();
        // An entry whose heading was cut off could come from a superseded take, so it is dropped.
        let mut keep = (end.len() as u64) < RECENT_BYTES || !text.lines().any(is_heading);
        let kept = text.lines().filter(|line| {
            if is_heading(line) {
                keep = !sources.iter().any(|source| line.ends_with(source));
            }
            keep
        });
        let notes = kept.collect::<Vec<_>>().join("\n");
        (!notes.trim().is_empty()).then(|| notes.trim().to_owned())
    }
}

fn is_heading(line: &str) -> bool {
    line.starts_with("## ") && line.contains(" · run ")
}

fn source(run: &RunId, Take { step, take }: Take) -> String {
    match take {
        0 => format!("· run {run}, step {step}"),
        _ => format!("· run {run}, step {step}, take {}", take + 1),
    }
}
