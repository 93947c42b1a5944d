//! Assigns a key and a label to each choice of an ask.

use std::path::PathBuf;

use crate::engine::{Ask, AskKind, Choice, ReachedLimit, Run};
use crate::tui::action::Action;
use crate::tui::hints::Hint;
use crate::tui::keymap::Keymap;

/// One choice of an ask, with the key that takes it.
pub struct ChoiceKey {
    pub action: Action,
    /// The index into the action's keys. Only [`Action::Choose`] uses more than the first.
    pub index: usize,
    pub label: String,
    pub effect: ChoiceAction,
}

/// What the app does when the operator takes a choice.
#[derive(Clone)]
pub enum ChoiceAction {
    Answer(Choice, Option<String>),
    /// Asks for the text that goes with the choice.
    Write(Choice),
    /// Ends the run, after a confirmation.
    End(Choice),
    /// Accepts work that the consensus loop has not passed, after a confirmation.
    Override,
    PickAgent,
    /// Opens these files, and leaves the ask open.
    Editor(Vec<PathBuf>),
    /// Leaves the ask open. The no key does this if none of the ask's answers is harmless.
    Later,
}

impl ChoiceKey {
    pub fn hint(&self, keymap: &Keymap) -> Hint {
        match keymap.keys(self.action).get(self.index) {
            Some(key) => Hint { key: key.to_string(), word: self.label.clone() },
            None => Hint::new(keymap, self.action, &self.label),
        }
    }
}

/// The choices of an ask: first the one for the yes key, then the one for the no key, then the
/// others.
pub fn choice_keys(run: &Run, ask: &Ask) -> Vec<ChoiceKey> {
    let choices = ask.kind.choices();
    let safe = [Choice::Deny, Choice::Assume, Choice::Answer, Choice::Report, Choice::Skip];
    let no = safe.into_iter().find(|choice| choices[1..].contains(choice));
    let plain = |choice| (label_of(run, ask, choice), effect_of(choice));
    let choice_key = |action, index, (label, effect)| ChoiceKey { action, index, label, effect };

    let mut choice_keys = vec![
        choice_key(Action::Yes, 0, plain(choices[0])),
        choice_key(Action::No, 0, no.map_or(("later".to_owned(), ChoiceAction::Later), plain)),
    ];
    let mut others = Vec::new();
    match &ask.kind {
        AskKind::Question(question) => others.extend(question.options.iter().map(|option| {
            (option.clone(), ChoiceAction::Answer(Choice::Answer, Some(option.clone())))
        })),
        AskKind::Limit { limit: ReachedLimit::Budget(_) } => {
            others.push(("raise to another figure".to_owned(), ChoiceAction::Write(Choice::Raise)));
        }
        _ => {}
    }
    for &choice in choices[1..].iter().filter(|choice| Some(**choice) != no) {
        match choice {
            Choice::Always => choice_keys.push(choice_key(Action::Always, 0, plain(choice))),
            _ => others.push(plain(choice)),
        }
    }
    if let AskKind::Conflict { files, edit_in: Some(folder) } = &ask.kind {
        // This takes the position that "edit by hand" had, so that the other choices keep their
        // digits.
        let files = files.iter().map(|file| folder.join(file)).collect();
        others.insert(2, ("open the editor".to_owned(), ChoiceAction::Editor(files)));
    }
    if no == Some(Choice::Deny) {
        choice_keys.push(choice_key(
            Action::Explain,
            0,
            ("say why not".to_owned(), ChoiceAction::Write(Choice::Deny)),
        ));
    }
    let numbered = others.into_iter().take(Action::Choose.spec().keys.len()).enumerate();
    choice_keys.extend(numbered.map(|(index, other)| choice_key(Action::Choose, index, other)));
    choice_keys
}

fn effect_of(choice: Choice) -> ChoiceAction {
    match choice {
        Choice::Abort | Choice::Stop => ChoiceAction::End(choice),
        Choice::Override => ChoiceAction::Override,
        Choice::Agent => ChoiceAction::PickAgent,
        _ if choice.needs_text() || choice == Choice::Always => ChoiceAction::Write(choice),
        _ => ChoiceAction::Answer(choice, None),
    }
}

fn label_of(run: &Run, ask: &Ask, choice: Choice) -> String {
    let fixed = match (choice, &ask.kind) {
        (Choice::Raise, AskKind::Limit { limit: ReachedLimit::Budget(cap) }) => {
            return format!("raise to {}", cap.doubled());
        }
        (Choice::Report, _) => {
            let requester = ask.step.and_then(|step| run[run[step].job].requester());
            return requester
                .map_or("let it fail".to_owned(), |by| format!("tell {}", run[by].name()));
        }
        (Choice::Answer, AskKind::Plan) => "answer instead",
        (Choice::Answer, AskKind::Approval) => "ask for changes",
        (Choice::Approve, AskKind::Escalation { escalation_agent: Some(senior), .. }) => {
            return format!("let {senior} re-plan");
        }
        (Choice::Approve, AskKind::StricterMode(proposal)) => {
            return format!("switch to {}", proposal.to.name);
        }
        (Choice::Keep, AskKind::StricterMode(proposal)) => {
            return format!("keep {}", proposal.from);
        }
        (Choice::Approve, AskKind::SignOff) => "sign off",
        (Choice::Guidance, AskKind::SignOff) => "ask for changes",
        (Choice::Retry, AskKind::ConsensusEscalation { .. }) => "check again",
        (Choice::Always, kind) if kind.choices().contains(&Choice::Everywhere) => "always here",
        (Choice::Everywhere, _) => "in every project",
        (Choice::Stronger, _) => "stronger model",
        (Choice::Assume, _) => "let it assume",
        (Choice::Guidance, _) => "guide",
        (Choice::Agent, _) => "let an agent resolve it",
        (Choice::Ours, _) => return format!("take {}", run.conflict_sides(ask)[0]),
        (Choice::Theirs, _) => return format!("take {}", run.conflict_sides(ask)[1]),
        (Choice::Edit, _) => "edit by hand",
        (Choice::Done, _) => "I have edited it",
        (Choice::Keep, _) => "keep the later edits",
        (Choice::Revert, _) => "undo them too",
        _ => return choice.to_string(),
    };
    fixed.to_owned()
}
