//! Approving, editing and answering a whole plan at once.

use super::connection::IfStopped;
use crate::engine::{AskKind, OperatorCommand, Step, StepId};
use crate::tui::app::App;
use crate::tui::dialog::Prompt;

/// One step's section in the editable text of a plan.
#[derive(Clone)]
struct PlanSection {
    step: StepId,
    heading: String,
    prompt: String,
}

impl App {
    /// The author and the pending steps of the plan that the current ask or the selected step
    /// belongs to.
    fn plan(&self) -> Option<(Option<StepId>, Vec<Step>)> {
        let run_screen = self.page.run_screen.as_ref()?;
        let plan_ask = run_screen.current_ask().filter(|ask| ask.kind == AskKind::Plan);
        let near = plan_ask.and_then(|ask| ask.step).or(run_screen.selected().map(|step| step.id));
        let plan = run_screen.session.plan(near)?;
        Some((plan.author, plan.steps.into_iter().cloned().collect()))
    }

    pub fn approve_plan(&mut self) {
        match self.plan() {
            Some((Some(step), _)) => self.send(OperatorCommand::ApprovePlan { step }),
            Some((None, steps)) => {
                let dispatch = |step: &Step| OperatorCommand::Dispatch { step: Some(step.id) };
                self.send_all(steps.iter().map(dispatch).collect(), IfStopped::Resume);
            }
            None => {}
        }
    }

    pub fn answer_plan(&mut self) {
        let Some((Some(step), _)) = self.plan() else { return };
        let send = move |app: &mut Self, text| app.send(OperatorCommand::AnswerPlan { step, text });
        let note =
            "The steps that haven't started are skipped, and the plan's author reads this instead.";
        self.dialogs.open(
            Prompt::multiline(format!("Answer the plan of step {step}"), "answer", send).note(note),
        );
    }

    pub fn edit_plan(&mut self) {
        let Some((_, steps)) = self.plan() else { return };
        let section = |step: &Step| {
            let heading = format!("=== step {}: {} ===", step.id, step.name());
            Some(PlanSection {
                step: step.id,
                heading,
                prompt: self.prompt_of(step)?.trim().to_owned(),
            })
        };
        let Some(sections) = steps.iter().map(section).collect::<Option<Vec<_>>>() else { return };
        let text: Vec<_> = sections
            .iter()
            .map(|section| format!("{}\n{}", section.heading, section.prompt))
            .collect();
        let ids: Vec<_> = sections.iter().map(|section| section.step.to_string()).collect();
        let known = sections.clone();
        let prompt = Prompt::multiline(
            format!("Prompts of steps {}", ids.join(", ")),
            "save",
            move |app, text| {
                app.send_all(edits(&sections, &text).unwrap_or_default(), IfStopped::Stay);
            },
        );
        self.dialogs
            .open(prompt.text(&text.join("\n\n")).check(move |text| edits(&known, text).map(drop)));
    }
}

/// Parses the edited text of a plan, and returns a command for each prompt that has changed.
fn edits(sections: &[PlanSection], text: &str) -> Result<Vec<OperatorCommand>, String> {
    let mut prompts = vec![None::<String>; sections.len()];
    let mut current = None;
    for line in text.lines() {
        match (sections.iter().position(|section| section.heading == line.trim()), current) {
            (Some(index), _) if prompts[index].replace(String::new()).is_some() => {
                return Err(format!("`{line}` is there twice"));
            }
            (Some(index), _) => current = Some(index),
            (None, Some(index)) => prompts[index].get_or_insert_default().extend([line, "\n"]),
            (None, None) if line.trim().is_empty() => {}
            (None, None) => {
                return Err("the text above the first heading belongs to no step".to_owned());
            }
        }
    }
    let mut commands = Vec::new();
    for (section, prompt) in sections.iter().zip(prompts) {
        match prompt.as_deref().map(str::trim) {
            None => return Err(format!("put the line `{}` back", section.heading)),
            Some(same) if same == section.prompt => {}
            Some("") => {
                return Err(format!("step {} has no prompt; skip it instead", section.step));
            }
            Some(prompt) => commands.push(OperatorCommand::EditPrompt {
                step: section.step,
                prompt: prompt.to_owned(),
            }),
        }
    }
    Ok(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_whose_headings_are_damaged_changes_nothing() {
        let section = |index, heading: &str| PlanSection {
            step: StepId::from_index(index),
            heading: heading.to_owned(),
            prompt: "old".to_owned(),
        };
        let edit = |text| edits(&[section(0, "=a="), section(1, "=b=")], text);
        let changed = OperatorCommand::EditPrompt {
            step: StepId::from_index(1),
            prompt: "new\n\nlines".into(),
        };
        assert_eq!(edit("\n=b=\nnew\n\nlines\n\n=a= \r\nold\r\n"), Ok(vec![changed]));
        for damaged in
            ["=a=\nold", "x\n=a=\nold\n=b=\nold", "=a=\n=b=\nold", "=a=\n1\n=a=\n2\n=b=\n3"]
        {
            assert!(edit(damaged).is_err(), "{damaged}");
        }
    }
}
