//! Finding a reader's files.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::STAGED_SUFFIX;
use crate::connector::{JobError, Params, Result};

/// A reader's `path`. A folder stands for everything under it, and `*` also crosses `/`, as in DataX.
pub(super) struct Paths(Vec<String>);

impl Paths {
    pub fn new(params: &Params<'_>) -> Result<Self> {
        let path = params.get("path");
        let patterns: Vec<String> = path
            .items()
            .iter()
            .map(|item| item.required_text().map(str::to_owned))
            .collect::<Result<_>>()?;
        if patterns.is_empty() { Err(path.error("is required")) } else { Ok(Self(patterns)) }
    }

    /// As absolute paths: each pattern's in order of name, and each file once.
    pub fn files(&self) -> Result<Vec<String>> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for pattern in &self.0 {
            let found = matches(pattern)?;
            if found.is_empty() {
                return Err(JobError::Failed(format!("no file matches {pattern}")));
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

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let absolute = std::path::absolute(pattern).map_err(JobError::at(pattern))?;
    let is_wild = |path: &Path| !path.exists() && path.to_string_lossy().contains(['*', '?']);
    let root = absolute.ancestors().find(|path| !is_wild(path)).unwrap_or(&absolute);
    let wildcard = absolute.strip_prefix(root).ok().filter(|_| root != absolute).map(|rest| {
        // Only `*` and `?` are special, and one `*` already matches any depth.
        let mut rest = rest.to_string_lossy().replace('[', "[[]");
        while rest.contains("**") {
            rest = rest.replace("**", "*");
        }
        glob::Pattern::new(&rest)
            .map_err(|error| JobError::Invalid(format!("{pattern}: {}", error.msg)))
    });
    let wildcard = wildcard.transpose()?;

    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(root).to_owned();
            JobError::at(path)(
                error
                    .into_io_error()
                    .unwrap_or_else(|| std::io::Error::other("its links form a loop")),
            )
        })?;
        let within = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let is_wanted = !entry.file_type().is_dir()
            && !entry.file_name().to_string_lossy().ends_with(STAGED_SUFFIX)
            && wildcard.as_ref().is_none_or(|wildcard| wildcard.matches(&within.to_string_lossy()));
        if is_wanted && (!entry.file_type().is_file() || entry.path().to_str().is_none()) {
            return Err(JobError::Failed(format!(
                "{} is not a regular file with a UTF-8 name",
                entry.path().display()
            )));
        }
        files.extend(is_wanted.then(|| entry.into_path()));
    }
    Ok(files)
}
