//! The debugger's commands on a single step.

use super::describe_billing;
use crate::engine::{Breakpoint, OperatorCommand, Reroute, Route, Step};
use crate::hub::TakeoverTool;

use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Item, Picker, Prompt, Reader};
use crate::tui::view::{Document, Tone};

impl App {
    pub fn act_on_step(&mut self, action: Action) {
        let Some(run_screen) = &self.page.run_screen else { return };
        let Some(selected) = run_screen.selected().cloned() else { return };
        let step = selected.id;
        let run = run_screen.session.run();
        let title = |what: &str| format!("{what} step {step}, {}", selected.name());
        match action {
            Action::Dispatch => self.send(OperatorCommand::Dispatch { step: Some(step) }),
            Action::Skip if selected.pending_override.is_some() => {
                self.send(OperatorCommand::Unset { step })
            }
            Action::Skip => self.send(OperatorCommand::Skip { step }),
            Action::Break => {
                let breakpoint = Breakpoint::Step(step);
                self.send(if run.stepping.breakpoints().contains(&breakpoint) {
                    OperatorCommand::ClearBreakpoint { breakpoint }
                } else {
                    OperatorCommand::SetBreakpoint { breakpoint }
                });
            }
            Action::EditPrompt if run.follow_ups().any(|job| job.id == step) => {
                self.edit_message(step)
            }
            Action::EditPrompt => {
                let Some(prompt) = self.prompt_of(&selected) else { return };
                let send = move |app: &mut Self, prompt| {
                    app.send(OperatorCommand::EditPrompt { step, prompt })
                };
                self.dialogs
                    .open(Prompt::multiline(title("Prompt of"), "save", send).text(&prompt));
            }
            Action::AnswerByHand => {
                let send = move |app: &mut Self, text| {
                    app.send(OperatorCommand::AnswerByHand { step, text })
                };
                let note = "No model is called. Your text counts as the agent's reply.";
                self.dialogs
                    .open(Prompt::multiline(title("Answer for"), "answer", send).note(note));
            }
            Action::TakeOver => self.take_over(step, TakeoverTool::Shell),
            Action::TakeOverInEditor => self.take_over_in_editor(step),
            Action::OpenSession => self.take_over(step, TakeoverTool::AgentSession),
            Action::Cancel => {
                let text =
                    "The other steps go on. This step's changes are kept, and you can retry it.";
                let send = move |app: &mut Self| app.send(OperatorCommand::Cancel { step });
                self.dialogs.open(
                    Confirm::new(title("Cancel") + "?", text, "cancel it", send)
                        .no_label("let it run"),
                );
            }
            Action::Reroute => {
                let Some(route) = run.route(&selected) else { return };
                let send =
                    move |app: &mut Self, to| app.send(OperatorCommand::Reroute { step, to });
                self.dialogs.open(Picker::new(title("Reroute"), reroute_items(route, send)));
            }
            Action::Retry => {
                self.send(OperatorCommand::Rewind { step, prompt: None, to: Reroute::default() })
            }
            Action::Rewind => self.rewind(&selected),
            Action::Takes => self.pick_take(step),
            Action::DiffStep => self.review(Some(selected)),
            Action::Sent => self.show_sent(&selected),
            _ => {}
        }
    }

    /// The full text of the step's prompt. If the journal can't be read, this shows the error and
    /// returns `None`.
    pub(super) fn prompt_of(&mut self, step: &Step) -> Option<String> {
        let Some(prompt) = step.prompt() else { return Some(String::new()) };
        self.session()?.journal.text(prompt).map_err(|cause| self.toast.error(cause)).ok()
    }

    pub fn add_step(&mut self) {
        let Some(run_screen) = &self.page.run_screen else { return };
        let is_done = run_screen.session.is_completed();
        let after = run_screen.selected().map(|step| step.id).filter(|_| !is_done);
        let place =
            after.map_or("after all the work so far".to_owned(), |id| format!("after step {id}"));
        self.pick_agent(&format!("Add a step {place}"), None, move |app, agent| {
            let title = format!("Prompt for {agent}, {place}");
            app.dialogs.open(Prompt::multiline(title, "add", move |app, prompt| {
                app.send(OperatorCommand::AddStep { agent, prompt, after });
            }));
        });
    }

    pub(super) fn show_sent(&mut self, step: &Step) {
        let Some((session, sent_prompt)) = self.session().zip(step.history.sent_prompt.as_ref())
        else {
            return;
        };
        let heading =
            |text: &str| Document::lines(vec![self.appearance.span(Tone::Heading, text).into()]);
        let backend = step.history.route.as_ref().map_or("", |route| &route.backend);
        let model = sent_prompt.model.as_deref().unwrap_or("the backend's default");
        let tools = if sent_prompt.tools.is_empty() {
            "none".to_owned()
        } else {
            sent_prompt.tools.join(", ")
        };
        let mut facts = format!("Backend  {backend}\nModel    {model}\nTools    {tools}");
        facts.extend(
            sent_prompt
                .work_dir
                .iter()
                .map(|work_dir| format!("\nFolder   {}", work_dir.folder.display())),
        );
        let earlier = session.run().conversation(step).into_iter();
        let earlier = earlier.take_while(|exchange| exchange.prompt != sent_prompt.prompt);
        let mut parts =
            vec![("Prompt", &sent_prompt.prompt), ("System prompt", &sent_prompt.system)];
        parts.extend(earlier.flat_map(|exchange| {
            [("Earlier prompt", &exchange.prompt), ("Earlier reply", &exchange.reply)]
        }));
        let document = parts.into_iter().fold(Document::plain(&facts), |all, (name, text)| {
            all.then(heading(name)).then(Document::plain(&session.show(text)))
        });
        self.dialogs
            .open(Reader::new(format!("Sent for step {}, {}", step.id, step.name()), document));
    }
}

/// The menu items that change a step's agent, backend or model.
pub(super) fn reroute_items(
    Route { agent, backend, model }: Route,
    then: impl Fn(&mut App, Reroute) + Copy + 'static,
) -> [Item; 3] {
    let model = model.unwrap_or_default();
    let model_backend = backend.clone();
    let now =
        |value: &str| format!("now {}", if value.is_empty() { "the backend's own" } else { value });
    [
        Item::new("Another agent", now(&agent), move |app| {
            app.pick_agent("Agent", Some(&agent), move |app, agent| {
                then(app, Reroute { agent: Some(agent), ..Reroute::default() });
            });
        }),
        Item::new("Another backend", now(&backend), move |app| {
            let items = app.project.catalog.config.backends.iter().map(|(name, config)| {
                let to = Reroute { backend: Some(name.clone()), ..Reroute::default() };
                Item::new(name, describe_billing(config), move |app| then(app, to))
            });
            app.dialogs.open(Picker::new("Backend", items).starting_at(&backend));
        }),
        Item::new("Another model", now(&model), move |app| {
            app.pick_model(&model_backend, Some(&model), move |app, model| {
                then(app, Reroute { model: Some(model), ..Reroute::default() });
            });
        }),
    ]
}
