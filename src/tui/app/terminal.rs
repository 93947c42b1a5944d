//! Operations on the terminal. They are queued, because the event loop owns the terminal.

use std::collections::VecDeque;

use super::Job;

/// An operation that the event loop carries out on the terminal.
pub enum TerminalRequest {
    Alert(String),
    Copy(String),
    Mouse(bool),
    Suspend,
    /// Gives the terminal to a job, such as an editor, until the job ends.
    Lend(Job),
}

/// The queue of operations on the terminal, and the mouse setting that they lead to.
pub struct TerminalRequests {
    queue: VecDeque<TerminalRequest>,
    is_mouse_on: bool,
}

impl TerminalRequests {
    pub fn new(is_mouse_on: bool) -> Self {
        Self { queue: VecDeque::new(), is_mouse_on }
    }

    /// Rings the bell and sends a desktop notification, as far as the config allows.
    pub fn alert(&mut self, text: String) {
        self.queue.push_back(TerminalRequest::Alert(text));
    }

    /// Copies text to the clipboard through the terminal.
    pub fn copy(&mut self, text: String) {
        self.queue.push_back(TerminalRequest::Copy(text));
    }

    /// Suspends the app to the shell.
    pub fn suspend(&mut self) {
        self.queue.push_back(TerminalRequest::Suspend);
    }

    pub(super) fn lend(&mut self, job: Job) {
        self.queue.push_back(TerminalRequest::Lend(job));
    }

    pub fn is_mouse_on(&self) -> bool {
        self.is_mouse_on
    }

    pub fn toggle_mouse(&mut self) {
        self.is_mouse_on = !self.is_mouse_on;
        self.queue.push_back(TerminalRequest::Mouse(self.is_mouse_on));
    }

    /// Removes and returns the oldest request.
    pub fn pop(&mut self) -> Option<TerminalRequest> {
        self.queue.pop_front()
    }
}
