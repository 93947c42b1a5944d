//! Has an agent work the settings out from the README and the CI files, in a short run of its own.

use pulldown_cmark::{Event as Markdown, Parser, Tag, TagEnd};
use serde::Deserialize;

use super::{EarlyExit, Event, Procedure, ProcedureResult, Proposal};
use crate::config::{SETUP_TEAM, WorkspaceConfig};
use crate::engine::{OperatorCommand, Pace};
use crate::hub::{NewRun, Task, start};
use crate::project::{RunOptions, Start};
use crate::report;
use crate::text::cut_middle;

/// How much of the agent's explanation is shown to the operator.
const EXPLANATION_BYTES: usize = 1_500;

/// The most that the run may cost, unless the operator has set a budget.
pub const BUDGET_USD: f64 = 1.0;

/// The commands in the agent's answer.
#[derive(Deserialize)]
struct Commands {
    setup: Option<String>,
    check: String,
}

impl Procedure {
    /// Returns the agent's proposal, or else why there is none.
    pub(super) async fn ask_agent(
        &self,
        tried: &Proposal,
    ) -> ProcedureResult<Result<Proposal, String>> {
        self.emit(Event::Started("An agent is reading the README and the CI files".to_owned()));
        let usual_budget = BUDGET_USD.min(self.project.catalog.config.limits.budget_usd);
        let budget_usd = self.options.budget_usd.or(Some(usual_budget));
        let options =
            RunOptions { headless: true, check: None, budget_usd, ..self.options.clone() };
        let task = Task::Text(task(&self.failures).into());
        let new = NewRun {
            task,
            team: SETUP_TEAM.to_owned(),
            start: Start::Snapshot,
            pace: Pace::Auto,
            options,
        };
        // Clear the workspace settings, so that the unproven commands don't run.
        let project = self.project_with(&WorkspaceConfig::default())?;
        let mut client = self.blocking(move || start(&project, new)).await?;
        while !client.run().is_stopped() {
            match self.cancel.run_until_cancelled(client.next()).await {
                Some(Some(_)) => {}
                Some(None) => break,
                None => {
                    client.send(OperatorCommand::Interrupt);
                    while !client.run().is_stopped() && client.next().await.is_some() {}
                }
            }
        }
        client.hang_up();
        while client.next().await.is_some() {}
        if self.cancel.is_cancelled() {
            return Err(EarlyExit::Cancelled);
        }

        let answer = report::of_run(client.run(), &self.project.journal()?)?.unwrap_or_default();
        let explanation = answer.split("```").next().unwrap_or_default().trim();
        if !explanation.is_empty() {
            self.emit(Event::Found(format!(
                "the agent says: {}",
                cut_middle(explanation, EXPLANATION_BYTES)
            )));
        }
        let Some(Commands { setup, check }) = commands_in(&answer) else {
            let id = client.id();
            return Ok(Err(format!(
                "the agent found no commands; `harness-tui show {id}` says why"
            )));
        };
        let setup = setup.filter(|setup| !setup.trim().is_empty());
        let workspace = WorkspaceConfig { setup, check: Some(check), ..tried.workspace.clone() };
        Ok(Ok(Proposal { source: "the agent's answer".to_owned(), workspace }))
    }
}

fn task(failures: &[(WorkspaceConfig, String)]) -> String {
    let task = "Work out the commands that install this project's dependencies and run its tests.";
    let tried = failures.iter().filter(|(settings, _)| settings.check.is_some());
    tried.fold(task.to_owned(), |task, (settings, problem)| {
        format!("{task}\n\nThese were tried:\n\n{settings}\n\nThey don't work: {problem}")
    })
}

/// Parses the commands from the last code block that has them.
fn commands_in(answer: &str) -> Option<Commands> {
    let mut block = String::new();
    let mut found = None;
    for event in Parser::new(answer) {
        match event {
            Markdown::Start(Tag::CodeBlock(_)) => block.clear(),
            Markdown::Text(text) => block.push_str(&text),
            Markdown::End(TagEnd::CodeBlock) => found = toml::from_str(&block).ok().or(found),
            _ => {}
        }
    }
    found
}
