//! MySQL and MariaDB. Rows are read in the binary protocol, which keeps every digit of a FLOAT,
//! and written as `INSERT`s of many rows.

mod client;
mod values;
mod zone;

pub(crate) use client::MySqlClient;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use mysql::prelude::Queryable;
pub(super) use values::ZeroDates;

use super::Dialect;
use super::connection::{Connection, Insert, OnConflict, OnRow, Row, Sql, SqlError};
use super::database::Login;
use super::dialect::schema_prefix;
use super::field::Field;
use super::url::Url;
use crate::record::{Column, Formats};

/// Run after the job's own `session`, since exact values depend on it. The server gives up on a
/// client that stops reading, which a reader does whenever its target is slow.
const SET_UP: &str = "SET NAMES utf8mb4, autocommit = 1, sql_notes = 1, max_error_count = 65535, \
    net_write_timeout = 172800, max_sort_length = 16384, \
    sql_mode = CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), \
    IF(@@sql_mode = '', '', ','), 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')";

/// Warnings that a value was changed, which even strict mode gives for some.
const CHANGED_VALUE: [u16; 5] = [1264, 1265, 1292, 1366, 1406];

pub(super) struct MySql {
    client: MySqlClient,
    /// With the session's zone.
    formats: Formats,
    zero_dates: ZeroDates,
    loading: Loading,
}

#[derive(Default)]
struct Loading {
    /// What comes before and after the rows.
    ends: [String; 2],
    /// For each column that is an ENUM or a SET, its definition.
    labels: Vec<Option<String>>,
    most_bytes: usize,
}

impl MySql {
    pub fn open(
        url: &Url,
        login: &Login,
        zone: Option<&TimeZone>,
        session: &[String],
    ) -> Sql<Self> {
        let mut this = Self {
            client: MySqlClient::open(url, login)?,
            formats: Formats::default(),
            zero_dates: ZeroDates::of(url).map_err(SqlError::Other)?,
            loading: Loading::default(),
        };
        session.iter().try_for_each(|sql| this.execute(sql).map(drop))?;
        this.execute(SET_UP)?;
        if let Some(zone) = zone {
            this.formats.zone = zone::set(&mut this, zone)?;
        }
        Ok(this)
    }

    fn field(&self, column: &mysql::Column) -> Field {
        values::field(column, self.formats.zone.following(Timestamp::UNIX_EPOCH).next().is_none())
    }

    /// One column of a `SHOW` statement, which cannot always be prepared.
    fn show(&mut self, statement: &str, column: &str) -> Sql<Vec<String>> {
        let rows: Vec<mysql::Row> = self.client.run(|conn| conn.query(statement))?;
        Ok(rows
            .iter()
            .map(|row| row.get_opt(column).and_then(Result::ok).unwrap_or_default())
            .collect())
    }
}

impl Connection for MySql {
    fn execute(&mut self, sql: &str) -> Sql<u64> {
        self.client.changed_by(sql)
    }

    fn describe(&mut self, query: &str) -> Sql<Vec<Field>> {
        let statement = self.client.run(|conn| conn.prep(query))?;
        Ok(statement.columns().iter().map(|column| self.field(column)).collect())
    }

    fn scan(&mut self, query: &str, width: usize, on_row: OnRow<'_>) -> Sql<()> {
        let (formats, zero_dates, mut row) = (&self.formats, self.zero_dates, Row::new(width));
        let mut kinds = Vec::new();
        self.client.stream(query, |found| {
            if kinds.is_empty() {
                kinds.extend(
                    found.columns_ref().iter().map(|column| values::field(column, true).kind),
                );
            }
            row.clear();
            for (index, kind) in kinds.iter().enumerate() {
                values::push(
                    found.as_ref(index).unwrap_or(&mysql::Value::NULL),
                    *kind,
                    formats,
                    zero_dates,
                    &mut row,
                )?;
            }
            on_row(&row)
        })
    }

    fn literal(&self, value: Column<'_>) -> Sql<String> {
        let mut sql = Vec::new();
        values::write(value, &self.formats, self.client.escapes_backslashes(), &mut sql)
            .map_err(SqlError::Other)?;
        Ok(String::from_utf8_lossy(&sql).into_owned())
    }

    fn primary_key(&mut self, table: &str) -> Sql<Vec<String>> {
        self.show(&format!("SHOW KEYS FROM {table} WHERE Key_name = 'PRIMARY'"), "Column_name")
    }

    fn time_zone(&mut self) -> Sql<Option<String>> {
        zone::of_server(self).map(Some)
    }

    /// A TIMESTAMP travels as the session's wall clock, which at a fixed offset never repeats.
    fn use_exact_instants(&mut self) -> Sql<()> {
        let fixed = TimeZone::fixed(self.formats.zone.to_offset(Timestamp::now()));
        self.formats.zone = zone::set(self, &fixed)?;
        Ok(())
    }

    fn is_transactional(&mut self, table: &str) -> Sql<bool> {
        let schema = schema_prefix(table);
        let literal = |name: &str| {
            self.literal(Column::String(&name.trim_matches(['`', '"']).replace("``", "`")))
        };
        let name = literal(&table[schema.len()..])?;
        let schema = schema.strip_suffix('.').map_or(Ok("DATABASE()".to_owned()), literal)?;
        // MariaDB's Aria is crash-safe, but has no savepoints because it cannot roll back.
        let query = format!(
            "SELECT COUNT(*) FROM information_schema.tables t JOIN information_schema.engines e USING (engine) \
             WHERE t.table_schema = {schema} AND t.table_name = {name} AND e.savepoints <> 'YES'"
        );
        Ok(self.number(&query)? == Some(0))
    }

    fn start_loading(&mut self, insert: &Insert) -> Sql<()> {
        self.use_exact_instants()?;
        let verb = if insert.on_conflict == OnConflict::Replace { "REPLACE" } else { "INSERT" };
        let head = format!(
            "{verb} INTO {} ({}) VALUES ",
            insert.table,
            Dialect::MySql.column_list(insert)
        );
        let tail = Dialect::MySql.conflict_clause(insert);
        let lists = format!(
            "SHOW COLUMNS FROM {} WHERE Type LIKE 'enum(%' OR Type LIKE 'set(%'",
            insert.table
        );
        let lists: Vec<_> =
            self.show(&lists, "Field")?.into_iter().zip(self.show(&lists, "Type")?).collect();
        let labels = |field: &Field| {
            Some(lists.iter().find(|(name, _)| name.eq_ignore_ascii_case(&field.name))?.1.clone())
        };
        let packet = self.number("SELECT @@max_allowed_packet")?.unwrap_or(0) as usize;
        self.loading = Loading {
            most_bytes: packet.saturating_sub(head.len() + tail.len() + 64),
            labels: insert.fields.iter().map(labels).collect(),
            ends: [head, tail],
        };
        Ok(())
    }

    #[inline]
    fn encode(&self, value: Column<'_>, index: usize, row: &mut Vec<u8>) -> Result<(), String> {
        // The server would take a number for the place of a label.
        if let (Some(Some(labels)), Column::String(text)) = (self.loading.labels.get(index), value)
            && text.trim().parse::<i64>().is_ok()
            && !labels.contains(&format!("'{text}'"))
        {
            return Err(format!("{value} is not in {labels}"));
        }
        row.push(if index == 0 { b'(' } else { b',' });
        values::write(value, &self.formats, self.client.escapes_backslashes(), row)
    }

    fn end_row(&self, row: &mut Vec<u8>) {
        row.extend_from_slice(b"),");
    }

    fn most_bytes(&self) -> usize {
        self.loading.most_bytes
    }

    fn load(&mut self, rows: &[u8]) -> Sql<()> {
        let rows = str::from_utf8(rows).map_err(|error| SqlError::Other(error.to_string()))?;
        let [head, tail] = &self.loading.ends;
        let sql = [head, rows.trim_end_matches(','), tail].concat();
        let warnings: Vec<(String, u16, String)> = self.client.run(|conn| {
            conn.query_drop(sql)?;
            if conn.warnings() == 0 { Ok(Vec::new()) } else { conn.query("SHOW WARNINGS") }
        })?;
        let changed = warnings.into_iter().find(|(_, code, _)| CHANGED_VALUE.contains(code));
        changed.map_or(Ok(()), |(_, _, message)| Err(SqlError::Data(message)))
    }
}
