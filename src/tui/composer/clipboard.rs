//! Reads an image from the system's clipboard. A terminal can paste only text, so this runs one of
//! the programs that desktops have for it.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::images;

/// How long a program may take. `xclip` waits forever if the clipboard's owner doesn't answer.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A program that prints the clipboard's image.
struct Reader {
    program: &'static str,
    arguments: &'static [&'static str],
    /// Turns the program's output into the bytes of an image file.
    decode: fn(Vec<u8>) -> Option<Vec<u8>>,
}

const READERS: [Reader; 4] = [
    Reader { program: "wl-paste", arguments: &["--type", "image/png"], decode: Some },
    Reader {
        program: "xclip",
        arguments: &["-selection", "clipboard", "-target", "image/png", "-out"],
        decode: Some,
    },
    Reader { program: "pngpaste", arguments: &["-"], decode: Some },
    Reader {
        program: "osascript",
        arguments: &["-e", "the clipboard as «class PNGf»"],
        decode: decode_applescript_data,
    },
];

/// Why no image could be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "No program to read the clipboard was found. Install wl-paste, xclip or pngpaste, or attach the file with @PATH."
    )]
    NoProgram,
    #[error("{0} found no image on the clipboard. Copy one, or attach the file with @PATH.")]
    NoImage(&'static str),
    #[error("{0} did not answer. Attach the file with @PATH instead.")]
    TimedOut(&'static str),
}

/// Returns the image that the first working program prints.
pub async fn read_image() -> Result<Vec<u8>, Error> {
    let mut error = Error::NoProgram;
    for Reader { program, arguments, decode } in READERS {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        match tokio::time::timeout(TIMEOUT, command.output()).await {
            Ok(Ok(output)) => match decode(output.stdout) {
                Some(bytes) if images::is_image(&bytes) => return Ok(bytes),
                Some(_) | None => error = Error::NoImage(program),
            },
            // The program is not installed.
            Ok(Err(_)) => {}
            Err(_) => error = Error::TimedOut(program),
        }
    }
    Err(error)
}

/// AppleScript prints binary data in hexadecimal, as in `«data PNGf89504E47»`.
fn decode_applescript_data(output: Vec<u8>) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(&output);
    let (_, digits) = text.split_once("PNGf")?;
    hex::decode(digits.trim_end_matches(|c: char| !c.is_ascii_hexdigit())).ok()
}
