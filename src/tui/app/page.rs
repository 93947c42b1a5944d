//! Which screen is visible, and which runs the app is connected to.

use std::collections::BTreeMap;

use super::attached::{AttachedRuns, RunNotice};
use crate::board::RunKey;
use crate::hub::Update;
use crate::project::Project;
use crate::tui::composer::Composer;
use crate::tui::home::Home;
use crate::tui::run::{MessageBox, RunScreen, Session};

/// The two screens, of which one is visible at a time.
pub struct Page {
    pub home: Home,
    /// The screen of the open run, which every command on a run acts on.
    pub run_screen: Option<RunScreen>,
    pub visibility: Visibility,
    pub attached: AttachedRuns,
    /// The run that was opened last. The drafts of dialogs belong to it.
    last_opened: Option<RunKey>,
    /// The message boxes of the runs that were open before, so that their drafts are not lost.
    message_boxes: BTreeMap<RunKey, MessageBox>,
}

/// Whether the open run's screen is shown in place of the board.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Shown,
    /// The run is open only for a command that was given on the board, which stays on screen.
    Hidden,
}

/// Something that has happened in a run or on the board.
pub enum PageEvent {
    /// An update from the open run's hub, or `None` if that hub has ended.
    Update(Option<Update>),
    BoardChanged,
    PreviewChanged,
    Notice(RunNotice),
}

impl Page {
    pub fn new(project: &Project) -> Self {
        Self {
            home: Home::new(project),
            run_screen: None,
            visibility: Visibility::Shown,
            attached: AttachedRuns::default(),
            last_opened: None,
            message_boxes: BTreeMap::new(),
        }
    }

    /// Opens a run's screen, with the draft that its message box had when it was last open. Returns
    /// whether it is another run than the one that was opened last.
    pub fn open_run(&mut self, mut run_screen: RunScreen, visibility: Visibility) -> bool {
        self.close_run();
        let key = run_screen.session.key();
        // The earlier connection closes only now, so that the run is never without an operator.
        if let Some(earlier) = self.attached.remove(&key) {
            run_screen.session.is_controlled_here |= earlier.is_controlled_here;
        }
        if let Some(message_box) = self.message_boxes.remove(&key) {
            run_screen.message_box = message_box;
        }
        self.run_screen = Some(run_screen);
        self.visibility = visibility;
        self.last_opened.replace(key.clone()) != Some(key)
    }

    /// Closes the run's screen, and returns its run if one was open. The app stays attached to a run
    /// that is active.
    pub fn close_run(&mut self) -> Option<RunKey> {
        let RunScreen { session, mut message_box, .. } = self.run_screen.take()?;
        let key = session.key();
        message_box.put_back_unconfirmed();
        self.message_boxes.insert(key.clone(), message_box);
        self.attached.keep(session);
        Some(key)
    }

    /// The run's screen, unless the board is visible.
    pub fn visible_run(&self) -> Option<&RunScreen> {
        self.run_screen.as_ref().filter(|_| self.visibility == Visibility::Shown)
    }

    pub fn visible_run_mut(&mut self) -> Option<&mut RunScreen> {
        self.run_screen.as_mut().filter(|_| self.visibility == Visibility::Shown)
    }

    /// The screen whose ask the keys would answer: the visible run's, or else the preview of the
    /// selected run while the board's list has the focus.
    pub fn answering_screen(&mut self) -> Option<&mut RunScreen> {
        if self.visible_run().is_some() {
            self.run_screen.as_mut()
        } else if self.home.is_on_runs() {
            self.home.selected_screen_mut()
        } else {
            None
        }
    }

    /// The sessions of the active runs that the app is attached to, starting with the open one.
    pub fn active_sessions(&self) -> impl Iterator<Item = &Session> {
        let open = self.run_screen.iter().map(|run_screen| &run_screen.session);
        open.chain(self.attached.sessions()).filter(|session| session.is_active())
    }

    /// The composer of the visible screen: the message box of a run, or else the task box.
    pub fn composer(&self) -> &Composer {
        match self.visible_run() {
            Some(run_screen) => &run_screen.message_box.composer,
            None => &self.home.task.composer,
        }
    }

    pub fn composer_mut(&mut self) -> &mut Composer {
        match (&mut self.run_screen, self.visibility) {
            (Some(run_screen), Visibility::Shown) => &mut run_screen.message_box.composer,
            (Some(_), Visibility::Hidden) | (None, _) => &mut self.home.task.composer,
        }
    }

    /// The run's screen, if its message box has the focus.
    pub fn writing_message(&self) -> Option<&RunScreen> {
        self.visible_run().filter(|run_screen| run_screen.message_box.is_focused())
    }

    /// Waits for something to happen in a run or on the board. It is safe to cancel.
    pub async fn next_event(&mut self) -> PageEvent {
        let open_run = async {
            match &mut self.run_screen {
                Some(run_screen) => run_screen.session.next_update().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            update = open_run => PageEvent::Update(update),
            () = self.home.board.changed() => PageEvent::BoardChanged,
            () = self.home.preview.changed() => PageEvent::PreviewChanged,
            notice = self.attached.next_notice() => PageEvent::Notice(notice),
        }
    }
}
