//! What the tests share.

#[cfg(target_os = "linux")]
pub mod disk;
pub mod github;
pub mod model;
pub mod sandbox;
#[cfg(target_os = "linux")]
mod seccomp;
pub mod terminal;

use std::time::{Duration, Instant};

/// Waits for something that gives no signal, such as a file.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A PNG file of this size, whose pixels vary so that each size gives other bytes.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    let picture = image::GrayImage::from_fn(width, height, |x, y| image::Luma([(x + y) as u8]));
    let mut bytes = Vec::new();
    picture.write_to(&mut std::io::Cursor::new(&mut bytes), image::ImageFormat::Png).unwrap();
    bytes
}

pub fn base64(bytes: &[u8]) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}
