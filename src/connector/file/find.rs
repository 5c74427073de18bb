//! Finding a reader's files.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::STAGED_SUFFIX;
use crate::connector::{JobError, OwnFiles, Params, Result};

/// A reader's `path`. A folder stands for everything under it, and `*` also crosses `/`, as in DataX.
pub(super) struct Paths {
    patterns: Vec<String>,
    own_files: OwnFiles,
}

impl Paths {
    pub fn new(params: &Params<'_>) -> Result<Self> {
        let path = params.get("path");
        let patterns: Vec<String> = path
            .items()
            .iter()
            .map(|item| item.required_text().map(str::to_owned))
            .collect::<Result<_>>()?;
        if patterns.is_empty() {
            return Err(path.error("is required"));
        }
        Ok(Self { patterns, own_files: params.own_files.clone() })
    }

    /// As absolute paths: each pattern's in order of name, and each file once.
    pub fn files(&self) -> Result<Vec<String>> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for pattern in &self.patterns {
            let found = matches(pattern, &self.own_files)?;
            if found.is_empty() {
                return Err(JobError::Failed(format!(
                    "no file matches {pattern}, apart from any that are hidden or the job's own"
                )));
            }
            for file in found {
                if seen.insert(std::fs::canonicalize(&file).map_err(JobError::at(&file))?) {
                    files.push(file.display().to_string());
                }
            }
        }
        Ok(files)
    }

    /// Each file's size and modification time.
    pub fn fingerprint(&self) -> Result<Vec<(String, String)>> {
        let of_file = |file: String| {
            let facts = std::fs::metadata(&file).map_err(JobError::at(&file))?;
            Ok((file, format!("{} {} {}", facts.len(), facts.mtime(), facts.mtime_nsec())))
        };
        self.files()?.into_iter().map(of_file).collect()
    }
}

/// Whether a file or folder of this name is one that tools leave beside data. Hadoop's are
/// listed, since a leading `_` alone would also drop `_2024.csv`.
pub(super) fn is_clutter(name: &str) -> bool {
    const NAMES: [&str; 7] = [
        "_SUCCESS",
        "_temporary",
        "_metadata",
        "_common_metadata",
        "_spark_metadata",
        "__MACOSX",
        "lost+found",
    ];
    let is_numbered = |prefix: &str, suffix: &str, least_digits: usize| {
        let id = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        id.is_some_and(|id| id.len() >= least_digits && id.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    name.starts_with('.')
        || NAMES.contains(&name)
        || is_numbered("_started_", "", 1)
        || is_numbered("_committed_", "", 1)
        || is_numbered("rejects-", ".jsonl", 16)
}

/// The part of a pattern from its first wildcard on.
struct Wildcard {
    whole: Pattern,
    /// What is left of it without its last part, its last two, and so on.
    folders: Vec<Pattern>,
    /// Its parts that ask for clutter by how they start, as `.*.csv` does.
    clutter: Vec<Pattern>,
}

impl Wildcard {
    fn new(rest: &Path) -> Result<Self, glob::PatternError> {
        // Only `*` and `?` are special, and one `*` already matches any depth.
        let mut rest = rest.to_string_lossy().replace('[', "[[]");
        while rest.contains("**") {
            rest = rest.replace("**", "*");
        }
        let folders = rest.match_indices('/').map(|(end, _)| Pattern::new(&rest[..end]));
        let clutter = rest
            .split('/')
            .filter(|part| part.starts_with(['.', '_']) || part.starts_with("rejects-"));
        Ok(Self {
            whole: Pattern::new(&rest)?,
            folders: folders.collect::<Result<_, _>>()?,
            clutter: clutter.map(Pattern::new).collect::<Result<_, _>>()?,
        })
    }
}

fn matches(pattern: &str, own_files: &OwnFiles) -> Result<Vec<PathBuf>> {
    let absolute = std::path::absolute(pattern).map_err(JobError::at(pattern))?;
    let is_wild = |path: &Path| !path.exists() && path.to_string_lossy().contains(['*', '?']);
    let root = absolute.ancestors().find(|path| !is_wild(path)).unwrap_or(&absolute);
    let rest = absolute.strip_prefix(root).ok().filter(|_| root != absolute);
    let wildcard = Wildcard::new(rest.unwrap_or("*".as_ref()))
        .map_err(|error| JobError::Invalid(format!("{pattern}: {}", error.msg)))?;

    let fits = |pattern: &Pattern, path: &Path| {
        pattern.matches(&path.strip_prefix(root).unwrap_or(path).to_string_lossy())
    };
    let is_passed_over = |path: &Path, is_folder: bool| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_asked_for = || wildcard.clutter.iter().any(|part| part.matches(&name));
        // This asks the file system, so it is spared the files that do not match.
        let is_own = || (fits(&wildcard.whole, path) || is_folder) && own_files.excludes(path);
        path != root
            && (name.ends_with(STAGED_SUFFIX) || (is_clutter(&name) && !is_asked_for()) || is_own())
    };

    let mut files = Vec::new();
    let walk = walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| !is_passed_over(entry.path(), entry.file_type().is_dir()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || !fits(&wildcard.whole, entry.path()) => {}
            Ok(entry) if entry.file_type().is_file() && entry.path().to_str().is_some() => {
                files.push(entry.into_path());
            }
            Ok(entry) => {
                return Err(JobError::Failed(format!(
                    "{} is not a regular file with a UTF-8 name",
                    entry.path().display()
                )));
            }
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let cause = error
                    .into_io_error()
                    .unwrap_or_else(|| std::io::Error::other("its links form a loop"));
                let is_matched = path == root
                    || wildcard.folders.iter().chain([&wildcard.whole]).any(|it| fits(it, &path));
                if is_passed_over(&path, false) {
                    continue;
                } else if is_matched {
                    return Err(JobError::at(path)(cause));
                } else if cause.kind() == std::io::ErrorKind::PermissionDenied {
                    tracing::warn!("{} is not searched for {pattern}: {cause}", path.display());
                }
            }
        }
    }
    Ok(files)
}
