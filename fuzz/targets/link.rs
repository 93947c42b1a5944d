//! The bytes that a host sends over its link.

#![no_main]

use std::io::Cursor;

use harness_tui::remote::Channel;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let input = Cursor::new(bytes.to_vec());
        let mut channel = Channel::<(), serde_json::Value>::new(input, tokio::io::sink());
        while let Ok(frame) = channel.receive().await {
            assert!(frame.payload.len() < bytes.len());
        }
    });
});
