//! The state that all screens share: the project, the appearance, the open dialogs and the
//! background jobs.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::dialog::Dialog;
use super::home::Home;
use super::keymap::Keymap;
use super::run::RunScreen;
use super::typing::TypingGuard;
use super::view::{Appearance, SPINNER_INTERVAL, Terminal, Theme, Tone};
use super::{ExitState, InitialScreen};
use crate::hub::Update;
use crate::project;
use crate::project::{Project, RunOptions};

/// How long an informational message stays. An error stays until the next key.
const TOAST_DURATION: Duration = Duration::from_secs(4);

/// A function that receives a dialog's answer.
pub type Callback<T> = Box<dyn FnOnce(&mut App, T)>;
/// A function that runs on the app once a job or a dialog has finished.
pub type Continuation = Box<dyn FnOnce(&mut App)>;
/// Background work that the event loop polls. It yields the function that handles its result.
pub type Job = LocalBoxFuture<'static, Continuation>;

/// An operation on the terminal, queued for the event loop, which owns the terminal.
pub enum TerminalRequest {
    Alert(String),
    Copy(String),
    Mouse(bool),
    Suspend,
    /// Gives the terminal to a job, such as an editor, until the job ends.
    Lend(Job),
}

/// The two screens, of which one is visible at a time.
pub struct Page {
    pub home: Home,
    /// The screen of the open run, which is shown instead of the home screen.
    pub run_screen: Option<RunScreen>,
}

/// A temporary message, shown in the status line or in a floating box.
pub struct Toast {
    pub tone: Tone,
    pub text: String,
    pub until: Option<Instant>,
}

/// What happens to an active run when the app leaves it.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaveMode {
    Interrupt,
    Detach,
    /// Interrupts the run only if this app started it or sent it a command.
    InterruptIfControlled,
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    No,
    /// The app exits once it has left the run and is no longer busy.
    Soon(LeaveMode),
    Now,
}

/// The whole state of the app. The event loop passes every input and update to it.
pub struct App {
    pub project: Project,
    /// The options from the command line. They also apply to runs that are started later.
    pub options: RunOptions,
    pub keymap: Keymap,
    pub appearance: Appearance,
    pub theme: String,
    pub mouse: bool,
    pub typing_guard: TypingGuard,

    pub page: Page,
    pub dialogs: Vec<Dialog>,
    pub toast: Option<Toast>,
    /// The unsent text of each prompt that was closed or refused, by the prompt's title.
    pub drafts: HashMap<String, String>,
    /// The title and text of the last submitted prompt, kept in case the hub refuses the command.
    pub submitted: Option<(String, String)>,

    pub jobs: FuturesUnordered<Job>,
    /// The label of the blocking operation in progress. While it is set, most input is ignored.
    pub busy: Option<String>,
    /// Cancels the blocking operation, if it can be cancelled.
    pub cancel_busy: Option<CancellationToken>,
    pub terminal_requests: VecDeque<TerminalRequest>,
    /// Set until the run that the command line asked for has begun. While it is set, a failure
    /// closes the app and becomes the command's error.
    pub report_failure_to_cli: bool,
    pub cli_error: Option<project::Error>,
    exit: Exit,
}

impl Page {
    /// Waits for the hub's next update, and returns `None` once the hub has ended. If no hub is
    /// connected, it waits forever.
    pub async fn next_update(&mut self) -> Option<Update> {
        match self.run_screen.as_mut().and_then(|run_screen| run_screen.session.client()) {
            Some(client) => client.next().await,
            None => std::future::pending().await,
        }
    }
}

impl App {
    pub fn new(project: Project, keymap: Keymap, theme: &Theme) -> Self {
        let mut app = Self {
            options: RunOptions::default(),
            keymap,
            appearance: Appearance::default(),
            theme: String::new(),
            mouse: project.catalog.config.ui.mouse,
            typing_guard: TypingGuard::default(),
            page: Page { home: Home::new(&project.catalog), run_screen: None },
            dialogs: Vec::new(),
            toast: None,
            drafts: HashMap::new(),
            submitted: None,
            jobs: FuturesUnordered::new(),
            busy: None,
            cancel_busy: None,
            terminal_requests: VecDeque::new(),
            report_failure_to_cli: false,
            cli_error: None,
            exit: Exit::No,
            project,
        };
        app.set_theme(theme);
        app
    }

    pub fn begin(&mut self, initial_screen: InitialScreen) {
        self.report_failure_to_cli = !matches!(initial_screen, InitialScreen::Home);
        self.show_home();
        match initial_screen {
            InitialScreen::Home => self.ensure_trusted(None, |_| {}),
            InitialScreen::New(new) => {
                self.options = new.options.clone();
                self.page.home.prefill(&new, &self.project.catalog);
                self.launch(new);
            }
            InitialScreen::Resume { run, options, pace } => {
                self.options = options;
                self.reopen(run, move |app| app.resume(pace));
            }
            InitialScreen::Attach(run) => self.reopen(run, |app| app.report_failure_to_cli = false),
        }
    }

    pub fn set_theme(&mut self, theme: &Theme) {
        let terminal = Terminal::detect(&self.project.catalog.config.ui, |v| std::env::var(v).ok());
        self.appearance = Appearance::new(theme, terminal);
        self.theme = theme.name.clone();
    }

    pub fn show_info(&mut self, text: impl Display) {
        let until = Some(Instant::now() + TOAST_DURATION);
        self.toast = Some(Toast { tone: Tone::Accent, text: text.to_string(), until });
    }

    /// Shows a warning. It stays longer than an [`App::show_info`] message, but still expires, so
    /// that it does not hide the run's status.
    pub fn show_warning(&mut self, text: impl Display) {
        let until = Some(Instant::now() + 2 * TOAST_DURATION);
        self.toast = Some(Toast { tone: Tone::Warning, text: text.to_string(), until });
    }

    /// Shows a message that stays until it is replaced or a key is pressed.
    pub fn show_pinned(&mut self, text: impl Display) {
        self.toast = Some(Toast { tone: Tone::Accent, text: text.to_string(), until: None });
    }

    pub fn show_error(&mut self, text: impl Display) {
        self.toast = Some(Toast { tone: Tone::Error, text: text.to_string(), until: None });
    }

    /// Runs `work` on another thread and passes its result to `then`. The app stays usable
    /// meanwhile.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.jobs.push(job(blocking(work), then));
    }

    /// Like [`App::spawn`], but shows `label` and ignores most input until the work is done.
    pub fn wait_for<T: Send + 'static>(
        &mut self,
        label: &str,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.busy = Some(label.to_owned());
        self.spawn(work, |app, outcome| {
            app.busy = None;
            then(app, outcome);
        });
    }

    /// Like [`App::spawn`], for work that needs exclusive use of the terminal.
    pub fn lend_terminal<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.terminal_requests.push_back(TerminalRequest::Lend(job(blocking(work), then)));
    }

    /// The time at which the screen must be redrawn without any input, such as for a spinner.
    pub fn next_change(&self) -> Option<Instant> {
        let run_screen = self.page.run_screen.as_ref();
        let is_animating =
            self.busy.is_some() || run_screen.is_some_and(|screen| screen.session.is_working());
        let times = [
            is_animating.then(|| Instant::now() + SPINNER_INTERVAL),
            self.toast.as_ref().and_then(|toast| toast.until),
            self.dialogs.last().and_then(|dialog| dialog.guard().due()),
            run_screen.and_then(RunScreen::next_change),
        ];
        times.into_iter().flatten().min()
    }

    pub fn watched_folders(&self) -> Vec<PathBuf> {
        let Project { layout, catalog, .. } = &self.project;
        vec![
            layout.agents(),
            layout.harness(),
            layout.blackboards(),
            catalog.locations.config.clone(),
            Theme::folder(&catalog.locations.config),
        ]
    }

    pub fn on_files_changed(&mut self, folders: &[PathBuf]) {
        let config = &self.project.catalog.locations.config;
        let themes = Theme::folder(config);
        if folders.contains(&themes) {
            match Theme::load(config, &self.theme) {
                Ok(theme) => {
                    self.set_theme(&theme);
                    let file = format!("{}.toml", themes.join(&self.theme).display());
                    self.toast.take_if(|toast| toast.text.starts_with(&file));
                }
                Err(problem) => self.show_error(problem),
            }
        }
        let settings =
            [self.project.catalog.locations.config.clone(), self.project.layout.harness()];
        if self.page.run_screen.is_none() && settings.iter().any(|folder| folders.contains(folder))
        {
            self.refresh_catalog();
        }
        if let Some(run_screen) = &mut self.page.run_screen {
            run_screen.files.rescan();
            if self.busy.is_none() && run_screen.session.is_outdated() {
                let id = run_screen.session.id.clone();
                self.reopen(id, |_| {});
            }
        }
    }

    /// Starts an orderly exit. A second call exits at once.
    pub fn quit(&mut self, leave_mode: LeaveMode) {
        if self.exit == Exit::No { self.begin_exit(leave_mode) } else { self.exit = Exit::Now }
    }

    pub fn begin_exit(&mut self, leave_mode: LeaveMode) {
        if let Some(token) = &self.cancel_busy {
            token.cancel();
        }
        if self.exit == Exit::No {
            self.exit = Exit::Soon(leave_mode);
        }
    }

    pub fn is_quitting(&self) -> bool {
        self.exit != Exit::No
    }

    /// Returns whether the event loop should end. During an exit, it also disconnects from the hub.
    pub fn poll_exit(&mut self, terminal_is_lent: bool) -> bool {
        if let Exit::Soon(leave_mode) = self.exit
            && self.busy.is_none()
        {
            self.disconnect(leave_mode, |_| {});
            return self.busy.is_none() && !terminal_is_lent;
        }
        self.exit == Exit::Now
    }

    pub fn exit_state(self) -> ExitState {
        match (self.cli_error, self.page.run_screen) {
            (Some(error), _) => ExitState::Refused(error),
            (None, Some(RunScreen { session, .. }))
                if session.is_controlled_here || !session.run().is_stopped() =>
            {
                ExitState::Run(session.id.clone(), Box::new(session.run().clone()))
            }
            (None, _) => ExitState::Home,
        }
    }
}

pub fn job<T: 'static>(
    work: impl Future<Output = T> + 'static,
    then: impl FnOnce(&mut App, T) + 'static,
) -> Job {
    work.map(|outcome| Box::new(|app: &mut App| then(app, outcome)) as Continuation).boxed_local()
}

/// Runs `work` on the blocking pool when first polled. If the work panics, so does the app.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(cause) => panic!("background work failed: {cause}"),
    }
}
