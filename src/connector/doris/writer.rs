//! `doriswriter` and `starrockswriter`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::parameters::{self, Columns};
use super::statements::Statements;
use super::{Server, StreamLoad, StreamLoadSink};
use crate::connector::names::find_name;
use crate::connector::{Context, Input, JobError, Params, Result, Slice, Writer};
use crate::flush::Policy;

pub(super) struct StreamLoadWriter {
    /// Without its columns, which each task's target holds.
    settings: StreamLoad,
    columns: Columns,
    policy: Policy,
    statements: Option<Statements>,
}

impl StreamLoadWriter {
    pub fn new(server: Server, params: &Params<'_>, context: &Context) -> Result<Self> {
        let settings = parameters::settings(server, params, context)?;
        let writer = Self {
            statements: Statements::new(params, &settings.table)?,
            settings,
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

    /// Over the MySQL protocol or Doris's HTTP interface, whichever answers. A job that names its
    /// columns may have a `jdbcUrl` that was never meant to work, so it tries that one last.
    fn table_columns(&self) -> Result<Vec<String>> {
        let sink = self.sink(self.columns_so_far())?;
        let by_http = || sink.table_columns().map_err(|error| error.to_string());
        let by_sql = || match &self.statements {
            Some(sql) => sql.table_columns(&self.settings).map_err(|error| error.to_string()),
            None => Err("the job has no jdbcUrl".to_owned()),
        };
        let [first, second]: [&dyn Fn() -> _; 2] = match self.columns {
            Columns::Listed(_) => [&by_http, &by_sql],
            Columns::All | Columns::ByName => [&by_sql, &by_http],
        };
        first().or_else(|cause| {
            second()
                .map_err(|other| self.failed(format!("cannot list its columns: {cause}; {other}")))
        })
    }

    /// The table's spelling of `names`. The server would leave a column NULL for any other.
    fn respell(&self, names: &[String], table: &[String]) -> Result<Vec<String>> {
        let respell = |name: &String| {
            find_name(table, name)
                .map(|index| table[index].clone())
                .map_err(|cause| self.failed(cause))
        };
        names.iter().map(respell).collect()
    }
}

impl Writer for StreamLoadWriter {
    fn plan(&self, _token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        self.statements.iter().try_for_each(|sql| sql.check(&self.settings))?;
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

    fn prepare(&self, _targets: &[&Value]) -> Result<()> {
        self.statements.iter().try_for_each(|sql| sql.run(&self.settings, &sql.before))
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        input.flush_to(&self.sink(Vec::deserialize(&target["columns"])?)?, &self.policy)?;
        Ok(Vec::new())
    }

    fn publish(&self, _written: &[(&Value, &[u8])]) -> Result<()> {
        self.statements.iter().try_for_each(|sql| sql.run(&self.settings, &sql.after))
    }
}
