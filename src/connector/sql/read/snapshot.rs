//! One view of a PostgreSQL database, for all the tasks that a process runs on it.

use std::sync::Mutex;

use crate::connector::sql::Dialect;
use crate::connector::sql::connection::{Connection, Sql, SqlError};
use crate::connector::sql::database::{Access, Database};
use crate::sync::lock;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";

/// The connection that keeps the snapshot alive, and the snapshot's name.
#[derive(Default)]
pub(super) struct Snapshot(Mutex<Option<(Box<dyn Connection>, String)>>);

impl Snapshot {
    /// Has `connection` see the snapshot, taking it first if there is none.
    pub fn join(&self, database: &Database, connection: &mut dyn Connection) -> Sql<()> {
        if database.dialect != Dialect::Postgres {
            return Ok(());
        }
        let mut held = lock(&self.0);
        let (holder, name) = match held.take() {
            Some(taken) => taken,
            None => {
                let mut holder = database.connect(Access::Read)?;
                holder.execute(BEGIN)?;
                let name = holder.texts("SELECT pg_export_snapshot()")?.concat();
                (holder, name)
            }
        };
        // If this fails the holder has gone, as at a restart, and the next attempt takes a new one.
        match connection.execute(&format!(
            "{BEGIN}; SET TRANSACTION SNAPSHOT {}",
            connection.literal((&name).into())?
        )) {
            Err(SqlError::Data(cause) | SqlError::Other(cause)) => {
                Err(SqlError::Lost(format!("the run's snapshot is gone: {cause}")))
            }
            joined => joined.map(|_| *held = Some((holder, name))),
        }
    }

    pub fn release(&self) {
        lock(&self.0).take();
    }
}
