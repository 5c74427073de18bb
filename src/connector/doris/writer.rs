//! `doriswriter` and `starrockswriter`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::parameters::{self, Columns};
use super::sink::no_such_column;
use super::{Server, StreamLoad, StreamLoadSink};
use crate::connector::{Context, Input, JobError, Params, Result, Slice, Writer};
use crate::flush::Policy;

pub(super) struct StreamLoadWriter {
    /// Without its columns, which each task's target holds.
    settings: StreamLoad,
    columns: Columns,
    policy: Policy,
}

impl StreamLoadWriter {
    pub fn new(server: Server, params: &Params<'_>, context: &Context) -> Result<Self> {
        for place in ["preSql", "postSql"].map(|key| params.get(key)) {
            if !place.items().is_empty() {
                return Err(place.error("is not supported"));
            }
        }
        let writer = Self {
            settings: parameters::settings(server, params, context)?,
            columns: parameters::columns(params)?,
            policy: parameters::policy(server, params)?,
        };
        StreamLoadSink::new(writer.with_columns(writer.columns_so_far())).map_err(|error| {
            let place =
                error.setting.splitn(2, '.').fold(params.clone(), |place, key| place.get(key));
            place.error(error.cause)
        })?;
        Ok(writer)
    }

    /// Enough to check the settings and to ask the server for the real ones.
    fn columns_so_far(&self) -> Vec<String> {
        match &self.columns {
            Columns::Listed(names) => names.clone(),
            Columns::All | Columns::ByName => vec!["*".to_owned()],
        }
    }

    fn with_columns(&self, columns: Vec<String>) -> StreamLoad {
        StreamLoad { columns, ..self.settings.clone() }
    }

    fn sink(&self, columns: Vec<String>) -> Result<StreamLoadSink> {
        StreamLoadSink::new(self.with_columns(columns)).map_err(|error| self.failed(error))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> JobError {
        JobError::Failed(format!("{}.{}: {cause}", self.settings.database, self.settings.table))
    }

    fn table_columns(&self) -> Result<Vec<String>> {
        let listed = self.sink(self.columns_so_far())?.table_columns();
        listed.map_err(|error| self.failed(format!("cannot list its columns: {error}")))
    }

    /// The table's spelling of `names`. The server would leave a column NULL for any other.
    fn respell(&self, names: &[String], table: &[String]) -> Result<Vec<String>> {
        let respell = |name: &String| {
            let found = table.iter().find(|column| column.to_lowercase() == name.to_lowercase());
            found.cloned().ok_or_else(|| self.failed(no_such_column(name, table)))
        };
        names.iter().map(respell).collect()
    }
}

impl Writer for StreamLoadWriter {
    fn plan(&self, _token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        let for_all = |columns: Vec<String>| vec![json!({"columns": columns}); slices.len()];
        match &self.columns {
            Columns::Listed(names) if self.settings.maps_columns() => Ok(for_all(names.clone())),
            Columns::Listed(names) => match self.table_columns() {
                Ok(table) => self.respell(names, &table).map(for_all),
                // Loading needs no right to read the table, and can wait for an outage to end.
                Err(error) => {
                    tracing::warn!("{error}; the names in `column` are not checked");
                    Ok(for_all(names.clone()))
                }
            },
            Columns::All => self.table_columns().map(for_all),
            Columns::ByName => {
                let table = self.table_columns()?;
                let target = |slice: &Slice| match slice.columns.as_slice() {
                    [] => Err(self.failed(format!("{} has no column names to match", slice.name))),
                    names => Ok(json!({"columns": self.respell(names, &table)?})),
                };
                slices.iter().map(target).collect()
            }
        }
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        input.flush_to(&self.sink(Vec::deserialize(&target["columns"])?)?, &self.policy)?;
        Ok(Vec::new())
    }
}
