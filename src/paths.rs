//! Resolves and normalizes paths that need not exist.

use std::io;
use std::path::{Component, Path, PathBuf};

const LINK_LIMIT: usize = 40;

/// Follows every link in an absolute path, also where the end of it doesn't exist yet.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    fn follow(real: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
        for part in path.components() {
            step(real, part);
            if let Ok(target) = real.read_link() {
                *links += 1;
                if *links > LINK_LIMIT {
                    return Err(io::Error::other("its symbolic links go round in a circle"));
                }
                real.pop();
                follow(real, &target, links)?;
            }
        }
        Ok(())
    }
    let mut real = PathBuf::new();
    follow(&mut real, path, &mut 0)?;
    Ok(real)
}

/// Takes out `.` and `..` without looking at the disk, as a shell's `cd` does.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    path.components().for_each(|part| step(&mut normal, part));
    normal
}

fn step(path: &mut PathBuf, part: Component<'_>) {
    match part {
        Component::CurDir => {}
        Component::ParentDir => _ = path.pop(),
        _ => path.push(part),
    }
}
