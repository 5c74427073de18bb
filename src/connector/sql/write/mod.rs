//! `mysqlwriter`, `postgresqlwriter` and `sqlitewriter`.

mod fit;
mod load;
mod progress;

use std::path::Path;

use fit::Fitter;
use load::Load;
use progress::Progress;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Dialect;
use super::connection::{Connection, Insert, OnConflict, Sql, SqlError, unless_refused};
use super::database::{Access, Database, statements, table_names};
use super::field::Field;
use crate::connector::names::find_name;
use crate::connector::{Context, DataType, Input, JobError, Params, Result, Slice, Writer};

const BATCH_ROWS: u64 = 65_536;
const BATCH_BYTES: u64 = 8 << 20;

pub(super) struct SqlWriter {
    databases: Vec<Database>,
    tables: Vec<Table>,
    /// As SQL. `None` takes the names from each slice.
    columns: Option<Vec<String>>,
    creates_tables: bool,
    on_conflict: OnConflict,
    pre_sql: Vec<String>,
    post_sql: Vec<String>,
    batch_rows: usize,
    batch_bytes: u64,
    fitter: Fitter,
    delivery: Delivery,
    records_progress: bool,
}

struct Table {
    database: usize,
    /// As the job file has it.
    name: String,
    sql: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Delivery {
    ExactlyOnce,
    AtLeastOnce,
}

#[derive(Serialize, Deserialize)]
struct Target {
    run: String,
    task: usize,
    table: usize,
    /// The columns of a table that is missing, given with its first task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    create: Vec<(String, DataType)>,
}

impl SqlWriter {
    pub fn new(dialect: Dialect, params: &Params<'_>, context: &Context) -> Result<Self> {
        let (mut databases, mut tables) = (Vec::new(), Vec::new());
        for (database, entry) in params.get("connection").items().iter().enumerate() {
            databases.push(Database::new(dialect, params, entry, context)?);
            let names = table_names(entry.get("table").required()?)?;
            tables.extend(names.into_iter().map(|name| Table {
                database,
                sql: dialect.table_name(&name),
                name,
            }));
        }
        for database in databases.iter().filter(|_| dialect == Dialect::Sqlite) {
            params.own_files.add(Path::new(&database.url().database));
        }
        if tables.is_empty() {
            return Err(params.get("connection").error("must give a jdbcUrl and a table"));
        }
        let (list, by_name) =
            (params.get("column"), params.get("columnsByName").flag()?.unwrap_or(false));
        let columns: Vec<String> =
            statements(&list)?.iter().map(|name| dialect.name_or_sql(name)).collect();
        if columns.is_empty() != by_name {
            return Err(list.error(if by_name {
                "cannot be given with columnsByName"
            } else {
                "is required"
            }));
        }
        let deliveries =
            [("exactlyOnce", Delivery::ExactlyOnce), ("atLeastOnce", Delivery::AtLeastOnce)];
        let delivery = params.get("delivery").choice(&deliveries)?.unwrap_or(Delivery::ExactlyOnce);
        let empty_as_null = params.get("emptyAsNull").flag()?.unwrap_or(true);
        let encodings = [("base64", true), ("text", false)];
        let has_base64 = params.get("byteEncoding").choice(&encodings)?.unwrap_or(false);
        Ok(Self {
            databases,
            tables,
            columns: (!by_name).then_some(columns),
            creates_tables: params.get("createTable").flag()?.unwrap_or(false),
            on_conflict: write_mode(&params.get("writeMode"), dialect)?,
            pre_sql: statements(&params.get("preSql"))?,
            post_sql: statements(&params.get("postSql"))?,
            batch_rows: params.get("batchSize").limit()?.unwrap_or(BATCH_ROWS) as usize,
            batch_bytes: params.get("batchByteSize").limit()?.unwrap_or(BATCH_BYTES),
            fitter: Fitter { dialect, formats: context.formats.clone(), empty_as_null, has_base64 },
            delivery,
            records_progress: context.is_persistent && delivery == Delivery::ExactlyOnce,
        })
    }

    fn with<T>(
        &self,
        table: &Table,
        access: Access,
        work: impl FnOnce(&mut dyn Connection) -> Sql<T>,
    ) -> Result<T> {
        self.databases[table.database].with(access, &format!("table {}", table.name), work)
    }

    /// The columns to create `table` with, or none if it is there and can take `slices`.
    fn check(&self, table: &Table, slices: &[Slice]) -> Result<Vec<(String, DataType)>> {
        let url = self.databases[table.database].url();
        let has_no_file = url.dialect == Dialect::Sqlite && !Path::new(&url.database).exists();
        let check = |connection: &mut dyn Connection| {
            if self.creates_tables
                && unless_refused(connection.describe(&format!("SELECT * FROM {}", table.sql)))?
                    .is_none()
            {
                return Ok(false);
            }
            if self.delivery == Delivery::ExactlyOnce && !connection.is_transactional(&table.sql)? {
                return Err(SqlError::Other(
                    "its engine cannot roll back, so a failure would leave part of a batch in it; use InnoDB, or set the \
                     writer's \"delivery\" to \"atLeastOnce\"".to_owned(),
                ));
            }
            let mut shapes = slices.chunk_by(|a, b| a.columns == b.columns);
            shapes
                .try_for_each(|same| self.insert_for(table, &same[0], connection).map(drop))
                .map(|()| true)
        };
        if !(self.creates_tables && has_no_file) && self.with(table, Access::Write, check)? {
            return Ok(Vec::new());
        }
        let Some(slice) = slices.first() else { return Ok(Vec::new()) };
        let names = match &self.columns {
            Some(listed) if listed != &["*"] => {
                listed.iter().map(|name| name.trim_matches(['`', '"']).to_owned()).collect()
            }
            _ if slice.columns.is_empty() => return Err(JobError::Failed(nameless(slice))),
            _ => slice.columns.clone(),
        };
        Ok(names
            .into_iter()
            .zip(slice.types.iter().copied().chain(std::iter::repeat(DataType::Text)))
            .collect())
    }

    fn insert_for(
        &self,
        table: &Table,
        slice: &Slice,
        connection: &mut dyn Connection,
    ) -> Sql<Insert> {
        let dialect = self.fitter.dialect;
        let list = self.columns.as_ref().map_or("*".to_owned(), |columns| columns.join(", "));
        let mut fields = connection.describe(&format!("SELECT {list} FROM {}", table.sql))?;
        if self.columns.is_none() {
            fields = by_name(&fields, slice)?;
        } else if !slice.types.is_empty() && slice.types.len() != fields.len() {
            return Err(SqlError::Other(width_mismatch(slice, slice.types.len(), fields.len())));
        }
        if let Some((_, twice)) = fields
            .iter()
            .enumerate()
            .find(|(at, field)| fields[..*at].iter().any(|other| other.name == field.name))
        {
            return Err(SqlError::Other(format!("the column `{}` is given twice", twice.name)));
        }
        let needs_key = match &self.on_conflict {
            OnConflict::Update(key) => key.is_empty() && dialect != Dialect::MySql,
            on_conflict => *on_conflict == OnConflict::Replace && dialect == Dialect::Postgres,
        };
        let mut on_conflict = self.on_conflict.clone();
        if needs_key {
            let key = connection.primary_key(&table.sql)?;
            if key.is_empty() {
                return Err(SqlError::Other(
                    "it has no primary key; name a unique key in writeMode, as in `update (id)`"
                        .to_owned(),
                ));
            }
            on_conflict = OnConflict::Update(key.iter().map(|name| dialect.quote(name)).collect());
        }
        Ok(Insert { table: table.sql.clone(), fields, on_conflict })
    }

    /// Each table with its targets. Those that another writer planned are left out.
    fn by_table<'a>(&self, targets: impl Iterator<Item = &'a Value>) -> Vec<(&Table, Vec<Target>)> {
        let mut tables: Vec<_> = self.tables.iter().map(|table| (table, Vec::new())).collect();
        for target in targets.flat_map(Target::deserialize) {
            if let Some((_, targets)) = tables.get_mut(target.table) {
                targets.push(target);
            }
        }
        tables
    }

    fn progress(
        &self,
        table: &Table,
        target: &Target,
        connection: &dyn Connection,
    ) -> Sql<Progress> {
        Progress::beside(&table.sql, &target.run, self.fitter.dialect, connection)
    }

    fn run_all(&self, key: &str, statements: &[String]) -> Result<()> {
        for table in self.tables.iter().filter(|_| !statements.is_empty()) {
            self.databases[table.database].with(
                Access::Write,
                &format!("{key} of {}", table.name),
                |connection| {
                    statements.iter().try_for_each(|sql| {
                        connection.execute(&sql.replace("@table", &table.name)).map(drop)
                    })
                },
            )?;
        }
        Ok(())
    }
}

impl Writer for SqlWriter {
    fn plan(&self, token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        let (tables, tasks) = (self.tables.len(), slices.len());
        if tables != 1 && tables != tasks {
            return Err(JobError::Invalid(format!(
                "the writer lists {tables} tables and the reader has {tasks} tasks; list one table for all, or one for each"
            )));
        }
        let mut targets = Vec::new();
        for (table, slices) in slices.chunks((tasks / tables).max(1)).enumerate() {
            let mut create = self.check(&self.tables[table], slices)?;
            for _ in slices {
                let target = Target {
                    run: token.to_owned(),
                    task: targets.len(),
                    table,
                    create: std::mem::take(&mut create),
                };
                targets.push(serde_json::to_value(target)?);
            }
        }
        Ok(targets)
    }

    /// `preSql` comes last, so that it does not empty a table that the job then cannot fill.
    fn prepare(&self, targets: &[&Value]) -> Result<()> {
        for (table, targets) in self.by_table(targets.iter().copied()) {
            let Some(first) =
                targets.first().filter(|first| self.records_progress || !first.create.is_empty())
            else {
                continue;
            };
            self.with(table, Access::Create, |connection| {
                if !first.create.is_empty() {
                    connection
                        .execute(&self.fitter.dialect.create_table(&table.sql, &first.create))?;
                }
                if self.records_progress {
                    self.progress(table, first, connection)?
                        .start(targets.iter().map(|target| target.task), connection)?;
                }
                Ok(())
            })?;
        }
        self.run_all("preSql", &self.pre_sql)
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        let target = Target::deserialize(target)?;
        let table = self
            .tables
            .get(target.table)
            .ok_or_else(|| JobError::Failed("the run's table is not in the job".to_owned()))?;
        self.with(table, Access::Write, |connection| {
            let insert = self.insert_for(table, input.slice(), connection)?;
            let progress = self
                .records_progress
                .then_some((self.progress(table, &target, connection)?, target.task));
            Load { writer: self, connection, insert, progress }.run(input)
        })?;
        Ok(Vec::new())
    }

    fn publish(&self, _written: &[(&Value, &[u8])]) -> Result<()> {
        self.run_all("postSql", &self.post_sql)
    }

    fn clean_up(&self, targets: &[&Value]) -> Result<()> {
        for (table, targets) in self.by_table(targets.iter().copied()) {
            if let Some(first) = targets.first().filter(|_| self.records_progress) {
                self.with(table, Access::Write, |connection| {
                    self.progress(table, first, connection)?.remove(connection)
                })?;
            }
        }
        Ok(())
    }
}

fn write_mode(place: &Params<'_>, dialect: Dialect) -> Result<OnConflict> {
    let text = place.text()?.unwrap_or("insert").trim();
    let (words, key) =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((text, ""));
    let key: Vec<String> = key
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(|name| dialect.name_or_sql(name))
        .collect();
    Ok(match words.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
        ["update" | "upsert"] => OnConflict::Update(key),
        [] | ["insert"] if key.is_empty() => OnConflict::Fail,
        ["insert", "ignore"] if key.is_empty() => OnConflict::Ignore,
        ["replace"] if key.is_empty() => OnConflict::Replace,
        _ => return Err(place.error(format!("`{text}` is not supported; use insert, insert ignore, replace, update or update (key, ...)"))),
    })
}

/// The table's columns that have the slice's names, in the slice's order.
fn by_name(fields: &[Field], slice: &Slice) -> Sql<Vec<Field>> {
    if slice.columns.is_empty() {
        return Err(SqlError::Other(nameless(slice)));
    }
    let names: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
    let find = |name: &String| match find_name(&names, name) {
        Ok(index) => Ok(fields[index].clone()),
        Err(cause) => Err(SqlError::Other(format!("it cannot take {}: {cause}", slice.name))),
    };
    slice.columns.iter().map(find).collect()
}

fn nameless(slice: &Slice) -> String {
    format!("the columns of {} have no names, so the writer's `column` must list them", slice.name)
}

fn width_mismatch(slice: &Slice, found: usize, wanted: usize) -> String {
    format!("a row of {} has {found} columns, and the writer takes {wanted}", slice.name)
}
