//! The files that a run writes, which its reader must not take for input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::sync::lock;

type NameTest = Box<dyn Fn(&str) -> bool + Send>;

/// Clones share the list, so a reader also sees what its writer adds later.
#[derive(Clone, Default)]
pub(crate) struct OwnFiles(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    tests: Vec<(PathBuf, NameTest)>,
    /// Those that the reader would otherwise have read, by their real paths.
    met: HashSet<PathBuf>,
}

impl OwnFiles {
    /// The files of `folder` whose names pass `is_own`.
    pub fn add_in(&self, folder: &Path, is_own: impl Fn(&str) -> bool + Send + 'static) {
        lock(&self.0).tests.push((folder.to_owned(), Box::new(is_own)));
    }

    /// One file, with those that SQLite and a store keep beside it.
    pub fn add(&self, file: &Path) {
        let file = file.canonicalize().or_else(|_| std::path::absolute(file)).unwrap_or_default();
        if let Some((folder, own)) = folder_and_name(&file) {
            let own = own.to_owned();
            self.add_in(folder, move |name| {
                matches!(name.strip_prefix(&own), Some("" | "-wal" | "-shm" | "-journal" | "-aux"))
            });
        }
    }

    /// Whether the reader, which has come to `path`, must pass over it.
    pub fn excludes(&self, path: &Path) -> bool {
        let (real, mut files) = (path.canonicalize().unwrap_or_default(), lock(&self.0));
        let is_own = folder_and_name(&real).is_some_and(|(parent, name)| {
            files.tests.iter().any(|(folder, is_own)| {
                is_own(name) && folder.canonicalize().is_ok_and(|folder| folder == parent)
            })
        });
        files.met.extend(is_own.then_some(real));
        is_own
    }

    pub fn has_excluded(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| lock(&self.0).met.contains(&real))
    }
}

fn folder_and_name(path: &Path) -> Option<(&Path, &str)> {
    Some((path.parent()?, path.file_name()?.to_str()?))
}

impl std::fmt::Debug for OwnFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OwnFiles").finish_non_exhaustive()
    }
}
