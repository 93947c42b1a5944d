//! Decides whether a failure is shown in the app or becomes the command's error.

use crate::project;
use crate::tui::InitialScreen;

/// The progress of opening the run that the command line asked for. While that is pending, a
/// failure closes the app and becomes the command's error. Later failures are shown on screen.
#[derive(Default)]
pub struct Startup(State);

#[derive(Default)]
enum State {
    Pending,
    #[default]
    Finished,
    Failed(project::Error),
}

impl Startup {
    pub fn new(initial_screen: &InitialScreen) -> Self {
        Self(match initial_screen {
            InitialScreen::Home => State::Finished,
            InitialScreen::New(_) | InitialScreen::Resume { .. } | InitialScreen::Attach(_) => {
                State::Pending
            }
        })
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.0, State::Pending)
    }

    /// Records that the run has opened, or that the operator has moved on to something else.
    pub fn finish(&mut self) {
        if self.is_pending() {
            self.0 = State::Finished;
        }
    }

    pub fn fail(&mut self, error: project::Error) {
        self.0 = State::Failed(error);
    }

    /// The error that the command should end with, if the run could not be opened.
    pub fn into_error(self) -> Option<project::Error> {
        match self.0 {
            State::Failed(error) => Some(error),
            State::Pending | State::Finished => None,
        }
    }
}
