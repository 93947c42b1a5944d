//! Cuts the log of a GitHub Actions job down to the part that shows why it failed.

use jiff::Timestamp;

use crate::text;

/// How much of the start of a long step is kept. It names the command, and has the first errors.
const HEAD_BYTES: usize = 4 << 10;
/// How much of the end of a long step is kept. Test runners sum up their failures there.
const TAIL_BYTES: usize = 12 << 10;
/// A longer line, such as minified code, would crowd out the others.
const MAX_LINE_CHARS: usize = 1000;

/// The runner starts each step with this, followed by the step's command.
const STEP_START: &str = "##[group]Run ";
const ERROR: &str = "##[error]";

/// Returns the steps that reported an error, or the whole log if none did.
pub(super) fn failing_part(log: &str) -> String {
    let lines: Vec<_> = log.lines().map(plain_line).collect();
    let steps = lines.chunk_by(|_, next| !next.starts_with(STEP_START));
    // The clean-up after the last step has no heading, so a step is cut after its last error.
    let failed = steps
        .filter_map(|step| Some(&step[..=step.iter().rposition(|line| line.starts_with(ERROR))?]));
    let mut kept: Vec<_> = failed.flatten().collect();
    if kept.is_empty() {
        kept.extend(&lines);
    }
    let shown = kept.into_iter().filter(|line| *line != "##[endgroup]").map(|line| {
        match line.strip_prefix(ERROR) {
            Some(message) => format!("Error: {message}"),
            None => line.strip_prefix("##[group]").unwrap_or(line).to_owned(),
        }
    });
    shorten(shown.collect::<Vec<_>>().join("\n").trim())
}

/// A line without its timestamp, its colour codes and the earlier states of a progress bar.
fn plain_line(line: &str) -> String {
    let line = line.trim_start_matches('\u{feff}');
    let (first_word, rest) = line.split_once(' ').unwrap_or((line, ""));
    let line = if first_word.parse::<Timestamp>().is_ok() { rest } else { line };
    // Tabs are control characters too, and would be removed with the colour codes.
    let line = text::collapse_redrawn_lines(line).replace('\t', "    ");
    let mut line = strip_ansi_escapes::strip_str(line);
    if let Some((end, _)) = line.char_indices().nth(MAX_LINE_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

fn shorten(log: &str) -> String {
    if log.len() <= HEAD_BYTES + TAIL_BYTES {
        return log.to_owned();
    }
    let head = &log[..log.floor_char_boundary(HEAD_BYTES)];
    let tail = &log[log.ceil_char_boundary(log.len() - TAIL_BYTES)..];
    let head = head.rsplit_once('\n').map_or(head, |(whole_lines, _)| whole_lines);
    let tail = tail.split_once('\n').map_or(tail, |(_, whole_lines)| whole_lines);
    format!("{head}\n[… {} bytes left out …]\n{tail}", log.len() - head.len() - tail.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_step_keeps_its_command_and_its_end() {
        let log = format!("{STEP_START}make\n{}last\n{ERROR}exit 2", "größer\n".repeat(9000));
        let part = failing_part(&log);
        assert!(part.starts_with("Run make\ngrößer\n") && part.ends_with("last\nError: exit 2"));
        assert!(part.len() < 17 << 10 && part.contains("größer\n[… "));
    }
}
