//! The box under the transcripts in which the operator writes to an agent.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::Line;

use super::{Focus, Mode, RunScreen};
use crate::engine::{OperatorCommand, Step, StepId, StepOperation};
use crate::tui::action::Action;
use crate::tui::composer::{Composer, Draft};
use crate::tui::hints::Hint;
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Panel, Tone};

const BORDER_ROWS: u16 = 2;
/// The columns that the border and the padding take on each side.
const SIDE_COLUMNS: u16 = 2;
/// In a lower pane, the box is drawn only while it has the focus.
const MIN_PANE_HEIGHT: u16 = 12;
/// The most rows that a draft takes while the box doesn't have the focus.
const MAX_UNFOCUSED_ROWS: u16 = 2;

/// The message that is being written, and those that the hub has yet to accept.
pub struct MessageBox {
    pub composer: Composer,
    state: State,
    /// The messages that are on their way to the hub, oldest first.
    unconfirmed: Vec<(OperatorCommand, Draft)>,
    /// Where the box was last drawn.
    area: Rect,
}

#[derive(Clone, Copy)]
enum State {
    Unfocused,
    /// The message goes to this step's conversation, whatever the run does meanwhile.
    Focused(StepId),
}

impl Default for MessageBox {
    fn default() -> Self {
        Self {
            composer: Composer::new(""),
            state: State::Unfocused,
            unconfirmed: Vec::new(),
            area: Rect::default(),
        }
    }
}

impl MessageBox {
    /// The step that the box is addressed to, while it has the focus.
    pub fn addressed_step(&self) -> Option<StepId> {
        match self.state {
            State::Focused(step) => Some(step),
            State::Unfocused => None,
        }
    }

    pub fn is_focused(&self) -> bool {
        self.addressed_step().is_some()
    }

    pub fn contains(&self, at: Position) -> bool {
        self.area.contains(at)
    }

    /// Gives up the focus, and keeps the draft.
    pub fn leave(&mut self) {
        self.state = State::Unfocused;
        self.composer.completions.dismiss();
    }

    /// Empties the box, and keeps its content until the hub has replied to `command`.
    pub fn record_sent(&mut self, command: OperatorCommand) {
        self.unconfirmed.push((command, self.composer.take()));
        self.leave();
    }

    /// Forgets a message that the hub has accepted, and returns whether it came from this box.
    pub fn on_accepted(&mut self, command: &OperatorCommand) -> bool {
        self.take_unconfirmed(command).is_some()
    }

    /// Puts a refused message back into the box, if it came from there.
    pub fn on_refused(&mut self, command: &OperatorCommand) {
        if let Some(draft) = self.take_unconfirmed(command) {
            self.composer.put_back(draft);
        }
    }

    /// Puts back every message that is on its way, because no hub is there to reply.
    pub fn put_back_unconfirmed(&mut self) {
        while let Some((_, draft)) = self.unconfirmed.pop() {
            self.composer.put_back(draft);
        }
    }

    pub(super) fn begin_frame(&mut self) {
        self.area = Rect::default();
    }

    fn take_unconfirmed(&mut self, command: &OperatorCommand) -> Option<Draft> {
        let index = self.unconfirmed.iter().position(|(sent, _)| sent == command)?;
        Some(self.unconfirmed.remove(index).1)
    }
}

impl RunScreen {
    /// The step that a message would reach now: that of the selected agent, or else of the lead.
    pub fn recipient(&self) -> Option<&Step> {
        let run = self.session.run();
        let takes_messages =
            |step: &&Step| run.check_operation(step.id, StepOperation::Message).is_ok();
        let step = match self.message_box.state {
            State::Focused(step) => run.step(step),
            State::Unfocused if self.shows_result() => None,
            State::Unfocused => self.selected().filter(takes_messages),
        };
        step.map(|step| run.recipient(step)).or_else(|| run.lead())
    }

    /// Gives the message box the focus, and makes sure that the transcripts are visible with it.
    pub fn focus_message_box(&mut self, recipient: StepId) {
        self.mode = Mode::Overview;
        if !self.pane_areas.iter().any(|(_, pane, _)| *pane == Focus::Agent) {
            self.focus = Focus::Agent;
        } else if self.focus == Focus::Files {
            self.focus = Focus::Steps;
        }
        // The recipient is the newest step of its conversation, so its pane shows all of that.
        if self.selected().is_some_and(|step| step.agent().is_some()) {
            self.steps.select(recipient);
        }
        self.message_box.state = State::Focused(recipient);
    }

    /// The footer's hints while the message box has the focus.
    pub fn message_box_hints(&self, keymap: &Keymap) -> Vec<Hint> {
        let is_working = self.recipient().is_some_and(Step::is_running);
        let is_blank = self.message_box.composer.is_blank();
        let interrupt = if is_blank { "interrupt" } else { "interrupt and send" };
        let hints = [
            Some((Action::Submit, "send")),
            is_working.then_some((Action::InterruptAndSend, interrupt)),
            Some((Action::Back, "leave")),
            Some((Action::RemoveAttachment, "remove file")),
            Some((Action::EditMessage, "edit earlier")),
            Some((Action::PasteImage, "paste image")),
            Some((Action::Newline, "new line")),
            Some((Action::Editor, "editor")),
            Some((Action::ScrollUp, "scroll")),
        ];
        (hints.into_iter().flatten())
            .filter(|(action, _)| self.unavailable_reason(*action).is_none())
            .map(|(action, word)| Hint::new(keymap, action, word))
            .collect()
    }

    /// The rows that the box takes at the bottom of `pane`. It takes at most half of them.
    pub(super) fn message_box_height(&self, pane: Rect, appearance: &Appearance) -> u16 {
        let width = pane.width.saturating_sub(2 * SIDE_COLUMNS);
        let rows = self.message_box.composer.height(width, appearance);
        if self.message_box.is_focused() {
            (rows + BORDER_ROWS).min((pane.height / 2).max(1 + BORDER_ROWS))
        } else if pane.height >= MIN_PANE_HEIGHT && self.recipient().is_some() {
            rows.min(MAX_UNFOCUSED_ROWS) + BORDER_ROWS
        } else {
            0
        }
    }

    /// Draws the box in `area`, and its completions over the bottom of `transcripts`.
    pub(super) fn draw_message_box(
        &mut self,
        buf: &mut Buffer,
        [transcripts, area]: [Rect; 2],
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let Some(recipient) = self.recipient() else { return };
        let name = self.session.scene(appearance).name(recipient);
        let focused = self.message_box.is_focused();
        let mut panel = Panel::new(Line::from(vec!["Message to ".into(), name])).focused(focused);
        if !focused {
            let key = appearance.span(Tone::Key, keymap.label(Action::Message));
            panel = panel.right(vec![key, " write".into()]);
        }
        let inner = panel.draw(buf, area, appearance).inner(Margin::new(1, 0));
        self.message_box.area = area;
        let composer = &mut self.message_box.composer;
        composer.draw(buf, inner, focused, appearance);

        let size = composer.completions.size();
        let top = area.y.saturating_sub(size.height);
        let popup = Rect::from((Position::new(area.x, top), size)).intersection(transcripts);
        composer.completions.draw(buf, popup, focused, appearance);
    }
}
