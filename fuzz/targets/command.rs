//! A shell command from an agent, as it is parsed for the permission rules.

#![no_main]

libfuzzer_sys::fuzz_target!(|line: &str| {
    let script = harness_tui::tools::Script::parse(line);
    assert!(script.commands.iter().all(|words| !words.is_empty()));
});
