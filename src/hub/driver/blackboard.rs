//! Reads and watches the files that a team's blackboard stages declare.

use std::sync::Arc;

use tokio::sync::watch;

use crate::engine::{Input, Team};
use crate::project::run_context::RunContext;
use crate::watch::Watch;

/// The declared files of a run's blackboard, as the hub's event loop sees them.
pub(super) struct BlackboardReader {
    context: Arc<RunContext>,
    files: Vec<String>,
    watch: Option<Watch>,
    /// How many running tool calls may write something that the hub will revert.
    foreign_writes: watch::Receiver<usize>,
}

impl BlackboardReader {
    pub fn new(context: Arc<RunContext>, team: &Team) -> Self {
        Self {
            files: team.blackboard_files().into_iter().map(str::to_owned).collect(),
            watch: None,
            foreign_writes: context.foreign_writes.subscribe(),
            context,
        }
    }

    /// Starts to watch the files, if there are any. The error is a notice for the operator.
    pub fn start_watching(&mut self) -> Result<(), String> {
        if !self.files.is_empty() {
            let folder = self.context.blackboard();
            self.watch = Some(Watch::new(vec![folder.clone()]).map_err(|cause| {
                let folder = folder.display();
                format!("can't watch {folder}, so your edits are noticed when a step ends: {cause}")
            })?);
        }
        Ok(())
    }

    /// Waits until the files are worth reading again. It is safe to cancel.
    pub async fn changed(&mut self) {
        let Some(watch) = &mut self.watch else { return std::future::pending().await };
        tokio::select! {
            _ = watch.next() => {}
            Ok(()) = self.foreign_writes.changed() => {}
        }
    }

    /// Reads the files, and returns the inputs that tell the engine what they hold.
    pub fn read(&self) -> Vec<Input> {
        if self.files.is_empty() {
            return Vec::new();
        }
        let RunContext { project, run, secrets, .. } = &*self.context;
        // While the count is borrowed it can't change, so it applies to the texts that are read.
        let foreign_writes = self.foreign_writes.borrow();
        let read_file = |file: &String| {
            Some((file.clone(), secrets.redact(project.layout.read_blackboard_file(run, file)?)))
        };
        vec![
            Input::BlackboardRead(self.files.iter().filter_map(read_file).collect()),
            Input::BlackboardUnsettled(*foreign_writes > 0),
        ]
    }
}
