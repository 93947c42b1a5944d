//! Lets the operator override a consensus loop's mode or an agent's circuit breaker.

use crate::engine::OperatorCommand;
use crate::text::count;
use crate::tui::app::App;
use crate::tui::dialog::{Item, Picker};

impl App {
    pub fn pick_mode(&mut self) {
        let Some(run) = self.run() else { return };
        let modes = run.consensus.settings.iter().flat_map(|terms| terms.modes.values());
        let mut modes: Vec<_> = modes.filter(|mode| run.mode_named(&mode.name).is_ok()).collect();
        modes.sort_by(|a, b| a.threshold.total_cmp(&b.threshold));
        let items = modes.into_iter().map(|mode| {
            let about = format!(
                "{} from {}, in {}",
                mode.threshold,
                count(mode.validators, "validator"),
                count(mode.iterations, "iteration")
            );
            let command = OperatorCommand::SetMode { mode: mode.name.clone() };
            Item::new(&mode.name, about, |app| app.send(command))
        });
        let picker = Picker::new("Mode", items.collect::<Vec<_>>())
            .note("Your choice is recorded as an override.")
            .starting_at(run.mode().map_or("", |mode| &mode.name));
        self.dialogs.open(picker);
    }

    pub fn pick_breaker(&mut self) {
        let Some(session) = self.session() else { return };
        let tripped =
            session.run().circuits.iter().filter(|(_, circuit)| !circuit.failures.is_empty());
        let items = tripped.map(|(agent, circuit)| {
            let reset = OperatorCommand::ResetBreaker { agent: agent.clone() };
            Item::new(agent, count(circuit.failures.len(), "failure"), |app| app.send(reset))
        });
        self.dialogs.open(Picker::new("Close the breaker of", items.collect::<Vec<_>>()));
    }
}
