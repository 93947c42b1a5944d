//! An exported record from someone else, and the events in one.

#![no_main]

use harness_tui::engine::Event;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = harness_tui::store::verify_export(bytes, None);
    let _ = serde_json::from_slice::<Event>(bytes);
});
