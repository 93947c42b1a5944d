//! Files and images that are attached to a task or a message in the app.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use super::{Rig, TASK};
use crate::support::model::Answer;
use crate::support::terminal::{ENTER, ESC};
use crate::support::{base64, png};

const PASTE_IMAGE: &str = "\x16";
const REMOVE: &str = "\x18";

fn rig() -> Rig {
    Rig::new(|_, request| Answer::text(format!("Reply {}.", request.number)))
}

impl Rig {
    /// Writes a file outside the project, and returns its path.
    fn outside(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        self.sandbox.write(self.sandbox.home().join(name), bytes).to_str().unwrap().to_owned()
    }

    fn last_body(&self) -> String {
        self.model.requests().last().unwrap().body.to_string()
    }

    /// Makes a shell script the only program on the app's `PATH`.
    fn only_program(&mut self, name: &str, script: &str) {
        let program = self.outside(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(program, Permissions::from_mode(0o755)).unwrap();
        let folder = self.sandbox.home().join("bin");
        self.sandbox.env("PATH", folder.to_str().unwrap());
    }
}

#[test]
fn a_task_takes_a_mentioned_file_and_a_dropped_image() {
    let rig = rig();
    let picture = png(40, 30);
    let dropped = format!("'{}' ", rig.outside("my shot.png", &picture));
    rig.outside("notes.txt", "The port is 8080");
    let mut app = rig.open(&[]);
    app.see("New task").press("Follow @~/notes.txt ").paste(&dropped);
    app.see("Attached: notes.txt, my shot.png");
    app.press(ENTER).see("Reply 0.");
    let body = rig.last_body();
    assert!(body.contains("The port is 8080") && body.contains(&base64(&picture)));
}

#[test]
fn only_a_typed_mention_attaches_a_file() {
    let rig = rig();
    rig.outside("secret.txt", "hunter2");
    rig.outside("notes.txt", "The port is 8080");
    let mut app = rig.auto();
    // Editing the pasted mention, or pasting it before a typed one, doesn't make it a typed one.
    app.see("Completed.").press("m@~/notes.txt\x01").paste("@~/secret.txtx").press("\x7f ");
    app.see("@~/secret.txt @~/notes.txt").see("Attached: notes.txt ").press(ENTER).see("Reply 1.");
    let body = rig.last_body();
    assert!(body.contains("The port is 8080") && !body.contains("hunter2"));
}

#[test]
fn an_attachment_is_removed_and_one_that_cannot_be_read_stops_the_message() {
    let rig = rig();
    let picture = png(40, 30);
    let dropped = rig.outside("shot.png", &picture);
    rig.outside("data.bin", [0, 1, 2, 0]);
    let mut app = rig.auto();
    app.see("Completed.").paste(&dropped).see("Attached: shot.png").press("See @~/data.bin");
    app.see("data.bin (can't be sent)");
    app.press(ENTER).see("Not sent:").see("See @~/data.bin");
    app.press(REMOVE).see("Remove an attachment").press("data\r").see_no("can't be sent");
    app.press(" now\r").see("Reply 1.").see("[Attached image: shot.png]").see_no("Attached: ");
    assert!(rig.last_body().contains(&base64(&picture)));
}

#[test]
fn an_image_comes_from_the_clipboard_through_any_of_its_programs() {
    let picture = png(40, 30);
    let hex: String = picture.iter().map(|byte| format!("{byte:02X}")).collect();
    for name in ["wl-paste", "xclip", "pngpaste", "osascript"] {
        let mut rig = rig();
        let output = match name {
            "osascript" => rig.outside("clipboard", format!("«data PNGf{hex}»\n")),
            _ => rig.outside("clipboard", &picture),
        };
        rig.only_program(name, &format!("/bin/cat '{output}'"));
        std::os::unix::fs::symlink("/usr/bin/git", rig.sandbox.home().join("bin/git")).unwrap();
        let mut app = rig.open(&[]);
        // The task is sent at once, so it has to wait for the image.
        app.see("New task").press(&format!("Match this{PASTE_IMAGE}\r")).see("Reply 0.");
        assert!(rig.last_body().contains(&base64(&picture)), "{name}");
    }
}

#[test]
fn a_clipboard_without_an_image_or_a_program_says_so() {
    let mut rig = rig();
    rig.only_program("xclip", "exit 1");
    let mut app = rig.open(&[]);
    app.see("New task").press(PASTE_IMAGE).see("xclip found no image on the clipboard");
    app.see_no("Attached:");
    fs::remove_file(rig.sandbox.home().join("bin/xclip")).unwrap();
    app.press(PASTE_IMAGE).see("No program to read the clipboard was found");
}

#[test]
fn an_image_from_the_command_line_survives_a_launch_that_is_tried_again() {
    let rig = rig();
    let picture = png(40, 30);
    let path = rig.outside("shot.png", &picture);
    rig.sandbox.write(".harness/config.toml", "[permissions]\nallow = [\"Bash(make *)\"]\n");
    let mut app = rig.open(&["run", TASK, "--team", "crew", "--image", &path]);
    app.see("Trust this project's settings?").press(ESC).see("Attached: shot.png");
    app.press(ENTER).confirm("Trust this project's settings?", "y").see("Reply 0.");
    let body = rig.last_body();
    assert!(body.contains(&base64(&picture)));
    assert_eq!(body.matches("[Attached image: shot.png]").count(), 1);
}
