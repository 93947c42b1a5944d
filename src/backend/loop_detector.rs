//! Notices an agent that keeps making the same tool calls with the same results.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

use crate::turn::Failure;

/// After this many repeats of a call the agent is warned, and after twice as many it is stopped.
const REPEATS: usize = 4;

/// Counts how often each tool call has been repeated with the same result since the last new one.
#[derive(Default)]
pub struct LoopDetector {
    /// The repeats of each call and result that has been seen, by their hash.
    seen: HashMap<u64, Repeats>,
}

#[derive(Default)]
struct Repeats {
    /// How many different calls were known when this one was last seen.
    known_calls: usize,
    /// How often this call has been seen since the last new one.
    times: usize,
}

impl LoopDetector {
    /// Notes a call that waited on purpose. An agent that polls a slow job sees the same result
    /// again and again, so every count starts afresh.
    pub fn note_wait(&mut self) {
        self.seen.clear();
    }

    /// Notes a call and its result, and returns a warning for the agent if one is due. `call` is
    /// the call's arguments or target. A call or result that is new resets every count, so an agent
    /// may run one test a hundred times between its edits.
    pub fn note(
        &mut self,
        tool: &str,
        call: impl Hash,
        result: &str,
    ) -> Result<Option<String>, Failure> {
        let words: Vec<_> = result.split_whitespace().filter(|word| !is_a_time(word)).collect();
        let key = self.seen.hasher().hash_one((tool, call, words));
        self.seen.entry(key).or_default();
        let known_calls = self.seen.len();
        let repeats = self.seen.entry(key).or_default();
        let times = if repeats.known_calls == known_calls { repeats.times + 1 } else { 1 };
        *repeats = Repeats { known_calls, times };

        let repetition = format!("the same {tool} call with the same result {times} times");
        if times >= 2 * REPEATS {
            return Err(Failure::Fault(format!(
                "the agent is stuck: it made {repetition}, and nothing new; give it guidance, or another model"
            )));
        }
        Ok((times == REPEATS)
            .then(|| format!("You have made {repetition}. Try another way, or finish.")))
    }
}

/// Whether a command line pauses for a second or more, as one does between two polls.
pub fn is_pause(command: &str) -> bool {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_long = |time: &str| {
        time.trim_end_matches(['s', 'm']).parse().is_ok_and(|seconds: f64| seconds >= 1.0)
    };
    words.windows(2).any(|pair| pair[0] == "sleep" && is_long(pair[1]))
}

/// Whether a word is a time such as `0.31s`, `(12ms)` or `10:04:59`. Times differ between two runs
/// of the same failing test.
fn is_a_time(word: &str) -> bool {
    let word = word.trim_matches(|c: char| !c.is_alphanumeric());
    let number = word.strip_suffix("ms").or(word.strip_suffix('s'));
    let is_clock = word.matches(':').count() == 2 && word.starts_with(|c: char| c.is_ascii_digit());
    is_clock || number.is_some_and(|number| number.parse::<f64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stops(calls: impl Iterator<Item = usize>) -> Option<usize> {
        let mut loop_detector = LoopDetector::default();
        let mut calls = calls.take(1_000).enumerate();
        calls.position(|(n, call)| {
            loop_detector.note("Bash", call, &format!("1 failed in 0.{n}s")).is_err()
        })
    }

    #[test]
    fn a_cycle_is_stopped_and_repeats_between_new_calls_are_not() {
        assert_eq!(stops([1].into_iter().cycle()), Some(7));
        assert_eq!(stops([1, 2, 3].into_iter().cycle()), Some(23));
        assert_eq!(stops((1..).flat_map(|edit| [edit, 0, 0, 0])), None);
    }

    #[test]
    fn only_a_real_sleep_is_a_pause() {
        assert!(["sleep 30", "sleep 2m; gh run view", "(sleep 5)&&ls"].into_iter().all(is_pause));
        assert!(!["sleep 0", "grep sleep src", "pytest test_sleep 5"].into_iter().any(is_pause));
    }
}
