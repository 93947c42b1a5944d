//! Comparing the contestants of a race, and picking its winner.

use super::rewind::consequences;
use crate::engine::OperatorCommand;
use crate::engine::patterns::race::Contestant;
use crate::project::review::DiffTarget;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;
use crate::tui::run::Mode;

impl App {
    pub fn review_contestant(&mut self) {
        if let Some(contestant) = self.selected_contestant() {
            self.review_target(DiffTarget::Contestant(contestant.letter, contestant.first.id));
        }
    }

    pub fn pick_contestant(&mut self) {
        let Some((run, selected)) = self.run().zip(self.selected_contestant()) else { return };
        let (letter, contestant) = (selected.letter, selected.first.id);
        let text = match run.check_pick(contestant).map(|race| race.keep_step()) {
            Err(refusal) => return self.toast.error(refusal),
            Ok(None) => {
                "The race ends. The other contestants stop, and no judge is asked.".to_owned()
            }
            Ok(Some(keep)) if run.plan_rewind(keep.id).dropped.is_empty() => {
                format!("The work of {letter} becomes the run's result. You can pick again.")
            }
            Ok(Some(keep)) => format!(
                "The work of {letter} becomes the run's result. This is a rewind, which you can undo.\n\n{}",
                consequences(run, keep.id)
            ),
        };
        let send = move |app: &mut Self| app.send(OperatorCommand::Pick { contestant });
        self.dialogs.open(Confirm::new(format!("Pick {letter}?"), &text, "pick it", send));
    }

    fn selected_contestant(&self) -> Option<Contestant<'_>> {
        let run_screen = self.page.run_screen.as_ref()?;
        let Mode::Race(view) = &run_screen.mode else { return None };
        view.selected(run_screen.session.run())
    }
}
