//! Resolves, normalizes and removes paths that need not exist, and copies folders.
//!
//! This module applies no permission rules, and depends on no other module.

use std::iter::Flatten;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Component, Path, PathBuf};
use std::{fs, io, option};

const MAX_LINKS: usize = 40;

/// Follows every link in an absolute path, also where the end of it doesn't exist yet.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_with_links(path).map(|(real, _)| real)
}

/// A symbolic link's own path, and its content.
pub type FollowedLink = (PathBuf, PathBuf);

/// Like [`resolve`], but also returns the links that it followed.
pub fn resolve_with_links(path: &Path) -> io::Result<(PathBuf, Vec<FollowedLink>)> {
    fn follow(real: &mut PathBuf, path: &Path, links: &mut Vec<FollowedLink>) -> io::Result<()> {
        for part in path.components() {
            step(real, part);
            if let Ok(target) = real.read_link() {
                links.push((real.clone(), target.clone()));
                if links.len() > MAX_LINKS {
                    return Err(io::Error::other("its symbolic links go round in a circle"));
                }
                real.pop();
                follow(real, &target, links)?;
            }
        }
        Ok(())
    }
    let mut real = PathBuf::new();
    let mut links = Vec::new();
    follow(&mut real, path, &mut links)?;
    Ok((real, links))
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
        Component::ParentDir => {
            path.pop();
        }
        _ => path.push(part),
    }
}

/// Removes a file, link or folder, if it is there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path)
            .or_else(|_| unprotect(path).and_then(|()| fs::remove_dir_all(path))),
    }
}

/// Makes a folder and the folders in it writable. Some tools, Go among them, make their caches
/// read-only.
fn unprotect(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unprotect(&entry.path())?;
        }
    }
    Ok(())
}

/// The entries of a folder that can be read. A folder that is missing or unreadable has none.
pub fn readable_entries(
    folder: impl AsRef<Path>,
) -> Flatten<Flatten<option::IntoIter<fs::ReadDir>>> {
    fs::read_dir(folder).ok().into_iter().flatten().flatten()
}

/// Copies a file. The copy gets the modification time that the original had before the copying
/// began.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    fs::copy(from, to)?;
    fs::File::open(to)?.set_modified(modified)
}

/// Copies a folder with its links and its files' modification times, except for the folders named
/// in `left_out`. The files are reflinks where the file system has them.
pub fn copy_folder(from: &Path, to: &Path, left_out: &[&str]) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let original = entry.metadata()?;
        let copy = to.join(entry.file_name());
        if original.is_dir() && left_out.iter().all(|name| entry.file_name() != *name) {
            copy_folder(&entry.path(), &copy, left_out)?;
        } else if original.is_symlink() {
            symlink(entry.path().read_link()?, copy)?;
        } else if original.is_file() {
            copy_file(&entry.path(), &copy)?;
        }
    }
    Ok(())
}
