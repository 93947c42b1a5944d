//! The state that all screens share. [`App`] holds the project and the settings, and one part for
//! each concern, such as the background jobs or the open dialogs.

mod attached;
mod jobs;
mod page;
mod startup;
mod terminal;
mod toast;

use std::path::PathBuf;

use tokio::time::Instant;

use self::attached::RunNotice;
pub use self::jobs::Job;
use self::jobs::Jobs;
pub use self::page::Visibility;
use self::page::{Page, PageEvent};
use self::startup::Startup;
pub use self::terminal::TerminalRequest;
use self::terminal::TerminalRequests;
use self::toast::Toast;
use super::commands::{BackgroundStarts, PullRequestPolling};
use super::dialog::Dialogs;
use super::keymap::Keymap;
use super::run::RunScreen;
use super::typing::TypingGuard;
use super::view::{Appearance, SPINNER_INTERVAL, Terminal, Theme};
use super::{ExitState, InitialScreen};
use crate::project::{Project, RunOptions};

/// A function that receives a dialog's answer.
pub type Callback<T> = Box<dyn FnOnce(&mut App, T)>;
/// A function that runs on the app once a job or a dialog has finished.
pub type Continuation = Box<dyn FnOnce(&mut App)>;

/// What happens to the active runs that the app is attached to when it quits.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaveMode {
    Interrupt,
    Detach,
    /// Interrupts a run only if this app started it or sent it a command.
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
    /// The project that commands act in: that of the open run, or else the home project.
    pub project: Project,
    /// The project that the app was opened in, while a run of another project is open.
    home_project: Option<Project>,
    /// The options from the command line. They also apply to runs that are started later.
    pub options: RunOptions,
    pub keymap: Keymap,
    pub appearance: Appearance,
    theme_name: String,

    pub page: Page,
    pub starts: BackgroundStarts,
    pub polling: PullRequestPolling,
    pub dialogs: Dialogs,
    pub toast: Toast,
    pub typing_guard: TypingGuard,
    pub jobs: Jobs,
    pub terminal: TerminalRequests,
    pub startup: Startup,
    exit: Exit,
}

impl App {
    pub fn new(project: Project, keymap: Keymap, theme: &Theme) -> Self {
        let mut app = Self {
            options: RunOptions::default(),
            keymap,
            appearance: Appearance::default(),
            theme_name: String::new(),
            page: Page::new(&project),
            starts: BackgroundStarts::default(),
            polling: PullRequestPolling::default(),
            home_project: None,
            dialogs: Dialogs::default(),
            toast: Toast::default(),
            typing_guard: TypingGuard::default(),
            jobs: Jobs::default(),
            terminal: TerminalRequests::new(project.catalog.config.ui.mouse),
            startup: Startup::default(),
            exit: Exit::No,
            project,
        };
        app.set_theme(theme);
        app
    }

    pub fn open_initial_screen(&mut self, initial_screen: InitialScreen) {
        self.startup = Startup::new(&initial_screen);
        self.show_home();
        self.restart_lost_processes();
        match initial_screen {
            InitialScreen::Home => self.ensure_trusted(None, |_| {}),
            InitialScreen::New(new) => {
                self.options = new.options.clone();
                self.page.home.prefill(&new, &self.project.catalog);
                self.refresh_attachments();
                self.launch(new);
            }
            InitialScreen::Resume { run, options, pace } => {
                self.options = options;
                self.reopen(run, move |app| app.resume(pace));
            }
            InitialScreen::Attach(run) => self.reopen(run, |app| app.startup.finish()),
        }
    }

    /// The project that the app was opened in, in which new tasks start.
    pub fn home_project(&self) -> &Project {
        self.home_project.as_ref().unwrap_or(&self.project)
    }

    pub fn is_in_home_project(&self) -> bool {
        self.home_project.is_none()
    }

    /// Makes commands act in `project`, and returns whether they acted in another before.
    pub fn switch_project(&mut self, project: Project) -> bool {
        if project.layout.id() == self.project.layout.id() {
            return false;
        }
        match self.home_project.take_if(|home| home.layout.id() == project.layout.id()) {
            Some(home) => self.project = home,
            None => {
                let previous = std::mem::replace(&mut self.project, project);
                self.home_project.get_or_insert(previous);
            }
        }
        true
    }

    pub fn on_page_event(&mut self, event: PageEvent) {
        match event {
            PageEvent::Update(update) => self.on_update(update),
            PageEvent::BoardChanged => {
                let open_run = self.page.run_screen.as_ref().map(|screen| screen.session.key());
                for text in self.page.home.on_board_changed(open_run.as_ref()) {
                    self.terminal.alert(text);
                }
                self.ensure_polling();
            }
            PageEvent::PreviewChanged => {}
            PageEvent::Notice(RunNotice::Warning(text)) => self.toast.warning(text),
            PageEvent::Notice(RunNotice::Alert(text)) => self.terminal.alert(text),
            PageEvent::Notice(RunNotice::Error(error)) => {
                self.dialogs.save_submitted_as_draft();
                self.toast.error(error);
            }
        }
    }

    pub fn set_theme(&mut self, theme: &Theme) {
        let terminal = Terminal::detect(&self.project.catalog.config.ui, |v| std::env::var(v).ok());
        self.appearance = Appearance::new(theme, terminal);
        self.theme_name = theme.name.clone();
    }

    pub fn theme_name(&self) -> &str {
        &self.theme_name
    }

    /// The time at which the screen must be redrawn without any input, such as for a spinner.
    pub fn next_change(&self) -> Option<Instant> {
        let run_screen = self.page.visible_run();
        let is_animating = self.jobs.is_busy()
            || self.starts.count() > 0
            || run_screen.is_some_and(|screen| screen.session.is_working());
        let times = [
            is_animating.then(|| Instant::now() + SPINNER_INTERVAL),
            self.toast.expires(),
            self.dialogs.top().and_then(|dialog| dialog.guard().due()),
            run_screen.map_or_else(|| self.page.home.next_change(), RunScreen::next_change),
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
            match Theme::load(config, &self.theme_name) {
                Ok(theme) => {
                    self.set_theme(&theme);
                    let file = format!("{}.toml", themes.join(&self.theme_name).display());
                    self.toast.dismiss_if_starts_with(&file);
                }
                Err(problem) => self.toast.error(problem),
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
            if !self.jobs.is_busy() && run_screen.session.is_outdated() {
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
        self.jobs.cancel();
        if self.exit == Exit::No {
            self.exit = Exit::Soon(leave_mode);
        }
    }

    /// Calls off an exit that was to leave the runs going, because one of them has failed to start.
    pub fn stay_if_detaching(&mut self) {
        if self.exit == Exit::Soon(LeaveMode::Detach) {
            self.exit = Exit::No;
        }
    }

    pub fn is_quitting(&self) -> bool {
        self.exit != Exit::No
    }

    /// Returns whether the event loop should end. During an exit, it also leaves the hubs.
    pub fn poll_exit(&mut self, terminal_is_lent: bool) -> bool {
        if self.exit == Exit::Soon(LeaveMode::Interrupt) {
            self.starts.cancel_waiting();
        }
        if let Exit::Soon(leave_mode) = self.exit
            && !self.jobs.is_busy()
            && self.starts.count() == 0
        {
            self.disconnect_all(leave_mode);
            return !self.jobs.is_busy() && !terminal_is_lent;
        }
        self.exit == Exit::Now
    }

    pub fn exit_state(self) -> ExitState {
        // The command line can report only on a run of the project that it was started in.
        let is_reported = self.is_in_home_project() && self.page.visible_run().is_some();
        match (self.startup.into_error(), self.page.run_screen.filter(|_| is_reported)) {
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
