//! What every page shares: the project, the look, the dialogs, and the work that is under way.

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

/// How long good news stays. Bad news stays until the next key.
const TOAST_DURATION: Duration = Duration::from_secs(4);

/// What to do with an answer, once there is one.
pub type Callback<T> = Box<dyn FnOnce(&mut App, T)>;
pub type Continuation = Box<dyn FnOnce(&mut App)>;
pub type Job = LocalBoxFuture<'static, Continuation>;

/// What only the owner of the terminal can do.
pub enum TerminalRequest {
    Alert(String),
    Copy(String),
    Mouse(bool),
    Suspend,
    /// The job has the terminal to itself until it ends.
    Lend(Job),
}

pub struct Page {
    pub home: Home,
    /// Covers the home screen while a run is open.
    pub run_screen: Option<RunScreen>,
}

pub struct Toast {
    pub tone: Tone,
    pub text: String,
    pub until: Option<Instant>,
}

/// What becomes of a run that is going when the app leaves it.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaveMode {
    Interrupt,
    Detach,
    /// Interrupts it only if this app has steered it.
    InterruptIfControlled,
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    No,
    /// Once it has left the run, and nothing is half done.
    Soon(LeaveMode),
    Now,
}

pub struct App {
    pub project: Project,
    /// The command line's, which also hold for later new runs.
    pub options: RunOptions,
    pub keymap: Keymap,
    pub appearance: Appearance,
    pub theme: String,
    pub mouse: bool,
    pub typing_guard: TypingGuard,

    pub page: Page,
    pub dialogs: Vec<Dialog>,
    pub toast: Option<Toast>,
    /// The texts of prompts that were closed or refused, by title.
    pub drafts: HashMap<String, String>,
    /// The last prompt's title and text, in case the hub refuses it.
    pub submitted: Option<(String, String)>,

    pub jobs: FuturesUnordered<Job>,
    /// What the operator has to wait for.
    pub busy: Option<String>,
    /// Set if they can end that wait.
    pub cancel_busy: Option<CancellationToken>,
    pub terminal_requests: VecDeque<TerminalRequest>,
    /// Until the run that the command line asked for has begun, its failure is the command's.
    pub report_failure_to_cli: bool,
    pub cli_error: Option<project::Error>,
    exit: Exit,
}

impl Page {
    /// `None` when the hub has ended. Without a hub, never.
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

    /// Stays longer than [`App::say`], but doesn't hide the state of the run until a key is pressed.
    pub fn show_warning(&mut self, text: impl Display) {
        let until = Some(Instant::now() + 2 * TOAST_DURATION);
        self.toast = Some(Toast { tone: Tone::Warning, text: text.to_string(), until });
    }

    /// Stays until it is replaced, or until a key is pressed.
    pub fn show_pinned(&mut self, text: impl Display) {
        self.toast = Some(Toast { tone: Tone::Accent, text: text.to_string(), until: None });
    }

    pub fn show_error(&mut self, text: impl Display) {
        self.toast = Some(Toast { tone: Tone::Error, text: text.to_string(), until: None });
    }

    /// Does blocking work off the UI's task, while the operator goes on.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.jobs.push(job(blocking(work), then));
    }

    /// The same, but keys wait, and the screen says for what.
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

    /// The same, for work that needs the terminal to itself.
    pub fn lend_terminal<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.terminal_requests.push_back(TerminalRequest::Lend(job(blocking(work), then)));
    }

    /// When the screen will change by itself. Never, while everything waits for the operator.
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

    /// Asked a second time, it waits for nothing.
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

    /// Once the operator has quit, each call also does what is left to do before the end.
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
                if session.is_controlled_here || session.run().stop.is_none() =>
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

/// Starts when it is first polled. A panic in the work is the app's own.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(cause) => panic!("background work failed: {cause}"),
    }
}
