//! The app's event loop. It passes input, hub updates and finished jobs to the app, and redraws
//! only after a change.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::app::{App, Continuation, Job, LeaveMode, TerminalRequest};
use super::screen::Screen;
use crate::watch::Watch;

/// The minimum time between frames, unless there was input or a job has finished.
const FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// The minimum time between frames after input or a finished job. It lets a burst of keys be read
/// before the next draw.
const INPUT_FRAME_INTERVAL: Duration = Duration::from_millis(2);

pub async fn run(app: &mut App) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut watched = app.watched_folders();
    let mut watch = start_watching(app, &watched);
    let mut screen = Screen::open(app.terminal.is_mouse_on())?;
    // The job, such as an editor, that is currently using the terminal.
    let mut foreground_job: Option<Job> = None;
    let mut last_frame = Instant::now();
    let mut stale = true;
    let mut next_frame = last_frame;

    while !app.poll_exit(foreground_job.is_some()) {
        let mut outcome = Ok(());
        while screen.is_taken()
            && let Some(request) = app.terminal.pop()
        {
            outcome = outcome.and(handle_terminal_request(
                request,
                app,
                &mut screen,
                &mut foreground_job,
            ));
        }
        if screen.is_taken() {
            app.finish_board_command();
        }
        // The folders change when a run of another project is opened or left.
        if watched != app.watched_folders() {
            watched = app.watched_folders();
            watch = start_watching(app, &watched);
        }
        if stale && screen.is_taken() && Instant::now() >= next_frame {
            outcome = outcome.and(screen.draw(|buf| app.draw(buf)));
            // A preview is read only once a frame has shown that it is needed.
            app.load_file_preview();
            app.load_run_preview();
            last_frame = Instant::now();
            stale = false;
            next_frame = last_frame + FRAME_INTERVAL;
        }
        if outcome.is_err() {
            lose_terminal(app, &mut screen);
            continue;
        }

        let wake_at = if stale { Some(next_frame) } else { app.next_change() };
        tokio::select! {
            event = screen.event() => match event {
                Ok(event) => {
                    app.on_input(event);
                    next_frame = last_frame + INPUT_FRAME_INTERVAL;
                }
                Err(_) => lose_terminal(app, &mut screen),
            },
            event = app.page.next_event() => app.on_page_event(event),
            Some(finish) = app.jobs.next_finished() => {
                finish(app);
                next_frame = last_frame + INPUT_FRAME_INTERVAL;
            }
            folders = changes(&mut watch) => app.on_files_changed(&folders),
            finish = wait_for_foreground_job(&mut foreground_job) => {
                foreground_job = None;
                app.disarm_ask();
                if screen.take_back().is_err() {
                    lose_terminal(app, &mut screen);
                }
                finish(app);
            }
            () = sleep_until(wake_at.unwrap_or(next_frame)), if wake_at.is_some() && screen.is_taken() => {}
            _ = terminate.recv() => app.quit(LeaveMode::InterruptIfControlled),
            _ = hangup.recv() => lose_terminal(app, &mut screen),
            // While another program has the terminal, Ctrl-C is meant for that program.
            _ = interrupt.recv() => if foreground_job.is_none() {
                app.quit(LeaveMode::InterruptIfControlled);
            },
        }
        stale = true;
    }
    Ok(())
}

fn start_watching(app: &mut App, folders: &[PathBuf]) -> Option<Watch> {
    let watch = Watch::new(folders.to_vec());
    watch.map_err(|cause| app.toast.error(format!("Can't watch files: {cause}"))).ok()
}

fn handle_terminal_request(
    request: TerminalRequest,
    app: &mut App,
    screen: &mut Screen,
    foreground_job: &mut Option<Job>,
) -> io::Result<()> {
    match request {
        TerminalRequest::Alert(text) => screen.alert(&text, &app.project.catalog.config.ui),
        TerminalRequest::Copy(text) => screen.copy(&text),
        TerminalRequest::Mouse(on) => screen.set_mouse(on),
        TerminalRequest::Suspend => {
            app.disarm_ask();
            screen.suspend()
        }
        TerminalRequest::Lend(job) => {
            screen.lend();
            *foreground_job = Some(job);
            Ok(())
        }
    }
}

/// Starts an exit after the terminal is lost. The runs continue detached, at their current pace.
fn lose_terminal(app: &mut App, screen: &mut Screen) {
    screen.lend();
    app.begin_exit(LeaveMode::Detach);
}

async fn wait_for_foreground_job(foreground_job: &mut Option<Job>) -> Continuation {
    match foreground_job {
        Some(foreground_job) => foreground_job.await,
        None => std::future::pending().await,
    }
}

async fn changes(watch: &mut Option<Watch>) -> Vec<PathBuf> {
    match watch {
        Some(watch) => watch.next().await,
        None => std::future::pending().await,
    }
}
