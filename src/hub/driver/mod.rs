//! The hub's event loop. It passes inputs to the engine, commits the resulting events to the
//! journal, and only then performs the effects.

mod admission;
mod blackboard;
mod calls;
mod effects;

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::{OptionFuture, join};
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tracing::Instrument as _;

use self::blackboard::BlackboardReader;
pub(super) use self::calls::expand_slash_command;
use self::effects::AttemptHandle;
use super::ipc::first_client::{FirstClient, HubLifetime};
use super::ipc::server::{ClientMessage, Server};
use super::observers::artifacts;
use super::observers::board::BoardPublisher;
use super::observers::consensus::ConsensusPublisher;
use super::observers::hooks::Hooks;
use super::observers::trace::Tracer;
use super::{Update, queue};
use crate::engine::{
    AttemptResult, CommandError, Effect, Engine, EngineOutput, Input, OperatorCommand, RunSettings,
    StepId, StepUpdate, StopReason,
};
use crate::executor::{WorkerMessage, checkout};
use crate::project::run_context::RunContext;
use crate::project::{Error, Result, RunOptions};
use crate::store::{JournalWriter, QueuePlace, RunLock, StateFiles};
use crate::turn::{Access, Activity, Failure};

/// How long streamed text, its cost, the state files and the run's progress may wait to be written.
pub(super) const FLUSH_AFTER: Duration = Duration::from_millis(250);
/// How many worker messages can be queued before attempts have to wait. It is also the most that
/// one batch takes.
const WORKER_QUEUE_SIZE: usize = 256;
/// The longest single sleep. The monotonic clock stops while a laptop is suspended, so a long wait
/// is split into parts.
const MAX_SLEEP: Duration = Duration::from_secs(30);

/// How long a hub that is ending waits for a collector to take the last spans: if a command waits
/// for the hub, and if nobody does.
const TRACE_TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

/// The settings that resuming the run would apply, and the operator's flags that they came from.
pub(super) struct ResumeSettings {
    pub options: RunOptions,
    pub settings: RunSettings,
}

/// The state in which a hub finds its run.
pub(super) enum Opening {
    New,
    /// The run is stopped, after recovering it if its hub has died. If `mode` is given, its
    /// consensus loops are switched to that.
    Stored {
        mode: Option<String>,
    },
    /// The run lost its hub while it waited in the queue, and goes on waiting.
    Queued,
    /// The run lost its hub with its pod, and goes on without stopping.
    Continued,
}

/// Owns a run's engine and journal writer, and connects them to its clients and running attempts.
pub(super) struct Driver {
    engine: Engine,
    writer: JournalWriter,
    /// Held by a run that works in place.
    project_lock: Option<RunLock>,
    context: Arc<RunContext>,
    resume: ResumeSettings,
    state_files: StateFiles,
    board: BoardPublisher,
    blackboard: BlackboardReader,
    publisher: ConsensusPublisher,
    attempts: HashMap<StepId, AttemptHandle>,
    /// Attempts that are waiting until their earlier messages are on disk.
    barriers: Vec<oneshot::Sender<()>>,
    flush_at: Option<Instant>,
    worker_sender: mpsc::Sender<WorkerMessage>,
    server: Server,
    hooks: Hooks,
    /// `None` unless the environment asks for traces.
    tracer: Option<Tracer>,
    is_in_background: bool,
    /// Whether this hub has started an attempt.
    has_worked: bool,
    queue_place: QueuePlace,
    /// Notified when a run that kept this one waiting has moved on.
    queue_changed: Arc<Notify>,
    /// Whether the queue has changed since this run was last denied a slot.
    may_have_slot: bool,
    /// The answers to tool calls that are withheld, because the run has to wait for a slot first.
    deferred_permits: Vec<Effect>,
}

impl Driver {
    /// Starts the event loop on its own thread.
    pub fn spawn(
        mut engine: Engine,
        writer: JournalWriter,
        context: Arc<RunContext>,
        resume: ResumeSettings,
        server: Server,
        first_client: FirstClient,
        opening: Opening,
    ) -> Result<JoinHandle<()>> {
        let span = tracing::info_span!("run", id = %context.run);
        let _entered = span.enter();
        let (worker_sender, worker_receiver) = mpsc::channel(WORKER_QUEUE_SIZE);
        let in_place = engine.run().workspace.is_in_place();
        let project_lock = in_place.then(|| context.project.layout.lock_project()).transpose()?;
        let weak_sender = worker_sender.downgrade();
        let warn = move |warning: String| {
            if let Some(sender) = weak_sender.upgrade() {
                let _ = sender.try_send(WorkerMessage::Input(Input::Notice(warning)));
            }
        };
        let publisher = ConsensusPublisher::new(&context, engine.run(), warn.clone());
        let config = &context.project.catalog.config;
        let tracer =
            Tracer::new(&context.run, engine.run(), writer.journal(), config, move |warning| {
                // A notice is dropped once the run has stopped, so the log gets the warning too.
                tracing::warn!("{warning}");
                warn(warning);
            })
            .unwrap_or_else(|notice| {
                if !engine.run().notices.contains(&notice) {
                    let _ = engine.handle(Input::Notice(notice), engine.run().updated);
                }
                None
            });
        let mut driver = Self {
            tracer,
            blackboard: BlackboardReader::new(context.clone(), &engine.run().team),
            board: BoardPublisher::new(&context, engine.run(), writer.journal()),
            engine,
            writer,
            project_lock,
            hooks: Hooks::new(
                context.clone(),
                server.sender.clone(),
                matches!(opening, Opening::Continued),
            ),
            is_in_background: matches!(first_client.lifetime, HubLifetime::Background { .. }),
            queue_place: QueuePlace::new(&context.project.layout, &context.run),
            queue_changed: Arc::default(),
            has_worked: false,
            may_have_slot: false,
            deferred_permits: Vec::new(),
            context,
            resume,
            state_files: StateFiles::default(),
            publisher,
            attempts: HashMap::new(),
            barriers: Vec::new(),
            flush_at: None,
            worker_sender,
            server,
        };
        match opening {
            Opening::New => {}
            Opening::Stored { mode } => {
                // Use the time of the last event, so that the time without a hub counts against no
                // budget.
                let interrupt = Input::Command(OperatorCommand::Interrupt);
                let _ = driver.engine.handle(interrupt, driver.engine.run().updated);
                driver.recover()?;
                if let Some(mode) = mode {
                    driver
                        .try_handle_input(Input::Command(OperatorCommand::SetMode { mode }))
                        .map_err(|error| Error::Usage(error.to_string()))?;
                }
            }
            Opening::Queued => driver.handle_input(Input::Tick),
            Opening::Continued => {
                driver.recover()?;
                driver.handle_input(Input::Tick);
            }
        }
        driver.drain_output()?;
        let subscription = driver.server.subscribe(driver.engine.run().seq);
        driver.server.add_first_client(first_client, subscription).map_err(Error::Connection)?;
        let runtime = Handle::current();
        let serving = driver.serve(worker_receiver).instrument(span.clone());
        let serve = move || runtime.block_on(serving);
        std::thread::Builder::new().name("hub".to_owned()).spawn(serve).map_err(Error::Thread)
    }

    /// Ends the attempts that were running when an earlier hub died, and keeps the files that they
    /// wrote.
    fn recover(&mut self) -> Result<()> {
        for step in self.engine.run().running.clone() {
            let run = self.engine.run();
            let writes = run.agent_of(&run[step]).is_some_and(|role| role.access == Access::Write)
                || (run[step].spec.kind.is_command() && run.workspace.is_in_place());
            let files = checkout::recover(&self.context, &run[step], writes)?;
            let outcome = AttemptResult::Failed(Failure::Cancelled);
            let update = Input::Step(step, StepUpdate::Finished { outcome, files });
            let update = self.context.secrets.redact_input(update);
            let _ = self.engine.handle(update, self.engine.run().updated);
        }
        self.drain_output()
    }

    async fn serve(mut self, mut worker_receiver: mpsc::Receiver<WorkerMessage>) {
        if let Err(cause) = self.run_while_wanted(&mut worker_receiver).await {
            tracing::error!("the hub can't go on: {cause}");
            self.server.report_fatal_error(&cause.to_string());
        }
        if !self.stays_queued() {
            self.queue_place.leave();
        }
        // A hub that was interrupted starts no others, because the machine may be shutting down.
        let has_run_ended = self.has_worked
            && !(self.is_in_background && self.server.is_shutting_down)
            && !matches!(self.engine.run().stop(), None | Some(StopReason::Interrupted));
        // Nothing more can be recorded, so all attempts must stop. The next hub recovers their
        // work.
        let Self { attempts, worker_sender: sender, mut server, .. } = self;
        server.stop_listening();
        for attempt in attempts.into_values() {
            attempt.cancel.cancel();
        }
        drop((sender, self.barriers));
        while worker_receiver.recv().await.is_some() {}
        // Release the run first, so that a client which sees its connection close can start a new
        // hub.
        drop((self.publisher, self.project_lock, self.queue_place, self.writer));
        if has_run_ended {
            for problem in queue::restart_lost_processes(&self.context.project) {
                tracing::warn!("{problem}");
            }
        }
        let [in_foreground, in_background] = TRACE_TIMEOUTS;
        let timeout = if self.is_in_background { in_background } else { in_foreground };
        let last_spans = OptionFuture::from(self.tracer.map(|tracer| tracer.finish(timeout)));
        server.close(join(self.hooks.finish(), last_spans).map(drop)).await;
    }

    async fn run_while_wanted(
        &mut self,
        worker_receiver: &mut mpsc::Receiver<WorkerMessage>,
    ) -> Result<()> {
        let mut batch = Vec::new();
        self.update_presence()?;
        if let Err(notice) = self.blackboard.start_watching() {
            self.handle_input(Input::Notice(notice));
        }
        while self.server.is_wanted() || !self.engine.is_idle() {
            self.server.drop_departed_clients();
            let run = self.engine.run();
            let deadline = [run.next_deadline(), run.next_lapse(), self.engine.next_time_limit()]
                .into_iter()
                .flatten()
                .min()
                .map(|at| {
                    let left = Timestamp::now().duration_until(at);
                    Instant::now() + Duration::try_from(left).unwrap_or_default().min(MAX_SLEEP)
                });
            tokio::select! {
                message = self.server.next() => match message {
                    ClientMessage::Shutdown if self.stays_queued() => break,
                    message => self.on_client_message(message)?,
                },
                () = self.queue_changed.notified() => self.may_have_slot = true,
                _ = worker_receiver.recv_many(&mut batch, WORKER_QUEUE_SIZE) => {
                    batch.drain(..).try_for_each(|message| self.on_worker_message(message))?;
                }
                () = self.blackboard.changed(), if !self.engine.is_idle() => {
                    self.handle_input(Input::Tick);
                }
                () = sleep_until_optional(deadline) => self.handle_input(Input::Tick),
                () = sleep_until_optional(self.flush_at) => self.flush()?,
            }
            if self.engine.can_defer_commit() && self.barriers.is_empty() {
                self.flush_soon();
            } else {
                self.drain_output()?;
            }
        }
        self.flush()
    }

    fn on_worker_message(&mut self, message: WorkerMessage) -> Result<()> {
        match message {
            WorkerMessage::Input(input) => {
                let input = self.context.secrets.redact_input(input);
                if let Input::Step(step, StepUpdate::Finished { .. }) = &input {
                    self.attempts.remove(step);
                }
                self.handle_input(input);
            }
            WorkerMessage::Activity(take, activity) => {
                // Clients read the step's files after a tool call, so they must know its worktree.
                if matches!(activity, Activity::ToolEnded { .. }) {
                    self.drain_output()?;
                }
                self.board.observe_activity(&self.engine.run()[take.step], &activity);
                if let Some(tracer) = &mut self.tracer {
                    tracer.observe_activity(take.step, &activity);
                }
                let entry = self.writer.transcribe(take, activity)?;
                self.server.publish(Update::Activity(entry));
                self.flush_soon();
                if self.writer.is_backed_up() {
                    self.flush()?;
                }
            }
            WorkerMessage::Permission(step, permission, answer) => {
                if let Some(attempt) = self.attempts.get_mut(&step) {
                    attempt.permissions.insert(permission.call.clone(), answer);
                    self.handle_input(Input::Step(step, StepUpdate::Permission(permission)));
                }
            }
            WorkerMessage::BudgetCheck(step, unreported, forbid) => {
                // Record what has been spent so far before allowing more to be spent.
                self.drain_output()?;
                let run = self.engine.run();
                if run.exhausted_budget(&run[step], Timestamp::now(), unreported).is_some() {
                    let _ = forbid.send(());
                }
            }
            WorkerMessage::Barrier(barrier) => self.barriers.push(barrier),
        }
        Ok(())
    }

    /// Passes an input to the engine, and ignores a refusal.
    fn handle_input(&mut self, input: Input) {
        let _ = self.try_handle_input(input);
    }

    fn try_handle_input(&mut self, input: Input) -> std::result::Result<(), CommandError> {
        let is_progress_report = matches!(&input, Input::Step(_, update) if !matches!(update, StepUpdate::Finished { .. }));
        if !is_progress_report {
            self.read_blackboard();
        }
        self.engine.handle(input, Timestamp::now())
    }

    /// Passes the contents of the blackboard files to the engine. That must happen before each
    /// input that may start or end a step.
    fn read_blackboard(&mut self) {
        for input in self.blackboard.read() {
            let _ = self.engine.handle(input, Timestamp::now());
        }
    }

    /// Commits and performs the engine's output until there is none left, and then tells boards
    /// and releases the barriers.
    fn drain_output(&mut self) -> Result<()> {
        loop {
            self.update_admission()?;
            let mut output = self.engine.take_output()?;
            if !self.engine.run().is_queued {
                output.effects.append(&mut self.deferred_permits);
            }
            if output.records.is_empty() && output.effects.is_empty() {
                break;
            }
            self.commit_and_perform(output)?;
        }
        if self.board.is_urgent(self.engine.run()) {
            self.board.publish(&self.context, self.engine.run());
        } else if self.board.is_stale() {
            self.flush_soon();
        }
        for barrier in self.barriers.drain(..) {
            let _ = barrier.send(());
        }
        Ok(())
    }

    fn commit_and_perform(
        &mut self,
        EngineOutput { records, blobs, effects }: EngineOutput,
    ) -> Result<()> {
        self.writer.commit(self.engine.run(), &records, &blobs)?;
        let mut warnings = self.publisher.observe(self.engine.run(), &records);
        for record in &records {
            self.board.observe_event(record);
            if let Some(tracer) = &mut self.tracer {
                let config = &self.context.project.catalog.config;
                tracer.observe_event(self.engine.run(), record, self.writer.journal(), config);
            }
            self.state_files.observe(self.engine.run(), &record.event);
            let written = artifacts::write_for_event(
                &self.context,
                self.engine.run(),
                record,
                self.writer.journal(),
            );
            warnings.extend(written.err().map(|cause| cause.to_string()));
        }
        if self.engine.run().is_stopped() {
            self.write_state_files();
        } else if self.state_files.is_stale() {
            self.flush_soon();
        }
        for record in records {
            self.hooks.observe(self.engine.run(), &record);
            self.server.publish(Update::Record(Box::new(record)));
        }
        for effect in effects {
            warnings.extend(self.perform_effect(effect)?);
        }
        for warning in warnings {
            self.handle_input(Input::Notice(warning));
        }
        Ok(())
    }

    fn flush_soon(&mut self) {
        self.flush_at.get_or_insert_with(|| Instant::now() + FLUSH_AFTER);
    }

    fn flush(&mut self) -> Result<()> {
        self.write_state_files();
        self.drain_output()?;
        self.board.publish(&self.context, self.engine.run());
        self.flush_at = None;
        Ok(self.writer.commit(self.engine.run(), &[], &[])?)
    }

    fn write_state_files(&mut self) {
        let RunContext { project, run: id, .. } = &*self.context;
        let run = self.engine.run();
        if self.state_files.is_stale()
            && let Err(cause) =
                self.state_files.write(&project.layout, self.writer.journal(), id, run)
            && !run.notices.contains(&cause.to_string())
        {
            self.handle_input(Input::Notice(cause.to_string()));
        }
    }
}

/// Sleeps until `at`, or forever if that is `None`.
pub(super) async fn sleep_until_optional(at: Option<Instant>) {
    match at {
        Some(at) => sleep_until(at).await,
        None => std::future::pending().await,
    }
}
