//! Output files that appear whole or not at all.
//!
//! Each task writes a hidden file beside its destination, and commits its length with the rows in
//! it. When every task is done the hidden files get their names, and only then does old output go.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::STAGED_SUFFIX;
use crate::connector::{Input, JobError, Params, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum WriteMode {
    Truncate,
    Append,
    NonConflict,
}

/// Where a writer's files go.
#[derive(Debug)]
pub(crate) struct Destination {
    folder: PathBuf,
    name: String,
    /// With a mode, each task gets a file `name__<token>_<task><suffix>`. Without, their rows are
    /// joined in the file `name`, which is replaced.
    per_task: Option<(WriteMode, String)>,
}

/// One task's file.
#[derive(Serialize, Deserialize)]
struct Target {
    hidden: PathBuf,
    visible: PathBuf,
}

impl Destination {
    /// Reads `path`, `fileName`, `writeMode` and `suffix`.
    pub fn per_task(params: &Params<'_>) -> Result<Self> {
        let modes = [
            ("truncate", WriteMode::Truncate),
            ("append", WriteMode::Append),
            ("nonConflict", WriteMode::NonConflict),
        ];
        let mode = params.get("writeMode").required()?.choice(&modes)?;
        let suffix = params.get("suffix");
        let dotted = match suffix.text()?.unwrap_or_default() {
            text if text.contains('/') => return Err(suffix.error("must not contain `/`")),
            text if text.is_empty() || text.starts_with('.') => text.to_owned(),
            text => format!(".{text}"),
        };
        Ok(Self { per_task: mode.map(|mode| (mode, dotted)), ..Self::single(params)? })
    }

    /// Reads `path` and `fileName`.
    pub fn single(params: &Params<'_>) -> Result<Self> {
        let (folder, name) = (params.get("path"), params.get("fileName"));
        if name.required_text()?.contains('/') {
            return Err(name.error("must not contain `/`; put folders in `path`"));
        }
        let absolute =
            std::path::absolute(folder.required_text()?).map_err(|error| folder.error(error))?;
        Ok(Self { folder: absolute, name: name.required_text()?.to_owned(), per_task: None })
    }

    pub fn plan(&self, token: &str, tasks: usize) -> Result<Vec<Value>> {
        if let (Some((WriteMode::NonConflict, _)), Some(existing)) =
            (&self.per_task, self.outputs_in(&self.folder)?.first())
        {
            return Err(JobError::Failed(format!(
                "{} exists, and writeMode is nonConflict",
                existing.display()
            )));
        }
        let target = |task| {
            let own_name = format!("{}__{token}_{task:05}", self.name);
            let name = self
                .per_task
                .as_ref()
                .map_or_else(|| self.name.clone(), |(_, suffix)| own_name.clone() + suffix);
            let hidden = self.folder.join(format!(".{own_name}{STAGED_SUFFIX}"));
            Ok(serde_json::to_value(Target { hidden, visible: self.folder.join(name) })?)
        };
        (0..tasks).map(target).collect()
    }

    /// Makes the folder, durably: a checkpoint must not outlive the path to its file.
    pub fn prepare(&self) -> Result<()> {
        let missing = self.folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&self.folder).map_err(JobError::at(&self.folder))?;
        self.folder.ancestors().take(missing).try_for_each(sync_parent)
    }

    pub fn publish(&self, written: &[(&Value, &[u8])]) -> Result<()> {
        let parse = |(target, length): &(&Value, &[u8])| {
            Ok((Target::deserialize(*target)?, serde_json::from_slice(length)?))
        };
        let parts: Vec<(Target, u64)> = written.iter().map(parse).collect::<Result<_>>()?;
        let Some((first, _)) = parts.first() else { return Ok(()) };
        parts.chunk_by(|a, b| a.0.visible == b.0.visible).try_for_each(publish_one)?;
        sync_parent(&first.visible)?;

        if let (Some((WriteMode::Truncate, _)), Some(folder)) =
            (&self.per_task, first.visible.parent())
        {
            // Other entries of this job may write under the same name, with tokens that start alike.
            let of_this_run = |path: &PathBuf| {
                self.id_of(path).and_then(|id| id.split('_').next()).map(str::to_owned)
            };
            let current: HashSet<_> =
                parts.iter().map(|(target, _)| of_this_run(&target.visible)).collect();
            for old in
                self.outputs_in(folder)?.iter().filter(|path| !current.contains(&of_this_run(path)))
            {
                remove_if_there(old)?;
            }
            sync_parent(&first.visible)?;
        }
        Ok(())
    }

    pub fn clean_up(targets: &[&Value]) -> Result<()> {
        // A target that some other writer planned has no file of ours.
        targets
            .iter()
            .filter_map(|target| Target::deserialize(*target).ok())
            .try_for_each(|target| remove_if_there(&target.hidden))
    }

    /// The part after `name__`, if `path` is named like our output or DataX's. `orders_2023` and
    /// `orders__notes.txt` are not the output of `orders`.
    fn id_of<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let id = path
            .file_name()?
            .to_str()?
            .strip_prefix(&self.name)?
            .strip_prefix("__")?
            .split('.')
            .next()?;
        let is_id = id.len() >= 16
            && !id.contains("__")
            && id.bytes().all(|byte| byte == b'_' || byte.is_ascii_hexdigit());
        is_id.then_some(id)
    }

    fn outputs_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let paths = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
        });
        match paths {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            paths => Ok(paths
                .map_err(JobError::at(folder))?
                .into_iter()
                .filter(|path| self.id_of(path).is_some())
                .collect()),
        }
    }
}

/// Joins `parts` onto the first and renames it. The others stay until the run has finished, so that
/// this can start over.
fn publish_one(parts: &[(Target, u64)]) -> Result<()> {
    let [(first, length), rest @ ..] = parts else { return Ok(()) };
    let total: u64 = parts.iter().map(|(_, length)| length).sum();
    if !first.hidden.exists() && fs::metadata(&first.visible).is_ok_and(|file| file.len() == total)
    {
        return Ok(());
    }
    let mut file = open_at(&first.hidden, *length)?;
    for (part, length) in rest {
        drop(open_at(&part.hidden, *length)?);
        File::open(&part.hidden)
            .and_then(|mut part| io::copy(&mut part, &mut file))
            .map_err(JobError::at(&first.hidden))?;
    }
    if !rest.is_empty() {
        file.sync_data().map_err(JobError::at(&first.hidden))?;
    }
    fs::rename(&first.hidden, &first.visible).map_err(JobError::at(&first.visible))
}

/// Opens a file to append after its first `length` bytes, cutting off what was never committed.
fn open_at(path: &Path, length: u64) -> Result<File> {
    let found = fs::metadata(path).map_or(0, |file| file.len());
    if found < length {
        return Err(shorter(path, found, length));
    }
    let file = File::options().append(true).create(true).open(path).map_err(JobError::at(path))?;
    if found > length {
        file.set_len(length).map_err(JobError::at(path))?;
    }
    Ok(file)
}

fn shorter(path: &Path, found: u64, length: u64) -> JobError {
    JobError::NeedsDecision(format!(
        "{} has {found} bytes where this run wrote {length}, so delivered rows are missing; put the file back, \
         or start again with --restart",
        path.display()
    ))
}

fn sync_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(JobError::at(folder))
}

fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(JobError::at(path)(error)),
        _ => Ok(()),
    }
}

/// A task's hidden file, open at its last committed length.
pub(crate) struct StagedFile {
    file: File,
    path: PathBuf,
    length: u64,
}

impl StagedFile {
    pub fn open(target: &Value, input: &Input<'_>) -> Result<Self> {
        let path = Target::deserialize(target)?.hidden;
        let length = input.position().map_or(Ok(0), serde_json::from_slice)?;
        let file = open_at(&path, length)?;
        if input.is_persistent() {
            sync_parent(&path)?;
        }
        Ok(Self { file, path, length })
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).map_err(JobError::at(&self.path))
    }

    /// Syncs the file, and returns the position to commit.
    pub fn sync(&mut self) -> Result<Vec<u8>> {
        self.file.sync_data().map_err(JobError::at(&self.path))?;
        Ok(self.length.to_string().into_bytes())
    }
}
