//! The dialogs of `setup`, which finds and verifies the project's workspace settings.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::config::WorkspaceConfig;
use crate::project;
use crate::project::RunOptions;
use crate::setup::{self, AGENT_BUDGET_USD, Conclusion, Decision, Event, Offer, Review};
use crate::text::{escape_controls, headline};
use crate::tui::action::Action;
use crate::tui::app::{App, Continuation};
use crate::tui::dialog::{Confirm, Item, Picker, Prompt};

const MAX_FINDING_WIDTH: usize = 300;
/// How much of a setting's value the list of settings shows.
const MAX_VALUE_WIDTH: usize = 200;

/// A setting that can be edited as one text.
struct Field {
    name: &'static str,
    about: &'static str,
    read: fn(&WorkspaceConfig) -> String,
    write: fn(&mut WorkspaceConfig, Option<String>),
}

const FIELDS: [Field; 4] = [
    Field {
        name: "setup",
        about: "The command that installs the dependencies in a fresh checkout.",
        read: |settings| settings.setup.clone().unwrap_or_default(),
        write: |settings, text| settings.setup = text,
    },
    Field {
        name: "check",
        about: "The command that runs the tests.",
        read: |settings| settings.check.clone().unwrap_or_default(),
        write: |settings, text| settings.check = text,
    },
    Field {
        name: "copy",
        about: "The ignored files that a worktree needs, with one glob on each line.",
        read: |settings| settings.copy.join("\n"),
        write: |settings, text| {
            let lines = text.iter().flat_map(|text| text.lines()).map(str::trim);
            settings.copy = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
        },
    },
    Field {
        name: "teardown",
        about: "The command that runs in a worktree before it is removed.",
        read: |settings| settings.teardown.clone().unwrap_or_default(),
        write: |settings, text| settings.teardown = text,
    },
];

/// The setup procedure in progress. Closing its dialog drops this value, which ends the procedure.
struct Setup {
    events: mpsc::UnboundedReceiver<Event>,
    task: JoinHandle<project::Result<Conclusion>>,
    cancel: CancellationToken,
    /// What the current verification has established so far.
    findings: Vec<String>,
    then: Continuation,
}

/// A review that waits for the operator.
struct OpenReview {
    setup: Setup,
    review: Review,
    answer: oneshot::Sender<Decision>,
}

type SharedReview = Rc<Cell<Option<OpenReview>>>;

impl App {
    /// Runs the setup procedure, and then calls `then` unless it fails or the operator cancels it.
    pub fn set_up_project(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let (sender, events) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let project = self.project.clone();
        let options = RunOptions { host: None, ..self.task_options() };
        let task = tokio::spawn(setup::run(project, options, sender, cancel.clone()));
        let setup = Setup { events, task, cancel, findings: Vec::new(), then: Box::new(then) };
        self.follow_setup(setup, "Looking at the project".to_owned());
    }

    fn follow_setup(&mut self, mut setup: Setup, busy_label: String) {
        let label = format!("{busy_label} ({} cancels)", self.keymap.label(Action::Back));
        let cancel = setup.cancel.clone();
        if !setup.findings.is_empty() {
            self.toast.pinned(setup.findings.join("\n"));
        }
        let next = async move {
            match setup.events.recv().await {
                Some(event) => Ok((event, setup)),
                None => Err((setup.task.await, setup.findings, setup.then)),
            }
        };
        self.jobs.start_blocking(&label, Some(cancel), next, |app, next| {
            app.toast.dismiss();
            match next {
                Ok((event, setup)) => app.on_setup_event(event, setup, busy_label),
                Err((Ok(Ok(Conclusion::Saved { .. })), findings, then)) => {
                    app.reload_config(move |app| {
                        app.toast.info(
                            [vec!["The settings are saved.".to_owned()], findings]
                                .concat()
                                .join("\n"),
                        );
                        then(app);
                    })
                }
                Err((Ok(Ok(Conclusion::NothingSaved)), _, then)) => then(app),
                Err((Ok(Ok(Conclusion::Cancelled)), ..)) => app.toast.info("Nothing was saved."),
                Err((Ok(Err(error)), ..)) => app.toast.error(error),
                Err((Err(panic), ..)) => app.toast.error(panic),
            }
        });
    }

    fn on_setup_event(&mut self, event: Event, mut setup: Setup, busy_label: String) {
        match event {
            Event::Started(busy_label) => self.follow_setup(setup, busy_label),
            Event::Found(finding) => {
                setup.findings.push(format!("- {}", headline(&finding, MAX_FINDING_WIDTH)));
                self.follow_setup(setup, busy_label);
            }
            Event::Review(review, answer) if review.problem.is_some() => {
                self.edit_settings(OpenReview { setup, review, answer });
            }
            Event::Review(review, answer) => {
                self.confirm_settings(OpenReview { setup, review, answer })
            }
            Event::Offer(Offer { grant, is_needed, .. }, answer) => {
                let need = if is_needed { "seems to need that" } else { "passes without it" };
                let text = format!("The sandbox doesn't let commands {grant}. The check {need}.");
                let title = "Allow that in this project?";
                self.dialogs.open(Confirm::unprompted(
                    title,
                    &text,
                    ["allow", "keep it closed"],
                    |app, agreed| {
                        let _ = answer.send(agreed);
                        app.follow_setup(setup, busy_label);
                    },
                ));
            }
        }
    }

    fn confirm_settings(&mut self, open: OpenReview) {
        let proposal = &open.review.proposal;
        let earlier =
            open.setup.findings.last().map(|finding| format!("{finding}\n\n")).unwrap_or_default();
        let text = format!(
            "{earlier}Agents work in copies of the project. From {}, these settings would prepare and test a copy:\n\n{}\n\n\
             They are tried in a worktree, where the set-up has your registry logins and the network. \
             If they work, they are saved in your own config, for this project alone.",
            proposal.source, proposal.workspace
        );
        let then = |app: &mut Self, answer| match answer {
            Action::Yes => app.decide(open, |review| Decision::Verify(review.proposal)),
            Action::EditSetup => app.edit_settings(open),
            _ => app.decide(open, |_| Decision::GiveUp),
        };
        let answers = ["try them", "go on without"];
        let confirm = Confirm::with_three_answers(
            "Use these workspace settings?",
            &text,
            answers,
            (Action::EditSetup, "edit"),
            then,
        );
        self.dialogs.open(confirm);
    }

    fn edit_settings(&mut self, open: OpenReview) {
        let review = open.review.clone();
        self.list_settings(review, Rc::new(Cell::new(Some(open))));
    }

    /// Lists the settings in `review`, which holds the edits so far. The item that makes a decision
    /// takes the value out of `open`.
    fn list_settings(&mut self, review: Review, open: SharedReview) {
        let mut items: Vec<_> = FIELDS
            .iter()
            .map(|field| {
                let value = headline(
                    &(field.read)(&review.proposal.workspace).replace('\n', " "),
                    MAX_VALUE_WIDTH,
                );
                let review = review.clone();
                let open = open.clone();
                Item::new(field.name, value, |app| app.edit_field(field, review, open))
            })
            .collect();
        let mut add = |name, about: &str, decide: fn(Review) -> Decision| {
            let review = review.clone();
            let open = open.clone();
            items.push(Item::new(name, about, move |app| {
                if let Some(open) = open.take() {
                    app.decide(OpenReview { review, ..open }, decide);
                }
            }));
        };
        add("try them", "In a worktree, and save them if they work", |review| {
            Decision::Verify(review.proposal)
        });
        if let Some(backend) = &review.backend {
            let about = format!(
                "For at most ${AGENT_BUDGET_USD} on {backend}; it reads the README and CI files"
            );
            add("ask an agent", &about, |_| Decision::AskAgent);
        }
        add("save untried", "As they are", |review| Decision::SaveUnverified(review.proposal));
        add("go on without", "Save nothing", |_| Decision::GiveUp);
        let problem = first_and_last_lines(review.problem.as_deref().unwrap_or_default());
        self.dialogs.open(Picker::new("Workspace settings", items).note(escape_controls(&problem)));
    }

    /// The list stays underneath, so that closing the text box leads back to it.
    fn edit_field(&mut self, field: &'static Field, mut review: Review, open: SharedReview) {
        self.list_settings(review.clone(), open.clone());
        let text = (field.read)(&review.proposal.workspace);
        let prompt = Prompt::multiline(field.name, "keep", move |app, text| {
            let text = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
            (field.write)(&mut review.proposal.workspace, text);
            app.dialogs.pop();
            app.list_settings(review, open);
        });
        self.dialogs.open(prompt.note(field.about).text(&text).check(|_| Ok(())));
    }

    fn decide(&mut self, open: OpenReview, decide: fn(Review) -> Decision) {
        let OpenReview { mut setup, review, answer } = open;
        let _ = answer.send(decide(review));
        setup.findings.clear();
        self.follow_setup(setup, "Working".to_owned());
    }
}

/// Shortens a problem to fit a small screen. The last lines are kept, because a command prints its
/// error at the end.
fn first_and_last_lines(problem: &str) -> String {
    const LAST: usize = 4;
    /// About one row of the dialog. The first line may take two rows.
    const ROW_WIDTH: usize = 70;
    let mut lines: Vec<_> = problem.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > LAST + 2 {
        lines.splice(1..lines.len() - LAST, ["…"]);
    }
    let cut = |(at, line)| headline(line, if at == 0 { 2 * ROW_WIDTH } else { ROW_WIDTH });
    lines.into_iter().enumerate().map(cut).collect::<Vec<_>>().join("\n")
}
