use crate::binary::Sandbox;
use crate::server::{PASSWORD, Postgres, free_port};

#[test]
fn a_url_goes_where_a_file_would() {
    let (server, sandbox) = (Postgres::start(), Sandbox::new());
    let run = |command: &str| sandbox.run(&command.replace("URL", &server.url()));
    run("stats URL").exits(1, &["no `forebay` schema"]);
    sandbox.pipe(&format!("put {} logs --header k=v", server.url()), "a\nb\nc\n").ok();
    assert!(run("stats URL").ok().stdout.contains("logs     durable  3"));
    run("dead move URL logs --id 2").ok();
    assert!(run("dead list URL logs").ok().stdout.contains(r#""headers":{"k":"v"},"body":"b""#));
    assert_eq!(run("peek URL logs").ok().stdout.lines().count(), 2);
    run("dead retry URL logs").exits(0, &["retried 1"]);
    assert_eq!(run("take URL logs").ok().stdout, "a\nc\nb\n");
    assert_eq!(sandbox.list("."), [""; 0]);
}

#[test]
fn refusals_name_the_cause_and_never_the_password() {
    let (server, sandbox) = (Postgres::start(), Sandbox::new());
    let url = server.url();
    sandbox.pipe(&format!("put {url} logs"), "a\n").ok();
    sandbox.write("job.json", r#"{"job": {"content": {"reader": {"name": "txtfilereader", "parameter": {"path": "job.json"}}, "writer": {"name": "streamwriter"}}}}"#);
    let refused = |command: String, code, phrase| {
        let ran = sandbox.run(&command).exits(code, &[phrase]);
        assert!(!ran.stderr.contains(PASSWORD), "{}", ran.stderr);
    };
    refused(format!("take {url} other"), 1, "no channel named `other`");
    refused(
        format!("stats {}", url.replace(PASSWORD, &format!("{PASSWORD}x"))),
        1,
        "password authentication failed",
    );
    refused(
        format!("stats {}", url.replace(&server.port.to_string(), &free_port().to_string())),
        1,
        "cannot reach",
    );
    let with_at = url.replace(PASSWORD, &format!("x@{PASSWORD}"));
    refused(format!("stats {with_at}"), 1, "password authentication failed");
    let in_query =
        format!("postgres://127.0.0.1:{}/postgres?user=a&password=x@{PASSWORD}", server.port);
    refused(format!("stats {in_query}"), 1, "password authentication failed");
    for scheme in ["Postgres", "mysql", "jdbc:postgresql"] {
        refused(
            format!("put {} logs", url.replacen("postgres", scheme, 1)),
            2,
            "starts with postgres://",
        );
    }
    refused(format!("stats {url}?colour=blue"), 2, "not valid");
    refused(format!("stats {url}?sslmode=require"), 1, "TLS");
    for command in
        ["verify URL", "backup URL copy.db", "salvage URL copy.db", "run job.json --store URL"]
    {
        refused(command.replace("URL", &url), 2, "need a store in a file");
    }
    server.sql("SET forebay.is_writer = on; UPDATE forebay.format SET version = 2");
    refused(format!("stats {url}"), 1, "it has format 2");
    server
        .sql("DROP SCHEMA forebay CASCADE; CREATE SCHEMA forebay; CREATE TABLE forebay.theirs ()");
    refused(format!("put {url} logs"), 1, "another program's");
}

#[test]
fn tls_verifies_as_much_as_it_is_asked_to() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    let (server, sandbox) = (
        Postgres::start_with(&["ssl=on"], &[("server.crt", &certificate), ("server.key", &key)]),
        Sandbox::new(),
    );
    sandbox.write("ca.pem", certificate);
    for (host, options, code) in [
        ("127.0.0.1", "sslmode=require", 0),
        ("127.0.0.1", "sslmode=verify-ca", 1),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.pem", 0),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem", 1),
        ("localhost", "sslmode=verify-full&sslrootcert=ca.pem&hostaddr=127.0.0.1", 0),
    ] {
        let ran = sandbox.pipe(
            &format!("put {}?{options} logs", server.url().replace("127.0.0.1", host)),
            "a\n",
        );
        ran.exits(code, &["certificate"][..code as usize]);
    }
}
