//! The `job_run` and `job_tasks` tables.

use rusqlite::params;
use serde_json::Value;

use super::{Fallible, Fault, Reader, Round};
use crate::event::Tally;

/// How far a run has come. Each stage is synced before the work of the next begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// The tasks are fixed; the target has not been prepared.
    Planned,
    Running,
    /// Every row is with the target, which has yet to show them.
    Delivered,
    Finished,
}

const STAGES: [(Stage, &str); 4] = [
    (Stage::Planned, "planned"),
    (Stage::Running, "running"),
    (Stage::Delivered, "delivered"),
    (Stage::Finished, "finished"),
];

#[derive(Debug, Clone)]
pub(crate) struct RunRow {
    pub token: String,
    pub run_id: Option<String>,
    pub stage: Stage,
    pub identity: Value,
    pub watermarks: Value,
    pub tasks: Vec<TaskRow>,
}

#[derive(Debug, Clone)]
pub(crate) struct TaskRow {
    pub content: usize,
    pub channel: String,
    pub source: Value,
    pub target: Value,
    pub columns: Value,
    pub done: Option<Done>,
}

#[derive(Debug, Clone)]
pub(crate) struct Done {
    pub queued: Tally,
    pub filtered: u64,
    pub position: Vec<u8>,
}

fn json(row: &rusqlite::Row<'_>, column: usize) -> Fallible<Value> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|error| {
        Fault::Damaged(format!("the record of the last run is unreadable: {error}"))
    })
}

impl Reader<'_> {
    pub fn last_run(&self) -> Fallible<Option<RunRow>> {
        let query =
            "SELECT content, channel, source, target, columns, done, events, bytes, position, filtered
                     FROM job_tasks ORDER BY id";
        let tasks = self.all(query, [], |row| {
            let done = Done {
                queued: Tally::new(row.get(6)?, row.get(7)?),
                filtered: row.get(9)?,
                position: row.get::<_, Option<_>>(8)?.unwrap_or_default(),
            };
            Ok(TaskRow {
                content: row.get(0)?,
                channel: row.get(1)?,
                source: json(row, 2)?,
                target: json(row, 3)?,
                columns: json(row, 4)?,
                done: row.get::<_, bool>(5)?.then_some(done),
            })
        })?;
        self.first("SELECT token, run_id, stage, identity, watermarks FROM job_run", [], |row| {
            let stage: String = row.get(2)?;
            let stage = STAGES.iter().find(|(_, name)| *name == stage).map(|(stage, _)| *stage);
            let stage = stage
                .ok_or_else(|| Fault::Damaged("the last run has an unknown stage".to_owned()))?;
            Ok(RunRow {
                token: row.get(0)?,
                run_id: row.get(1)?,
                stage,
                identity: json(row, 3)?,
                watermarks: json(row, 4)?,
                tasks,
            })
        })
    }
}

impl Round<'_> {
    /// Replaces the last run, and deletes the channels whose names start with `old_prefix`.
    pub fn start_run(&mut self, run: &RunRow, old_prefix: Option<&str>) -> Fallible<()> {
        for row in self.channels()? {
            if old_prefix.is_some_and(|prefix| row.key.name.starts_with(prefix)) {
                self.remove_channel(&row.key.name)?;
            }
        }
        self.run("DELETE FROM job_tasks", [])?;
        let values = params![
            run.token,
            run.run_id,
            self.now,
            run.identity.to_string(),
            run.watermarks.to_string()
        ];
        self.run("INSERT OR REPLACE INTO job_run VALUES (1, ?, ?, 'planned', ?, ?, ?)", values)?;
        for (id, task) in run.tasks.iter().enumerate() {
            let [source, target, columns] =
                [&task.source, &task.target, &task.columns].map(Value::to_string);
            self.run(
                "INSERT INTO job_tasks (id, content, channel, source, target, columns) VALUES (?, ?, ?, ?, ?, ?)",
                params![id, task.content, task.channel, source, target, columns],
            )?;
        }
        Ok(())
    }

    pub fn set_stage(&mut self, stage: Stage) -> Fallible<()> {
        self.run("UPDATE job_run SET stage = ?", [STAGES[stage as usize].1]).map(drop)
    }

    /// Keeps what the summary and the last steps need of a task, and deletes its drained channel.
    pub fn complete_task(&mut self, id: usize, channel: &str, done: &Done) -> Fallible<()> {
        let update = "UPDATE job_tasks SET done = 1, events = ?, bytes = ?, filtered = ?, position = ? WHERE id = ?";
        self.run(
            update,
            params![done.queued.events, done.queued.bytes, done.filtered, done.position, id],
        )?;
        self.remove_channel(channel)
    }
}
