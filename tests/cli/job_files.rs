//! Job files as DataX and Addax users write them.

use serde_json::json;

use crate::binary::{Ran, Running, Sandbox, csv_job};

/// A job that prints one row of these columns.
fn printing(columns: &str) -> String {
    format!(
        r#"{{"job": {{"content": [{{
            "reader": {{"name": "streamreader", "parameter": {{"sliceRecordCount": 1, "column": [{columns}]}}}},
            "writer": {{"name": "streamwriter"}}}}]}}}}"#
    )
}

fn run(job: &str, variables: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("job.json", job);
    Running::start(sandbox.command("run job.json -p").arg(variables).env("TZ", "America/Lima"))
        .wait()
}

#[test]
fn comments_quoted_numbers_and_objects_for_lists_are_accepted() {
    let job = "\u{feff}{ // 作业 ${not_a_variable}\r\n
        \"setting\": {},
        \"job\": {
            \"setting\": {\"speed\": {\"channel\": \"2\", \"byte\": -1}, /* none */},
            \"content\": {
                \"reader\": {\"name\": \"StreamReader\", \"parameter\": {\"sliceRecordCount\": 2.0, \"column\": [
                    {\"value\": 123456789012345678901234567890, \"type\": \"LONG\"},
                    {\"value\": 1.10, \"type\": \"double\"},
                    {\"value\": true, \"type\": \"bool\"},
                    {\"value\": \"1988-08-08 08:08:08\", \"type\": \"date\"},
                    {\"value\": \"http://x\", \"type\": \"bytes\"},
                ]}},
                \"writer\": {\"name\": \"streamwriter\", \"parameter\": {\"print\": \"true\", \"fieldDelimiter\": \"|\"}}
    }}}";
    let ran = run(job, "").ok();
    assert_eq!(
        ran.stdout,
        "123456789012345678901234567890|1.10|true|1988-08-08 08:08:08|http://x\n".repeat(4)
    );
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

#[test]
fn variables_stay_text_and_a_bare_dollar_is_left_alone() {
    let job = printing(
        r#"{"value": "${a}"}, {"value": ${n}, "type": "long"}, {"value": "$b $c $ $${a}", "password": "x"}"#,
    );
    let ran = run(&job, r#"-Da=say "hi", \ ok -Dn=7 -Db='x -Dy=z'"#).ok();
    assert_eq!(ran.stdout, "say \"hi\", \\ ok\t7\tx -Dy=z $c $ ${a}\n");
    assert!(ran.stderr.contains("value has a `$name` that no -p sets"), "{}", ran.stderr);
    run(&job, "-Da=1").exits(2, &["line 2: ${n} is not set"]);
    run(&job, "a=1").exits(2, &["-Dname=value"]);
}

#[test]
fn passwords_reach_neither_the_log_nor_the_store_and_may_change() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n");
    for (password, phrase) in [("pa$sword1", "starting"), ("pa$sword2", "nothing to do")] {
        sandbox.write_job(&csv_job(json!({"password": password, "url": format!("db://u:{password}@h/d?password={password}")}), json!({}), json!({})));
        let ran = sandbox.run("run job.json --store q.db --run-id a").exits(0, &[phrase]);
        assert!(!ran.stderr.contains("sword1") && !ran.stderr.contains("sword2"));
    }
    assert!(
        !std::fs::read(sandbox.path("q.db")).unwrap().windows(6).any(|bytes| bytes == b"$sword")
    );
}

#[test]
fn an_unknown_key_is_a_warning_with_the_nearest_known_one() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n");
    sandbox.write_job(&csv_job(
        json!({"skipHeaders": true}),
        json!({}),
        json!({"speed": {"bytes": -1}}),
    ));
    let phrases = [
        "job.content[0].reader.parameter.skipHeaders is not a known key",
        "nearest is `skipHeader`",
        "nearest is `byte`",
    ];
    sandbox.run("run job.json").exits(0, &phrases);
}

#[test]
fn a_wrong_job_names_its_place() {
    for (job, phrase) in [
        ("{\"job\": {\n\"content\": [}".to_owned(), "line 2"),
        (String::new(), "must be a JSON object"),
        ("[".repeat(100_000), "not valid JSON"),
        ("{\"job\": {}, \n\"job\": {}}".to_owned(), "line 2: the key `job` is given twice"),
        ("{\"job\": {}}".to_owned(), "job.content: is required"),
        (
            printing("{\"value\": 1}").replace("streamwriter", "streamwritter"),
            "nearest is `streamwriter`",
        ),
        (printing(r#"{"value": "x", "type": "long"}"#), "column[0].value: cannot read \"x\""),
        (printing(r#"{"value": 1, "type": "uint"}"#), "column[0].type: `uint` is not supported"),
        (printing(r#"{"random": "9,1", "type": "long"}"#), "column[0].random: must be two values"),
        (
            printing(r#"{"value": "2024", "type": "date", "dateFormat": "YYYY"}"#),
            "the calendar year is `y`",
        ),
    ] {
        run(&job, "").exits(2, &["job.json", phrase]);
    }
    Sandbox::new().run("run missing.json").exits(2, &["missing.json"]);
}

#[test]
fn random_columns_stay_in_range() {
    let columns = r#"{"random": "3, 5", "type": "long"}, {"random": "2,2"}, {"random": "0,1", "type": "bool"},
        {"random": "1,1", "type": "double"}, {"random": "2024-02-28 00:00:00, 2024-02-28 00:00:09", "type": "date"}"#;
    let ran = run(&printing(columns).replace("Count\": 1", "Count\": 200"), "").ok();
    let rows: Vec<Vec<&str>> = ran.stdout.lines().map(|line| line.split('\t').collect()).collect();
    assert_eq!(rows.len(), 200);
    assert!(["3", "4", "5"].iter().all(|value| rows.iter().any(|row| row[0] == *value)));
    for row in rows {
        assert!(
            matches!(row[..], ["3" | "4" | "5", text, "true", double, at]
            if text.len() == 2 && double.starts_with("1.") && at.starts_with("2024-02-28 00:00:0")),
            "{row:?}"
        );
    }
}

#[test]
fn the_jobs_zone_and_formats_govern_and_the_hosts_zone_does_not() {
    let job = printing(
        r#"{"value": "2024-02-29T23:00:00.5Z", "type": "date"}, {"value": "29.02.24", "type": "date"}"#,
    );
    let with = |common: &str| {
        job.replacen(
            '{',
            &format!(
                "{{\"common\": {{\"column\": {{\"extraFormats\": [\"dd.MM.yy\"], {common}}}}},"
            ),
            1,
        )
    };
    assert_eq!(run(&with(""), "").ok().stdout, "2024-02-29 23:00:00.500\t2024-02-29\n");
    let ran = run(
        &with(
            r#""timeZone": "GMT+8", "datetimeFormat": "yyyy/MM/dd HH:mm:ss", "dateFormat": "d MMM yyyy""#,
        ),
        "",
    );
    assert_eq!(ran.exits(0, &["time zone GMT+8"]).stdout, "2024/03/01 07:00:00.500\t29 Feb 2024\n");
    run(&with(r#""datetimeFormat": "yyyy-MM-dd""#), "").exits(1, &["would drop part of it"]);
    run(&with(r#""timeZone": "Mars/Olympus""#), "").exits(2, &["common.column.timeZone"]);
}

#[test]
fn every_content_entry_runs_even_into_the_same_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n");
    sandbox.write("other.csv", "b\n");
    let mut job = csv_job(json!({}), json!({}), json!({}));
    let second =
        csv_job(json!({"path": "other.csv"}), json!({}), json!({}))["job"]["content"][0].clone();
    job["job"]["content"].as_array_mut().unwrap().push(second);
    sandbox.write_job(&job);
    sandbox.run("run job.json").ok();
    assert_eq!(sandbox.output(), "a\nb\n");
}

#[test]
fn streamwriter_joins_its_tasks_in_one_file() {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|n| sandbox.write(&format!("in/{n}"), format!("{n},x\n")));
    sandbox.write("out/all.txt", "old\n");
    let mut job = csv_job(json!({"path": "in"}), json!({}), json!({"speed": {"channel": 3}}));
    job["job"]["content"][0]["writer"] =
        json!({"name": "streamwriter", "parameter": {"path": "out", "fileName": "all.txt"}});
    sandbox.write_job(&job);
    sandbox.run("run job.json --store q.db").ok();
    assert_eq!(
        (sandbox.list("out"), sandbox.output()),
        (vec!["all.txt".to_owned()], "1\tx\n2\tx\n3\tx\n".to_owned())
    );
}

#[test]
fn anything_else_in_an_objects_place_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n");
    let run = |reader, setting| {
        sandbox.write_job(&csv_job(reader, json!({}), setting));
        sandbox.run("run job.json")
    };
    for speed in [json!(4), json!([{"channel": 4}]), json!(true)] {
        run(json!({}), json!({"speed": speed}))
            .exits(2, &["job.setting.speed: must be an object, with keys such as byte, channel"]);
    }
    run(json!({}), json!({"errorLimit": 10})).exits(2, &["errorLimit: must be an object"]);
    run(json!({"csvReaderConfig": "{\"trimWhitespace\": true}"}), json!({}))
        .exits(2, &["parameter.csvReaderConfig: must be an object"]);
    run(json!({"csvReaderConfig": ""}), json!({"speed": []})).ok();
    self::run(&printing("\"a\""), "").exits(2, &["column[0]: must be an object"]);
}

#[test]
fn a_quoted_boolean_is_not_a_header() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n1\n");
    for (header, output) in [
        (json!("true"), "a\n1\n"),
        (json!("False"), "1\n"),
        (json!("b"), "b\n1\n"),
        (json!(["true"]), "true\n1\n"),
    ] {
        sandbox.write_job(&csv_job(
            json!({"skipHeader": true}),
            json!({"header": header}),
            json!({}),
        ));
        sandbox.run("run job.json").ok();
        assert_eq!(sandbox.output(), output);
    }
}
