//! Turns keys, pastes and mouse events into actions, and dispatches each action to its handler.

use crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::action::{Action, Scope};
use super::app::App;
use super::dialog::Dialog;
use super::guard::KeyGuard;
use super::keymap::Key;
use super::run::RunScreen;

/// Rows that one notch of the wheel moves.
const ROWS_PER_NOTCH: isize = 3;

impl App {
    pub fn on_input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.on_key(key),
            Event::Paste(text) => self.on_paste(&text),
            Event::Mouse(mouse) if !self.jobs.is_busy() => self.on_mouse(mouse),
            _ => {}
        }
    }

    /// The active scopes of the current screen, the most specific first.
    pub fn scopes(&self) -> &'static [Scope] {
        self.page.visible_run().map_or(self.page.home.scopes(), RunScreen::scopes)
    }

    /// The action that a key has in these scopes, or `None` if it has none or is text.
    pub fn action_of(&self, key: Key, scopes: &[Scope]) -> Option<Action> {
        let action = self.keymap.action(key, scopes)?;
        let is_text = scopes.contains(&Scope::Text) && key.is_text();
        // No task starts with `?` or `:`, so the empty task box lets those two through.
        let passes = self.dialogs.is_empty()
            && self.page.visible_run().is_none()
            && self.page.home.is_on_task()
            && self.page.home.is_blank()
            && matches!(action, Action::Help | Action::Palette);
        (!is_text || passes).then_some(action)
    }

    fn on_key(&mut self, event: KeyEvent) {
        let key = Key::from(event);
        if self.resolve_pending_key(event) {
            return;
        }
        let scopes = self.dialogs.top().map_or(self.scopes(), Dialog::scopes);
        let typing = scopes.contains(&Scope::Text);
        let action = self.action_of(key, scopes);
        if !self.jobs.is_busy() {
            self.toast.dismiss();
            self.dialogs.forget_submitted();
            if self.dialogs.is_empty() {
                self.startup.finish();
            }
        }
        if key.is_text() && !typing && self.dialogs.is_empty() {
            let is_prose_key = self.typing_guard.observe_key(action.is_none());
            // Any other letter restarts the ask's guard, so that a `y` in the middle of a word
            // never answers it.
            let concerns_ask = |action: Action| {
                action.spec().scope == Scope::Ask
                    || matches!(action, Action::Inbox | Action::DiffRun)
            };
            if is_prose_key || !action.is_some_and(concerns_ask) {
                self.disarm_ask();
            }
            if is_prose_key {
                let help = self.keymap.label(Action::Help);
                return self.toast.info(format!(
                    "No text box is open, so letters run commands; {help} lists them."
                ));
            }
        }
        let answers = action
            .is_some_and(|action| is_answer(action) && self.unavailable_reason(action).is_none());
        let is_delayed =
            key.is_text() && action.is_some_and(|action| self.is_delayed_on_board(action));
        let lends_terminal =
            key.is_text() && action.is_some_and(|action| self.would_lend_terminal(action));
        match (action, self.dialogs.top_mut()) {
            (Some(Action::Suspend), _) => self.terminal.suspend(),
            (Some(Action::Back | Action::Quit), None) if self.jobs.can_cancel() => {
                self.jobs.cancel()
            }
            (Some(Action::Quit), None) if self.jobs.is_busy() => self.ask_to_quit(),
            _ if self.jobs.is_busy() => {}
            (Some(action), Some(_)) => self.on_dialog_action(action),
            (None, Some(dialog)) => dialog.on_text_key(event),
            (Some(action), None) if answers => {
                self.answer(action, Some(key));
            }
            (Some(action), None) if is_delayed => self.delay_on_board(action, key),
            (Some(action), None) if lends_terminal => {
                // The rest of a sentence that is typed by mistake must not land in a shell.
                self.toast
                    .info(format!("{}. Another key now would cancel that.", action.spec().about));
                self.delay_key(key, "Not done", move |app| app.perform(action));
            }
            (Some(action), None) => self.perform(action),
            (None, None) if typing => self.on_composer_key(event),
            (None, None) => {}
        }
    }

    /// Whether the action would hand the terminal to a shell or to another program now.
    fn would_lend_terminal(&self, action: Action) -> bool {
        use Action::{OpenSession, Serve, TakeOver, TakeOverInEditor, Try};
        matches!(action, Try | Serve | TakeOver | TakeOverInEditor | OpenSession)
            && self.unavailable_reason(action).is_none()
    }

    fn on_composer_key(&mut self, event: KeyEvent) {
        match self.page.visible_run_mut() {
            Some(run_screen) => {
                run_screen.message_box.composer.on_key(event);
            }
            None => self.page.home.on_text_key(event),
        }
        self.refresh_attachments();
    }

    /// Makes the current ask ignore keys until it has been visible for a moment again.
    pub fn disarm_ask(&mut self) {
        if let Some(run_screen) = self.page.answering_screen() {
            run_screen.inbox.guard = KeyGuard::Unseen;
        }
    }

    fn on_paste(&mut self, text: &str) {
        self.cancel_pending_key();
        // A file that is dropped on a run's screen can only be meant for a message.
        if self.dialogs.is_empty()
            && self.page.visible_run().is_some()
            && self.scopes().contains(&Scope::Conversation)
            && self.project.dropped_files(text).is_some()
        {
            self.write_message();
        }
        let taken = match (self.dialogs.top_mut(), self.page.visible_run()) {
            (Some(dialog), _) => dialog.paste(text),
            (None, Some(run_screen)) if !run_screen.message_box.is_focused() => false,
            (None, None) if self.page.home.is_filtering() => {
                self.page.home.paste_into_filter(text);
                true
            }
            (None, _) => {
                if self.page.visible_run().is_none() {
                    self.page.home.focus_task();
                }
                self.page.composer_mut().paste(text, &self.project);
                self.refresh_attachments();
                true
            }
        };
        if !taken {
            self.toast.info("The paste was ignored: there is no text box open.");
        }
    }

    fn on_mouse(&mut self, MouseEvent { kind, column, row, .. }: MouseEvent) {
        let at = Position::new(column, row);
        let rows = match kind {
            MouseEventKind::ScrollDown => Some(ROWS_PER_NOTCH),
            MouseEventKind::ScrollUp => Some(-ROWS_PER_NOTCH),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return,
        };
        self.cancel_pending_key();
        match (self.dialogs.top_mut(), self.page.visible_run_mut(), rows) {
            (Some(Dialog::Pick(picker)), _, Some(rows)) => picker.scroll(rows.signum()),
            (Some(Dialog::Pick(picker)), _, None) => {
                picker.click(at);
            }
            (Some(dialog), _, _) => {
                if let Some((document, rows)) = dialog.document().zip(rows) {
                    document.scroll(rows);
                }
            }
            (None, Some(run_screen), Some(rows)) => run_screen.wheel(at, rows),
            (None, Some(run_screen), None) if run_screen.message_box.contains(at) => {
                self.write_message();
            }
            (None, Some(run_screen), None) => run_screen.click(at),
            (None, None, Some(rows)) => self.page.home.wheel(at, rows),
            (None, None, None) => {
                if self.page.home.click(at) {
                    self.perform(Action::Open);
                }
            }
        }
        self.load_hunks();
    }

    /// Why an action can't be done now. The footer and the palette leave such actions out.
    pub fn unavailable_reason(&self, action: Action) -> Option<&'static str> {
        match (self.page.visible_run(), action) {
            (_, Action::Warnings) if self.project.catalog.warnings().is_empty() => {
                Some("There are no warnings.")
            }
            (None, Action::CancelStart) => {
                self.starts.wait_reason().is_none().then_some("No run is waiting for a host.")
            }
            (Some(run_screen), Action::NextWaiting) => {
                let others = self.page.home.others_waiting(Some(&run_screen.session.key()));
                others.is_empty().then_some("No other run needs you.")
            }
            (None, Action::NextWaiting) => {
                self.page.home.next_waiting().is_none().then_some("No other run needs you.")
            }
            (Some(run_screen), _) => run_screen.unavailable_reason(action),
            (None, _) => self.page.home.unavailable_reason(action),
        }
    }

    pub fn perform(&mut self, action: Action) {
        if let Some(reason) = self.unavailable_reason(action) {
            return self.refuse(reason);
        }
        let is_taken = match self.page.visible_run() {
            Some(run_screen) => {
                run_screen.message_box.is_focused() && self.on_message_box_action(action)
            }
            None => self.on_home_action(action),
        };
        if !is_taken {
            self.dispatch(action);
        }
    }

    /// Carries out an action in the open run, even if the board is on screen.
    pub fn perform_in_run(&mut self, action: Action) {
        match self.page.run_screen.as_ref().and_then(|screen| screen.unavailable_reason(action)) {
            Some(reason) => self.refuse(reason),
            None => self.dispatch(action),
        }
    }

    fn refuse(&mut self, reason: &str) {
        if !reason.is_empty() {
            self.toast.info(reason);
        }
    }

    fn dispatch(&mut self, action: Action) {
        match action {
            _ if is_answer(action) => self.answer(action, None),
            Action::Step | Action::Continue | Action::Pause | Action::DispatchReady => {
                self.control_pace(action);
            }
            Action::Message => self.write_message(),
            Action::Interrupt => self.interrupt_agent(),
            Action::Fix => self.request_fix(),
            Action::PasteImage => self.paste_image(),
            Action::RemoveAttachment => self.remove_attachment(),

            Action::ApprovePlan => self.approve_plan(),
            Action::EditPlan => self.edit_plan(),
            Action::AnswerPlan => self.answer_plan(),
            Action::SetMode => self.pick_mode(),
            Action::MoveHeld => self.move_held_steps(),
            Action::ResetBreaker => self.pick_breaker(),
            Action::Breakpoints => self.pick_breakpoint(),
            Action::AddStep => self.add_step(),
            Action::UndoRewind => self.undo_rewind(),
            Action::StopRun => self.stop_run(),
            Action::Notices => self.show_notices(),
            Action::GoHome => self.show_home(),
            Action::NextWaiting => self.go_to_next_waiting(),

            Action::DiffRun => {
                // While steps conflict, the run has no single diff, so the conflict is shown
                // instead.
                let conflict = self.page.run_screen.as_ref().and_then(RunScreen::current_conflict);
                match (conflict.cloned(), &mut self.page.run_screen) {
                    (None, Some(run_screen)) if run_screen.has_open_race() => {
                        run_screen.show_race(None)
                    }
                    (conflict, _) => self.review(conflict),
                }
            }
            Action::DiffContestant => self.review_contestant(),
            Action::PickContestant => self.pick_contestant(),
            Action::Comment => self.comment(),
            Action::DeleteComment => self.delete_comment(),
            Action::SendComments => self.send_comments(),
            Action::AcceptFinding => self.accept_finding(),
            Action::DismissFinding => self.dismiss_finding(),
            Action::ToggleViewed => self.toggle_viewed(),
            Action::SinceLastLook => self.toggle_since_last_look(),
            Action::DropHunk => self.drop_hunk(),
            Action::DropFile => self.drop_file(),
            Action::EditLine => self.edit_line(),
            Action::Apply => self.apply(),
            Action::Commit => self.commit(),
            Action::PullRequest => self.open_pull_request(),
            Action::FixPullRequest => self.fix_pull_request(),
            Action::Rebase => self.rebase(),
            Action::Issues => self.pick_issues(),
            Action::UndoApply => self.undo_apply(),
            Action::Serve => self.serve_result(),
            Action::Try => self.try_result(),
            Action::FollowUp => self.follow_up(),
            Action::EditFile => self.edit_shown_file(),

            Action::Palette => self.palette(),
            Action::Help => self.help(),
            Action::Hub => self.prompt_for_request(),
            Action::Backend => self.pick_backend(Box::new(|_| {})),
            Action::TaskOptions => self.pick_task_options(),
            Action::CancelStart => self.starts.cancel_waiting(),
            Action::Pace => self.pick_pace(),
            Action::NextPace => self.next_pace(),
            Action::Theme => self.pick_theme(),
            Action::Mouse => self.switch_mouse(),
            Action::Stats => self.show_stats(),
            Action::Sandbox => self.show_sandbox(),
            Action::Setup => self.ensure_trusted(None, |app| app.set_up_project(|_| {})),
            Action::Warnings => self.show_warnings(),
            Action::Suspend => self.terminal.suspend(),
            Action::Quit => self.ask_to_quit(),

            _ => {
                match self.page.run_screen.as_mut().map(|run_screen| run_screen.navigate(action)) {
                    None => {}
                    Some(true) => self.load_hunks(),
                    Some(false) if action == Action::Back => self.back_to_home(),
                    Some(false) if action.spec().scope == Scope::Step => self.act_on_step(action),
                    Some(false) => self.act_on_document(action),
                }
            }
        }
    }
}

fn is_answer(action: Action) -> bool {
    matches!(action, Action::Yes | Action::No | Action::Always | Action::Explain | Action::Choose)
}
