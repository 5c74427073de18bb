//! JDBC URLs. They can hold a password, so no message repeats one.

use std::time::Duration;

use super::Dialect;
use crate::connector::url_options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A server says nothing while it sorts a table or builds an index.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(3600);
/// What a timeout of 0 stands for.
const NEVER: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Url {
    pub dialect: Dialect,
    pub host: String,
    pub port: u16,
    /// For SQLite, the file.
    pub database: String,
    pub connect_timeout: Duration,
    pub socket_timeout: Duration,
    pub tls: Tls,
    options: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tls {
    Off,
    IfOffered,
    Required,
    VerifyIssuer,
    VerifyHost,
}

impl Url {
    pub fn parse(dialect: Dialect, text: &str) -> Result<Self, String> {
        let (schemes, form, port): (&[&str], _, _) = match dialect {
            Dialect::MySql => {
                (&["mysql://", "mariadb://"], "jdbc:mysql://host:port/database", 3306)
            }
            Dialect::Postgres => (&["postgresql://"], "jdbc:postgresql://host:port/database", 5432),
            Dialect::Sqlite => (&["sqlite:"], "jdbc:sqlite:file", 0),
        };
        let malformed = || format!("must be like {form}");
        let rest = text
            .trim()
            .strip_prefix("jdbc:")
            .and_then(|rest| schemes.iter().find_map(|scheme| rest.strip_prefix(scheme)));
        let rest = rest.ok_or_else(malformed)?;
        let place =
            rest.split('?').next().filter(|place| !place.is_empty()).ok_or_else(malformed)?;
        let mut url = Self {
            dialect,
            host: String::new(),
            port,
            database: place.to_owned(),
            connect_timeout: CONNECT_TIMEOUT,
            socket_timeout: SOCKET_TIMEOUT,
            tls: Tls::Off,
            options: url_options(rest).map(|(key, value)| (key.to_owned(), value)).collect(),
        };
        if dialect == Dialect::Sqlite {
            url.database = place.strip_prefix("file:").unwrap_or(place).to_owned();
            return if url.database == ":memory:" {
                Err("must name a file".to_owned())
            } else {
                Ok(url)
            };
        }

        let (address, database) = place.split_once('/').unwrap_or((place, ""));
        if address.is_empty() || place.contains('@') || address.contains([',', '(']) {
            return Err(format!(
                "must be like {form}, with one host, and the login in `username` and `password`"
            ));
        }
        let (host, port) = address
            .rsplit_once(':')
            .filter(|_| !address.ends_with(']'))
            .map_or((address, Ok(port)), |(host, port)| (host, port.parse()));
        (url.host, url.port) =
            (host.trim_matches(['[', ']']).to_owned(), port.map_err(|_| malformed())?);
        url.database =
            percent_encoding::percent_decode_str(database).decode_utf8_lossy().into_owned();
        url.connect_timeout = url.timeout("connectTimeout")?.unwrap_or(CONNECT_TIMEOUT);
        url.socket_timeout = url.timeout("socketTimeout")?.unwrap_or(SOCKET_TIMEOUT);
        url.tls = url.tls()?;
        Ok(url)
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        let found = self.options.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// A file of the certificates to trust, in PEM.
    pub fn root_certificates(&self) -> Option<&str> {
        self.option("sslrootcert").or(self.option("serverSslCert"))
    }

    /// For messages.
    pub fn place(&self) -> String {
        match self.dialect {
            Dialect::Sqlite => self.database.clone(),
            dialect => {
                format!("{}://{}:{}/{}", dialect.name(), self.host, self.port, self.database)
            }
        }
    }

    /// Says that the timeout `name` has passed.
    pub fn silence(name: &str, timeout: Duration) -> String {
        format!("the server said nothing for {timeout:?}, which is the URL's {name}")
    }

    /// Each driver has its own unit.
    fn timeout(&self, name: &str) -> Result<Option<Duration>, String> {
        let unit = if self.dialect == Dialect::MySql {
            Duration::from_millis(1)
        } else {
            Duration::from_secs(1)
        };
        let count = self
            .option(name)
            .map(str::parse::<u32>)
            .transpose()
            .map_err(|_| format!("{name} must be a whole number"))?;
        Ok(count.map(|count| if count == 0 { NEVER } else { (unit * count).min(NEVER) }))
    }

    fn tls(&self) -> Result<Tls, String> {
        let unsupported = [
            "trustCertificateKeyStoreUrl",
            "trustStore",
            "clientCertificateKeyStoreUrl",
            "keyStore",
            "sslcert",
            "sslfactory",
        ];
        if let Some(name) = unsupported.iter().find(|name| self.option(name).is_some()) {
            return Err(format!(
                "{name} is not supported; name the certificates to trust with sslrootcert=FILE.pem"
            ));
        }
        let flag = |name| {
            self.option(name)
                .map(|value| !["false", "no", "0"].contains(&value.to_lowercase().as_str()))
        };
        let mode = self.option("sslMode").map(|mode| mode.to_lowercase().replace('_', "-"));
        Ok(match mode.as_deref() {
            Some("disabled" | "disable") => Tls::Off,
            Some("preferred" | "prefer" | "allow") => Tls::IfOffered,
            Some("required" | "require" | "trust") if self.root_certificates().is_none() => {
                Tls::Required
            }
            Some("required" | "require" | "trust" | "verify-ca") => Tls::VerifyIssuer,
            Some("verify-identity" | "verify-full") => Tls::VerifyHost,
            Some(other) => {
                return Err(format!(
                    "sslMode `{other}` is not supported; use disable, prefer, require, verify-ca or verify-full"
                ));
            }
            None if flag("useSSL").or(flag("ssl")) == Some(false) => Tls::Off,
            None if flag("ssl") == Some(true) => Tls::VerifyHost,
            None if flag("verifyServerCertificate") == Some(true)
                || self.root_certificates().is_some() =>
            {
                Tls::VerifyIssuer
            }
            None if flag("requireSSL").or(flag("useSSL")) == Some(true) => Tls::Required,
            None => Tls::IfOffered,
        })
    }
}
