//! The real binary in a real pseudo-terminal, seen through a terminal emulator.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

pub const ENTER: &str = "\r";
pub const TAB: &str = "\t";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
/// In the form that can't be taken for the start of a sequence.
pub const ESC: &str = "\x1b[27u";

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// What the app writes at the end of each frame.
const FRAME_END: &[u8] = b"\x1b[?25l";

pub struct Terminal {
    pty: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    shared: Arc<(Mutex<Display>, Condvar)>,
}

struct Display {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    closed: bool,
    /// Whether programs other than ours may draw, whose frames have no known end.
    shows_other_programs: bool,
}

impl Display {
    /// No test should see half a frame.
    fn is_settled(&self) -> bool {
        self.shows_other_programs
            || self.bytes.ends_with(FRAME_END)
            || !self.parser.screen().alternate_screen()
    }

    fn text(&self) -> String {
        let screen = self.parser.screen();
        let rows = screen.rows(0, screen.size().1.get());
        rows.map(|row| row.trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }
}

impl Terminal {
    /// Takes the program, arguments, folder and whole environment of `command`.
    pub fn start(command: &Command, (cols, rows): (u16, u16)) -> Self {
        let pair =
            native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        for (key, value) in command.get_envs() {
            builder.env(key, value.unwrap());
        }
        builder.cwd(command.get_current_dir().unwrap());
        let child = pair.slave.spawn_command(builder).unwrap();

        let display = Display {
            parser: vt100::Parser::new(cells(rows), cells(cols), 0),
            bytes: Vec::new(),
            closed: false,
            shows_other_programs: false,
        };
        let shared = Arc::new((Mutex::new(display), Condvar::new()));
        let (mut output, theirs) = (pair.master.try_clone_reader().unwrap(), shared.clone());
        thread::spawn(move || {
            let mut chunk = vec![0; 64 << 10];
            loop {
                let size = output.read(&mut chunk).unwrap_or(0);
                let mut display = theirs.0.lock().unwrap();
                display.parser.process(&chunk[..size]);
                display.bytes.extend(&chunk[..size]);
                display.closed = size == 0;
                theirs.1.notify_all();
                if size == 0 {
                    return;
                }
            }
        });
        Self { keyboard: pair.master.take_writer().unwrap(), pty: pair.master, child, shared }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// From now on, the screen counts even in the middle of a frame. Another full-screen program
    /// doesn't end its frames as ours does.
    pub fn allow_other_programs(&mut self) -> &mut Self {
        self.shared.0.lock().unwrap().shows_other_programs = true;
        self
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Clicks where the screen shows `text`.
    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.see(text).text();
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
        let column = line[..line.find(text).unwrap()].chars().count();
        self.press(&format!("\x1b[<0;{};{}M", column + 1, row + 1))
    }

    pub fn resize(&mut self, (cols, rows): (u16, u16)) -> &mut Self {
        self.shared.0.lock().unwrap().parser.screen_mut().set_size(cells(rows), cells(cols));
        self.pty.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    /// The first whole frame that is `wanted`.
    #[track_caller]
    pub fn until(&self, what: &str, wanted: impl Fn(&str) -> bool) -> String {
        let (display, changed) = &*self.shared;
        let is_there = |display: &Display| display.is_settled() && wanted(&display.text());
        let waiting = |display: &mut Display| !display.closed && !is_there(display);
        let (display, _) =
            changed.wait_timeout_while(display.lock().unwrap(), PATIENCE, waiting).unwrap();
        let (found, text) = (is_there(&display), display.text());
        drop(display);
        assert!(found, "the screen never showed {what}:\n{text}");
        text
    }

    #[track_caller]
    pub fn see(&mut self, text: &str) -> &mut Self {
        self.until(&format!("{text:?}"), |screen| screen.contains(text));
        self
    }

    #[track_caller]
    pub fn see_no(&mut self, text: &str) -> &mut Self {
        self.until(&format!("an end of {text:?}"), |screen| !screen.contains(text));
        self
    }

    pub fn text(&self) -> String {
        self.until("a whole frame", |_| true)
    }

    /// Everything that the program has written.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.shared.0.lock().unwrap().bytes).into_owned()
    }

    pub fn screen(&self) -> vt100::Screen {
        self.shared.0.lock().unwrap().parser.screen().clone()
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.process_id().unwrap().cast_signed());
        kill_process(pid.unwrap(), signal).unwrap();
    }

    /// The exit code, once all the output has been read.
    #[track_caller]
    pub fn exit(&mut self) -> u32 {
        let (display, changed) = &*self.shared;
        let open = |display: &mut Display| !display.closed;
        let closed =
            changed.wait_timeout_while(display.lock().unwrap(), PATIENCE, open).unwrap().0.closed;
        assert!(closed, "the program never ended:\n{}", self.text());
        self.child.wait().unwrap().exit_code()
    }

    /// That the terminal is as a shell expects it.
    #[track_caller]
    pub fn assert_restored(&self) {
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        let modes = format!("{:?}", self.pty.get_termios().unwrap().local_flags);
        assert!(modes.contains("ICANON") && modes.contains("ISIG"), "{modes}");
    }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
