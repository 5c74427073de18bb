//! A table's URL as one end of a copy. It may hold a password, so no message repeats it.

use forebay::job::Variables;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::connector;
use crate::failure::{Failure, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
enum System {
    Sqlite,
    Postgres,
    Mysql,
    Doris,
    StarRocks,
}

pub struct Database {
    system: System,
    /// `source` or `target`.
    side: &'static str,
    user: Option<String>,
    password: Option<String>,
    /// `host:port/database`, or SQLite's file.
    address: String,
    /// The rest of the URL's query, as `key=value`.
    options: Vec<String>,
    table: String,
    /// StarRocks lists a table's columns only over the MySQL protocol.
    query_port: Option<u16>,
}

impl System {
    fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgresql",
            Self::Mysql => "mysql",
            Self::Doris => "doris",
            Self::StarRocks => "starrocks",
        }
    }

    fn takes_stream_load(self) -> bool {
        matches!(self, Self::Doris | Self::StarRocks)
    }

    /// Job files hold SQL where this command takes names.
    fn quote(self, name: &str) -> String {
        // SQLite would take a mistyped name in double quotes for a string.
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }
}

impl Database {
    /// `None` if `url` is the name of a file.
    pub fn parse(url: &str, side: &'static str) -> Outcome<Option<Self>> {
        let invalid = |cause: &str| Failure::usage(format!("the {side}'s URL {cause}"));
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let system = match (scheme.to_lowercase().as_str(), rest.starts_with("//")) {
            ("sqlite", _) => System::Sqlite,
            ("postgres" | "postgresql", true) => System::Postgres,
            ("mysql" | "mariadb", true) => System::Mysql,
            ("doris", true) => System::Doris,
            ("starrocks", true) => System::StarRocks,
            ("hdfs", true) => {
                return Err(invalid(
                    "is hdfs://, which is not supported; use a local file and `hdfs dfs -put` or `-get`",
                ));
            }
            _ if url.contains("://") => {
                return Err(invalid(
                    "must start with sqlite:, postgres://, mysql://, doris:// or starrocks://",
                ));
            }
            _ => return Ok(None),
        };
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (place, query) = rest.rsplit_once('?').unwrap_or((rest, ""));
        let (login, address) =
            place.rsplit_once('@').filter(|_| system != System::Sqlite).unwrap_or(("", place));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decoded = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(Some(text.into_owned()).filter(|text| !text.is_empty())),
            Err(_) => Err(invalid("has a % escape that is not UTF-8")),
        };

        let (mut user, mut password, mut table, mut options) =
            (decoded(user)?, decoded(password)?, None, Vec::new());
        let mut query_port = (system == System::StarRocks).then_some(9030);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("table", name)) => table = decoded(name)?,
                Some(("user", name)) => user = decoded(name)?,
                Some(("password", text)) => password = decoded(text)?,
                Some(("queryPort", port)) if system.takes_stream_load() => {
                    query_port = Some(
                        port.parse().map_err(|_| invalid("has a queryPort that is not a port"))?,
                    );
                }
                _ => options.push(option.to_owned()),
            }
        }
        let table = table.ok_or_else(|| invalid("needs ?table=NAME"))?;
        if system == System::Sqlite && address.is_empty() {
            return Err(invalid("needs a file, as in sqlite:shop.db?table=orders"));
        }
        if system != System::Sqlite
            && (user.is_none() || address.split_once('/').is_none_or(|(_, name)| name.is_empty()))
        {
            return Err(invalid(
                "needs a user and a database, as in ://app@host/shop?table=orders",
            ));
        }
        if system.takes_stream_load() && !options.is_empty() {
            return Err(invalid(
                "takes no options but `table` and `queryPort`; for more, edit the output of --print-job",
            ));
        }
        let password = password.or_else(|| password_from_environment(system, side));
        Ok(Some(Self {
            system,
            side,
            user,
            password,
            address: address.to_owned(),
            options,
            table,
            query_port,
        }))
    }

    pub fn reader(&self, columns: &[String]) -> Outcome<Value> {
        if self.system.takes_stream_load() {
            return Err(Failure::usage(
                "doris:// and starrocks:// are targets only; their query port may be readable as mysql://",
            ));
        }
        let mut parameter = self.login();
        parameter["connection"] =
            json!([{"jdbcUrl": [self.jdbc_url()], "table": [self.quoted_table()]}]);
        parameter["column"] = match columns {
            [] => json!(["*"]),
            names => names.iter().map(|name| self.system.quote(name.trim())).collect(),
        };
        Ok(connector(format!("{}reader", self.system.name()), parameter))
    }

    /// `from_text` says that the source spells bytes as base64.
    pub fn writer(&self, from_text: bool) -> Value {
        let mut parameter = self.login();
        parameter["columnsByName"] = true.into();
        if let Some((host, database)) =
            self.address.split_once('/').filter(|_| self.system.takes_stream_load())
        {
            let (host, port) =
                host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, "8030"));
            let name = percent_decode_str(database).decode_utf8_lossy();
            parameter["loadUrl"] = json!([format!("{host}:{port}")]);
            parameter["connection"] = json!([{"selectedDatabase": name, "table": [self.table]}]);
            if let Some(port) = self.query_port {
                parameter["connection"][0]["jdbcUrl"] =
                    format!("jdbc:mysql://{host}:{port}/{database}").into();
            }
        } else {
            parameter["connection"] =
                json!([{"jdbcUrl": self.jdbc_url(), "table": [self.quoted_table()]}]);
            parameter["createTable"] = true.into();
            parameter["byteEncoding"] = from_text.then_some("base64").into();
        }
        connector(format!("{}writer", self.system.name()), parameter)
    }

    /// Makes the job's placeholder a variable, so that the password itself is never in its text.
    pub fn refer_to_password(&self, job: &str, variables: &mut Variables) -> String {
        let name = self.password_variable();
        self.password.iter().for_each(|password| variables.set(&name, password));
        job.replace(
            &format!("\"password\": \"$${{{name}}}\""),
            &format!("\"password\": \"${{{name}}}\""),
        )
    }

    fn password_variable(&self) -> String {
        format!("{}_password", self.side)
    }

    fn login(&self) -> Value {
        let password = self.password.as_ref().map(|_| format!("${{{}}}", self.password_variable()));
        json!({"username": self.user, "password": password})
    }

    fn jdbc_url(&self) -> String {
        let slashes = if self.system == System::Sqlite { "" } else { "//" };
        let mark = if self.options.is_empty() { "" } else { "?" };
        format!(
            "jdbc:{}:{slashes}{}{mark}{}",
            self.system.name(),
            self.address,
            self.options.join("&")
        )
    }

    fn quoted_table(&self) -> String {
        self.table.splitn(2, '.').map(|name| self.system.quote(name)).collect::<Vec<_>>().join(".")
    }
}

fn password_from_environment(system: System, side: &str) -> Option<String> {
    let own = std::env::var(format!("FOREBAY_{}_PASSWORD", side.to_uppercase())).ok();
    match system {
        System::Sqlite => None,
        System::Postgres => own.or_else(|| std::env::var("PGPASSWORD").ok()),
        System::Mysql => own.or_else(|| std::env::var("MYSQL_PWD").ok()),
        System::Doris | System::StarRocks => own,
    }
}
