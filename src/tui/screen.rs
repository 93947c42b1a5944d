//! Owns the terminal: enters raw mode, lends the terminal to other programs, and restores it on
//! every exit.

use std::io::{self, BufWriter, IsTerminal as _, Stdout, Write as _};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::MoveTo;
use crossterm::event::{EnableBracketedPaste, Event, EventStream};
use crossterm::style::Print;
use crossterm::terminal::{self, EnterAlternateScreen};
use crossterm::{execute, queue};
use futures::StreamExt as _;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::fatal_signals::restore_terminal_on_fatal_signals;
use super::view::clean;
use crate::config::UiConfig;
use crate::text::headline;

/// Enables reports of clicks and the wheel. crossterm's own command also reports every movement,
/// which would wake the app.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// Returns the terminal to the state that a shell expects, apart from raw mode.
pub(super) const RESTORE_SEQUENCE: &str = concat!(
    "\x1b[?1006l\x1b[?1000l", // Stop reporting the mouse.
    "\x1b[?2004l",            // Stop marking pastes.
    "\x1b[0m",                // Reset colours and attributes.
    "\x1b[?1049l",            // Leave the alternate screen.
    "\x1b[?25h",              // Show the cursor.
);

const MAX_NOTIFICATION_WIDTH: usize = 120;
/// Large enough for most frames, so that a frame reaches the terminal in one write.
const OUTPUT_BUFFER_BYTES: usize = 64 * 1024;

/// Whether the terminal is in raw mode and on the alternate screen, and so has to be restored.
static TAKEN: AtomicBool = AtomicBool::new(false);
/// The messages of panics on other threads. They are printed once the terminal is restored.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The terminal, in raw mode and on the alternate screen. Dropping this value restores it.
pub struct Screen {
    /// This is never dropped, because its drop panics if the terminal has hung up. `restore` cleans
    /// up instead.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// The key reader. It is `None` while the terminal is lent, because it would consume the other
    /// program's input.
    input: Option<EventStream>,
    mouse: bool,
}

impl Screen {
    pub fn open(mouse: bool) -> io::Result<Self> {
        // Stdin may be a pipe that carried the task. Keys, including an editor's, must come from
        // the terminal.
        if !io::stdin().is_terminal() {
            rustix::stdio::dup2_stdin(io::stdout())?;
        }
        restore_on_panic();
        restore_terminal_on_fatal_signals()?;
        let output = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout());
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(output))?);
        let mut screen = Self { terminal, input: None, mouse };
        screen.take()?;
        Ok(screen)
    }

    /// Takes the terminal back from another program, and discards any input that was typed
    /// meanwhile.
    pub fn take_back(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
        self.take()
    }

    fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        self.set_mouse(self.mouse)?;
        // Unlike `clear`, this forgets the last frame without asking the terminal for its cursor.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())?;
        self.input = Some(EventStream::new());
        Ok(())
    }

    pub fn lend(&mut self) {
        self.input = None;
        restore();
    }

    pub fn is_taken(&self) -> bool {
        self.input.is_some()
    }

    /// Suspends the process, and returns when the shell resumes it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.lend();
        rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
        self.take_back()
    }

    /// Waits for the next input event, or forever while the terminal is lent. It is safe to cancel.
    pub async fn event(&mut self) -> io::Result<Event> {
        match &mut self.input {
            Some(input) => input.next().await.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())),
            None => std::future::pending().await,
        }
    }

    /// Draws a frame. `draw` returns the position of the caret, if a text field has the focus.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        self.terminal.autoresize()?;
        let caret = draw(self.terminal.current_buffer_mut());
        self.terminal.flush()?;
        self.terminal.swap_buffers();
        // An input method shows its candidates at the terminal's cursor. The cursor stays hidden,
        // because the field draws its own caret.
        if let Some(Position { x, y }) = caret {
            queue!(self.terminal.backend_mut(), MoveTo(x, y))?;
        }
        self.terminal.hide_cursor()?;
        self.terminal.backend_mut().flush()
    }

    pub fn set_mouse(&mut self, on: bool) -> io::Result<()> {
        self.mouse = on;
        execute!(io::stdout(), Print(if on { MOUSE_ON } else { MOUSE_OFF }))
    }

    /// Copies text to the clipboard with an escape sequence, which also works over SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    /// Rings the bell and sends a desktop notification, if the config enables them.
    pub fn alert(&mut self, text: &str, ui: &UiConfig) -> io::Result<()> {
        let mut out = io::stdout();
        if ui.notify {
            let text = headline(&clean(text), MAX_NOTIFICATION_WIDTH).replace(';', ",");
            // Only one of the two sequences is sent, because a terminal that supports both would
            // notify twice.
            let knows_777 = ["VTE_VERSION", "KONSOLE_VERSION"].map(std::env::var_os);
            let sequence = if knows_777.iter().any(Option::is_some) {
                format!("\x1b]777;notify;harness-tui;{text}\x1b\\")
            } else {
                format!("\x1b]9;harness-tui: {text}\x1b\\")
            };
            let is_in_tmux = std::env::var_os("TMUX").is_some_and(|socket| !socket.is_empty());
            let sequence = if is_in_tmux { tmux_passthrough(&sequence) } else { sequence };
            out.write_all(sequence.as_bytes())?;
        }
        if ui.bell {
            out.write_all(b"\x07")?;
        }
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.lend();
        for panic in PANICS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let _ = writeln!(io::stderr(), "{panic}");
        }
    }
}

/// Wraps an escape sequence so that tmux forwards it to the outer terminal instead of dropping it.
/// tmux requires each escape character inside the wrapper to be doubled.
fn tmux_passthrough(sequence: &str) -> String {
    format!("\x1bPtmux;{}\x1b\\", sequence.replace('\x1b', "\x1b\x1b"))
}

/// Records that the terminal is being restored, and returns whether it needed to be.
pub(super) fn mark_restored() -> bool {
    TAKEN.swap(false, Ordering::SeqCst)
}

fn restore() {
    if mark_restored() {
        let _ = execute!(io::stdout(), Print(RESTORE_SEQUENCE));
        let _ = terminal::disable_raw_mode();
    }
}

fn restore_on_panic() {
    let report = std::panic::take_hook();
    let app_thread = std::thread::current().id();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() != app_thread && TAKEN.load(Ordering::SeqCst) {
            PANICS.lock().unwrap_or_else(PoisonError::into_inner).push(panic.to_string());
        } else {
            restore();
            report(panic);
        }
    }));
}
