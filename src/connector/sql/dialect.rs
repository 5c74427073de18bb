//! The small differences in how the three databases spell SQL.

use super::connection::{Insert, OnConflict};
use crate::connector::DataType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    MySql,
    Postgres,
    Sqlite,
}

impl Dialect {
    /// As in JDBC URLs and the names of connectors.
    pub fn name(self) -> &'static str {
        match self {
            Self::MySql => "mysql",
            Self::Postgres => "postgresql",
            Self::Sqlite => "sqlite",
        }
    }

    pub fn quote(self, name: &str) -> String {
        let mark = if self == Self::Postgres { "\"" } else { "`" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    /// A name from a job file as SQL. A plain one means what it would unquoted, even if it is a
    /// keyword; anything else is SQL already.
    pub fn name_or_sql(self, text: &str) -> String {
        if !text.split('.').all(is_plain) {
            return text.to_owned();
        }
        let text = if self == Self::Postgres { text.to_ascii_lowercase() } else { text.to_owned() };
        text.split('.').map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// A table that can only be a name, though it may come quoted.
    pub fn table_name(self, text: &str) -> String {
        if text.contains(['"', '`', '[']) {
            return text.to_owned();
        }
        let part = |part| if is_plain(part) { self.name_or_sql(part) } else { self.quote(part) };
        text.split('.').map(part).collect::<Vec<_>>().join(".")
    }

    /// Selects a value as it is stored. SQLite's reader would otherwise go by its declared type.
    pub fn as_stored(self, column: &str) -> String {
        if self == Self::Sqlite { format!("+({column})") } else { column.to_owned() }
    }

    pub fn begin(self) -> &'static str {
        if self == Self::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    pub fn column_list(self, insert: &Insert) -> String {
        insert.fields.iter().map(|field| self.quote(&field.name)).collect::<Vec<_>>().join(", ")
    }

    /// What follows the rows of an `INSERT`.
    pub fn conflict_clause(self, insert: &Insert) -> String {
        let names = || insert.fields.iter().map(|field| self.quote(&field.name));
        let assignments = |new: fn(&str) -> String, kept: &[String]| {
            let changed = names().filter(|name| !kept.contains(name));
            changed.map(|name| format!("{name} = {}", new(&name))).collect::<Vec<_>>().join(", ")
        };
        match (self, &insert.on_conflict) {
            (_, OnConflict::Fail | OnConflict::Replace) => String::new(),
            // `INSERT IGNORE` would also cut and zero the values that do not fit.
            (Self::MySql, OnConflict::Ignore) => {
                format!(" ON DUPLICATE KEY UPDATE {}", assignments(str::to_owned, &[]))
            }
            (Self::MySql, OnConflict::Update(_)) => {
                format!(
                    " ON DUPLICATE KEY UPDATE {}",
                    assignments(|name| format!("VALUES({name})"), &[])
                )
            }
            (_, OnConflict::Ignore) => " ON CONFLICT DO NOTHING".to_owned(),
            (_, OnConflict::Update(key)) => {
                let changes = assignments(|name| format!("excluded.{name}"), key);
                let action = if changes.is_empty() {
                    "NOTHING".to_owned()
                } else {
                    format!("UPDATE SET {changes}")
                };
                format!(" ON CONFLICT ({}) DO {action}", key.join(", "))
            }
        }
    }

    pub fn create_table(self, table: &str, columns: &[(String, DataType)]) -> String {
        let column = |(name, kind): &(String, DataType)| {
            format!("{} {}", self.quote(name), self.type_for(*kind))
        };
        let columns: Vec<String> = columns.iter().map(column).collect();
        format!(
            "CREATE TABLE IF NOT EXISTS {table} ({}){}",
            columns.join(", "),
            self.table_options()
        )
    }

    pub fn table_options(self) -> &'static str {
        if self == Self::MySql { " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4" } else { "" }
    }

    fn type_for(self, kind: DataType) -> String {
        // In SQLite, only a type with `TEXT` in its name keeps every digit.
        let [mysql, postgres, sqlite] = match kind {
            DataType::Decimal(Some((precision, scale)))
                if self != Self::MySql || (precision <= 65 && scale <= 30) =>
            {
                let name = if self == Self::Sqlite { "DECIMAL TEXT" } else { "DECIMAL" };
                return format!("{name}({precision},{scale})");
            }
            DataType::Decimal(_) => ["DECIMAL(65,30)", "numeric", "DECIMAL TEXT"],
            DataType::Text => ["LONGTEXT", "text", "TEXT"],
            DataType::Bool => ["BOOLEAN", "boolean", "BOOLEAN"],
            DataType::Long => ["BIGINT", "bigint", "INTEGER"],
            DataType::Double => ["DOUBLE", "double precision", "REAL"],
            DataType::Bytes => ["LONGBLOB", "bytea", "BLOB"],
            DataType::Date => ["DATE", "date", "DATE"],
            DataType::Time => ["TIME(6)", "time", "TIME"],
            DataType::Timestamp => ["DATETIME(6)", "timestamp", "DATETIME"],
            // MySQL's TIMESTAMP ends in 2038.
            DataType::Instant => ["DATETIME(6)", "timestamptz", "TIMESTAMPTZ"],
        };
        match self {
            Self::MySql => mysql,
            Self::Postgres => postgres,
            Self::Sqlite => sqlite,
        }
        .to_owned()
    }
}

/// A name that needs no quotes, unless it is a keyword.
pub(super) fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$')
        && !name.chars().all(|c| c.is_ascii_digit())
}

/// The schema of a table's name with its dot, or nothing.
pub(super) fn schema_prefix(table: &str) -> &str {
    let (mut closer, mut end) = (None, 0);
    for (at, c) in table.char_indices() {
        match (c, closer) {
            ('.', None) => end = at + 1,
            ('"' | '`', None) => closer = Some(c),
            ('[', None) => closer = Some(']'),
            _ if closer == Some(c) => closer = None,
            _ => {}
        }
    }
    &table[..end]
}
