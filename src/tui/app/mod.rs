//! The state that all screens share. [`App`] holds the project and the settings, and one part for
//! each concern, such as the background jobs or the open dialogs.

mod jobs;
mod startup;
mod terminal;
mod toast;

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::time::Instant;

pub use self::jobs::Job;
use self::jobs::Jobs;
use self::startup::Startup;
pub use self::terminal::TerminalRequest;
use self::terminal::TerminalRequests;
use self::toast::Toast;
use super::composer::Composer;
use super::dialog::Dialogs;
use super::home::Home;
use super::keymap::Keymap;
use super::run::{MessageBox, RunScreen};
use super::typing::TypingGuard;
use super::view::{Appearance, SPINNER_INTERVAL, Terminal, Theme};
use super::{ExitState, InitialScreen};
use crate::hub::Update;
use crate::project::{Project, RunOptions};
use crate::store::RunId;

/// A function that receives a dialog's answer.
pub type Callback<T> = Box<dyn FnOnce(&mut App, T)>;
/// A function that runs on the app once a job or a dialog has finished.
pub type Continuation = Box<dyn FnOnce(&mut App)>;

/// The two screens, of which one is visible at a time.
pub struct Page {
    pub home: Home,
    /// The screen of the open run, which is shown instead of the home screen.
    pub run_screen: Option<RunScreen>,
    /// The message boxes of the runs that were open before, so that their drafts are not lost.
    message_boxes: BTreeMap<RunId, MessageBox>,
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
    theme_name: String,

    pub page: Page,
    pub dialogs: Dialogs,
    pub toast: Toast,
    pub typing_guard: TypingGuard,
    pub jobs: Jobs,
    pub terminal: TerminalRequests,
    pub startup: Startup,
    exit: Exit,
}

impl Page {
    /// Shows a run's screen, with the draft that its message box had when it was last open.
    pub fn open_run(&mut self, mut run_screen: RunScreen) {
        self.close_run();
        if let Some(message_box) = self.message_boxes.remove(&run_screen.session.id) {
            run_screen.message_box = message_box;
        }
        self.run_screen = Some(run_screen);
    }

    /// Closes the run's screen, and returns whether one was open.
    pub fn close_run(&mut self) -> bool {
        let Some(RunScreen { session, mut message_box, .. }) = self.run_screen.take() else {
            return false;
        };
        message_box.put_back_unconfirmed();
        self.message_boxes.insert(session.id, message_box);
        true
    }

    /// The composer of the visible screen: the message box of a run, or else the task box.
    pub fn composer(&self) -> &Composer {
        match &self.run_screen {
            Some(run_screen) => &run_screen.message_box.composer,
            None => &self.home.task.composer,
        }
    }

    pub fn composer_mut(&mut self) -> &mut Composer {
        match &mut self.run_screen {
            Some(run_screen) => &mut run_screen.message_box.composer,
            None => &mut self.home.task.composer,
        }
    }

    /// The run's screen, if its message box has the focus.
    pub fn writing_message(&self) -> Option<&RunScreen> {
        self.run_screen.as_ref().filter(|run_screen| run_screen.message_box.is_focused())
    }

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
            theme_name: String::new(),
            page: Page {
                home: Home::new(&project.catalog),
                run_screen: None,
                message_boxes: BTreeMap::new(),
            },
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
        let run_screen = self.page.run_screen.as_ref();
        let is_animating =
            self.jobs.is_busy() || run_screen.is_some_and(|screen| screen.session.is_working());
        let times = [
            is_animating.then(|| Instant::now() + SPINNER_INTERVAL),
            self.toast.expires(),
            self.dialogs.top().and_then(|dialog| dialog.guard().due()),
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

    pub fn is_quitting(&self) -> bool {
        self.exit != Exit::No
    }

    /// Returns whether the event loop should end. During an exit, it also disconnects from the hub.
    pub fn poll_exit(&mut self, terminal_is_lent: bool) -> bool {
        if let Exit::Soon(leave_mode) = self.exit
            && !self.jobs.is_busy()
        {
            self.disconnect(leave_mode, |_| {});
            return !self.jobs.is_busy() && !terminal_is_lent;
        }
        self.exit == Exit::Now
    }

    pub fn exit_state(self) -> ExitState {
        match (self.startup.into_error(), self.page.run_screen) {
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
