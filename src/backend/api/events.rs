//! Splits a response's bytes into events, in bounded memory and linear time, for every protocol.

use super::error::{CallError, Cause};

const MAX_EVENT_MIB: usize = 16;
const MAX_EVENT_BYTES: usize = MAX_EVENT_MIB << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How a protocol separates its events.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    ServerSentEvents,
    /// Each line is an event.
    JsonLines,
}

/// Splits a body into events. The body may arrive in chunks of any size, and a line may end in LF,
/// CR LF or CR alone.
///
/// Some servers send an error, or even a whole reply, as plain JSON in place of server-sent events.
/// A line that isn't one of the known fields therefore counts as data.
pub struct EventDecoder {
    framing: Framing,
    /// The start of a line whose end hasn't come yet.
    line: Vec<u8>,
    /// The data of the event so far.
    data: Vec<u8>,
    /// The last byte was a CR, so an LF that follows belongs to the same line end.
    after_cr: bool,
}

impl EventDecoder {
    pub fn new(framing: Framing) -> Self {
        Self { framing, line: Vec::new(), data: Vec::new(), after_cr: false }
    }

    /// Passes the data of each event that `chunk` completes to `on_event`.
    pub fn push(
        &mut self,
        chunk: &[u8],
        mut on_event: impl FnMut(&str) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
            if self.line.len() + self.data.len() + piece.len() > MAX_EVENT_BYTES {
                let detail = format!("a piece of the reply is over {MAX_EVENT_MIB} MiB");
                return Err(CallError::new(Cause::ResponseTooLarge, detail));
            }
            match piece {
                b"\n" if after_cr => {}
                [line @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(line);
                    self.end_line(&mut on_event)?;
                }
                unfinished => self.line.extend_from_slice(unfinished),
            }
        }
        Ok(())
    }

    /// Passes on the last event of a body that doesn't end in an empty line.
    pub fn finish(
        mut self,
        on_event: impl FnMut(&str) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        // The first line end finishes the last line, and the second adds the empty line that ends
        // an event. They are CRs because an LF would be skipped if the body ended in a CR.
        self.push(b"\r\r", on_event)
    }

    fn end_line(
        &mut self,
        on_event: &mut impl FnMut(&str) -> Result<(), CallError>,
    ) -> Result<(), CallError> {
        let line = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        let ends_event = line.is_empty() || self.framing == Framing::JsonLines;
        let mut parts = line.splitn(2, |byte| *byte == b':');
        match (parts.next(), parts.next()) {
            (Some(b"" | b"event" | b"id" | b"retry"), Some(_)) => {}
            // The data is JSON, which can do without the breaks between its lines.
            (Some(b"data" | b"error"), Some(value)) => self.data.extend(value.trim_ascii()),
            _ => self.data.extend(line.trim_ascii()),
        }
        self.line.clear();
        if ends_event && !self.data.is_empty() {
            on_event(&String::from_utf8_lossy(&self.data))?;
            self.data.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(framing: Framing, body: &str, chunk_size: usize) -> Vec<String> {
        let mut decoder = EventDecoder::new(framing);
        let mut events = Vec::new();
        let mut keep = |data: &str| {
            events.push(data.to_owned());
            Ok(())
        };
        for chunk in body.as_bytes().chunks(chunk_size) {
            decoder.push(chunk, &mut keep).unwrap();
        }
        decoder.finish(&mut keep).unwrap();
        events
    }

    #[test]
    fn events_are_the_same_for_every_line_end_and_chunk_size() {
        let sse = "\u{feff}: hi\n\nevent: e\ndata: [\ndata:\"ü\"]\n\nid: 1\ndata: 2";
        for (framing, body) in
            [(Framing::ServerSentEvents, sse), (Framing::JsonLines, "[\"ü\"]\n\n2")]
        {
            for line_end in ["\n", "\r\n", "\r"] {
                for chunk_size in 1..=body.len() {
                    let events = decode(framing, &body.replace('\n', line_end), chunk_size);
                    assert_eq!(events, ["[\"ü\"]", "2"], "{line_end:?} {chunk_size}");
                }
            }
        }
    }
}
