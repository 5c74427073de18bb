//! A MariaDB server of the test's own, in a temporary folder on loopback. With `FOREBAY_MYSQLD`
//! set to the path of a `mysqld`, it is that MySQL instead.
#![allow(dead_code, reason = "each test program uses some of them")]

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row, Value};

pub const USER: &str = "tester";
pub const PASSWORD: &str = "hunter2-my";

/// Stopped when dropped. Its database is called `db`.
pub struct MySql {
    pub port: u16,
    folder: tempfile::TempDir,
    settings: Vec<String>,
    host_zone: &'static str,
    server: Option<Child>,
}

impl MySql {
    pub fn start() -> Self {
        Self::start_with("UTC", &[])
    }

    /// `settings` are like `ssl-key=/some/file`.
    pub fn start_with(host_zone: &'static str, settings: &[String]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = settings.iter().map(|setting| format!("--{setting}")).collect();
        let mut this =
            Self { port, folder: tempfile::tempdir().unwrap(), settings, host_zone, server: None };
        let status = match std::env::var("FOREBAY_MYSQLD") {
            Ok(mysqld) => this.command(&mysqld).arg("--initialize-insecure").status(),
            Err(_) => this
                .command("mariadb-install-db")
                .args(["--skip-test-db", "--skip-name-resolve"])
                .status(),
        };
        assert!(status.unwrap().success(), "{}", this.log());
        let set_up = format!(
            "CREATE DATABASE IF NOT EXISTS db CHARACTER SET utf8mb4;\n\
             CREATE USER IF NOT EXISTS {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n\
             GRANT ALL ON *.* TO {USER}@'127.0.0.1' WITH GRANT OPTION;\n"
        );
        fs::write(this.folder.path().join("set-up.sql"), set_up).unwrap();
        this.launch();
        this
    }

    pub fn jdbc_url(&self) -> String {
        format!("jdbc:mysql://127.0.0.1:{}/db", self.port)
    }

    pub fn connect(&self) -> mysql::Result<Conn> {
        let address = OptsBuilder::new()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(self.port)
            .prefer_socket(false);
        Conn::new(
            address
                .user(Some(USER))
                .pass(Some(PASSWORD))
                .db_name(Some("db"))
                .init(vec!["SET NAMES utf8mb4"]),
        )
    }

    /// Runs statements, and returns their rows: one a line, with `|` between values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let text = |value| match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => "NULL".to_owned(),
        };
        let line = |row: Row| row.unwrap().into_iter().map(text).collect::<Vec<_>>().join("|");
        let (mut connection, mut lines) = (self.connect().unwrap(), Vec::new());
        let mut results = connection.query_iter(sql).unwrap();
        while let Some(result) = results.iter() {
            lines.extend(result.map(|row| line(row.unwrap())));
        }
        lines.join("\n")
    }

    /// Kills the server, so that it must recover.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            let _ = server.wait();
        }
    }

    /// Starts the server, or starts it again after a crash, and waits until it answers.
    pub fn launch(&mut self) {
        let mysqld = std::env::var("FOREBAY_MYSQLD");
        let (mut command, folder) = (
            self.command(mysqld.as_deref().unwrap_or("/usr/sbin/mariadbd")),
            self.folder.path().display(),
        );
        command.args([
            format!("--port={}", self.port),
            format!("--socket={folder}/socket"),
            format!("--init-file={folder}/set-up.sql"),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--skip-log-bin",
            "--loose-mysqlx=0",
        ]);
        self.server = Some(command.args(&self.settings).spawn().unwrap());
        let give_up = Instant::now() + Duration::from_secs(120);
        while self.connect().is_err() {
            let is_alive = self.server.as_mut().unwrap().try_wait().unwrap().is_none();
            assert!(is_alive && Instant::now() < give_up, "{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn command(&self, program: &str) -> Command {
        let folder = self.folder.path();
        let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
        let mut command = Command::new(program);
        command
            .arg("--no-defaults")
            .arg(format!("--datadir={}/data", folder.display()))
            .arg(format!("--tmpdir={}", folder.display()));
        // A crash of the server alone loses nothing that it has written.
        command.args(["--innodb-flush-log-at-trx-commit=2", "--innodb-log-file-size=32M"]);
        command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
        command.env("TZ", self.host_zone).stdout(log.try_clone().unwrap()).stderr(log);
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.crash();
    }
}
