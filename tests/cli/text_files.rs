//! `txtfilereader` and `txtfilewriter` on files as people save them.

use serde_json::{Value, json};

use crate::binary::{Ran, Sandbox, columns, csv_job};

const CLEAN: &str = "7,\"Lyon, FR\",1.50,true,2024-02-29\n8,Oslo,null,false,2024-03-01 13:45:00\n";

fn copy(content: impl AsRef<[u8]>, reader: Value, writer: Value) -> (Ran, String) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", content);
    sandbox.write_job(&csv_job(reader, writer, json!({})));
    (sandbox.run("run job.json"), sandbox.output())
}

fn typed(mut reader: Value) -> Value {
    reader["column"] = columns(&["long", "string", "double", "boolean", "date"]);
    reader["skipHeader"] = json!(true);
    reader
}

#[test]
fn ordinary_variations_give_the_clean_files_result() {
    let plain = "id,city,amount,paid,day\n7,\"Lyon, FR\",1.50,true,2024-02-29\n8,Oslo,,false,2024-03-01 13:45:00\n";
    for (content, options) in [
        (plain.to_owned(), json!({})),
        (format!("\u{feff}{}", plain.replace('\n', "\r\n")), json!({})),
        (plain.replace('\n', "\r"), json!({})),
        (plain.trim_end().to_owned(), json!({})),
        (format!("\n{}", plain.replace('\n', "\n\n \n")), json!({})),
        (plain.replace("29\n", "29,,\n"), json!({})),
        (plain.replace("7,\"", "7, \"").replace("1.50,true", " 1.50 ,\"TRUE\""), json!({})),
        (
            plain
                .replace("2024-02-29", "29 Feb 2024")
                .replace("2024-03-01 13:45:00", "2024/3/1 1:45 PM"),
            json!({}),
        ),
        (plain.replace("2024-02-29", "20240229").replace("01 13", "01T13"), json!({})),
        (format!("Orders, by day\n\n{plain}"), json!({"skipLines": 1})),
        (format!("{plain},,,,\n"), json!({"csvReaderConfig": {"skipEmptyRecords": true}})),
        (plain.replace(',', "；").replace("； ", ", "), json!({"fieldDelimiter": "；"})),
        (plain.replace(',', "\t").replace("\t ", ", "), json!({"fieldDelimiter": "\\t"})),
    ] {
        let (ran, output) = copy(&content, typed(options), json!({}));
        assert_eq!(output, CLEAN, "{content:?}: {}", ran.stderr);
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_place() {
    let head = "id,city,amount,paid,day\n";
    for (content, phrase) in [
        ("id;city\n7;Lyon\n".to_owned(), "line 1: the fields seem to be separated by `;`"),
        ("\"id\";\"city\"\n".to_owned(), "set `fieldDelimiter` to \";\""),
        (format!("Orders\n\n{head}"), "line 1: this looks like a title"),
        (format!("Orders,,,,\n{head}"), "set `skipLines` to 1"),
        (
            format!("{head}7,Lyon,1,true,01/02/2024\n"),
            "line 2, column 5 (day): cannot read \"01/02/2024\" as a date: the order of day",
        ),
        (format!("{head}7,Lyon,1,true,2023-02-29\n"), "there is no such day"),
        (
            format!("{head}7,Lyon,\"1,50\",true,2024-02-29\n"),
            "column 3 (amount): cannot read \"1,50\" as a number: its comma",
        ),
        (
            format!("{head}7,Lyon,1,50,true,2024-02-29\n"),
            "line 2: it has 6 fields, and line 1 has 5",
        ),
        (format!("{head}7,\"two\nlines\",1,true,2024-02-29\n8,Oslo\n"), "line 4: it has 2 fields"),
        (
            format!("{head}7,\"Lyon,1,true,2024-02-29\n8,Oslo,1,true,2024-02-29\n"),
            "line 2: a quote is opened and never closed",
        ),
        (
            format!("{head}7,\"Ly\"on,1,true,2024-02-29\n"),
            "column 2 (city): there is text after the closing quote",
        ),
        (format!("{head},,,,\n"), "skipEmptyRecords"),
    ] {
        let (ran, output) = copy(&content, typed(json!({})), json!({}));
        ran.exits(1, &["in.csv", phrase]);
        assert_eq!(output, "");
    }
    copy(b"a,b\nc,caf\xe9\n", json!({}), json!({})).0.exits(1, &["line 2, column 2", "not UTF-8"]);
    copy("id,n\n1,2\n", json!({"column": columns(&["long"])}), json!({}))
        .0
        .exits(1, &["set `skipHeader`"]);
    copy("a;b\nc;d\n", json!({}), json!({})).0.exits(1, &["separated by `;`"]);
}

#[test]
fn what_is_written_reads_back_identically() {
    let content = "\\N,\"\\N\",,007, padded ,\"a,\"\"b\"\"\",\"cr\rlf\r\n\",#,😀\n";
    let (_, output) = copy(content, json!({"nullFormat": "\\N"}), json!({"nullFormat": "\\N"}));
    assert_eq!(output, content);
    let (_, output) = copy("a,\"\",,null\n", json!({"nullFormat": ""}), json!({}));
    assert_eq!(output, "a,,null,\"null\"\n");
    let (_, output) =
        copy("a\n\nb\n", json!({"csvReaderConfig": {"skipEmptyRecords": false}}), json!({}));
    assert_eq!(output, "a\n\"\"\nb\n");
}

#[test]
fn rows_of_any_length_cross_buffer_boundaries() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut field = |length| {
        format!(
            "\",{}\"",
            (0..length).map(|_| ["é", "\"\"", "\r\n", "x"][random.usize(..4)]).collect::<String>()
        )
    };
    let lengths = (0..3000).map(|n| if n % 1000 == 1 { 300_000 } else { n % 300 });
    let content: String = lengths.map(|length| format!("{},{length}\r\n", field(length))).collect();
    let (ran, output) = copy(&content, json!({}), json!({"lineDelimiter": "\r\n"}));
    assert!(output == content, "{}", ran.stderr);
}

#[test]
fn an_endless_row_is_refused() {
    copy(format!("a,b\n\"{}", "x".repeat(65 << 20)), json!({}), json!({}))
        .0
        .exits(1, &["line 2: the row is over the limit"]);
    copy(",".repeat(70_000), json!({}), json!({}))
        .0
        .exits(1, &["line 1: the row is over the limit"]);
}

#[test]
fn plain_text_refuses_what_it_cannot_escape() {
    let text = |delimiter| json!({"fileFormat": "text", "fieldDelimiter": delimiter});
    assert_eq!(copy("a|b,\"q\"\"\"\n", json!({}), text("||")).1, "a|b||q\"\n");
    copy("a,b\nc|,d\n", json!({}), text("||")).0.exits(1, &["in.csv, row 2, column 1", "use csv"]);
    copy("a,null\n", json!({}), text(",")).0.exits(1, &["column 2", "would read as NULL"]);
}

#[test]
fn columns_can_be_picked_reordered_constant_and_formatted() {
    let picked = json!([{"index": 2, "type": "date", "format": "dd.MM.yyyy"}, {"value": "eu", "type": "string"}, {"index": 0, "type": "long"}]);
    let (_, output) = copy(
        "007,x,29.02.2024\n",
        json!({"column": picked}),
        json!({"dateFormat": "yyyyMMdd", "header": ["day", "a,b", "id"]}),
    );
    assert_eq!(output, "day,\"a,b\",id\n20240229,eu,7\n");
    assert_eq!(copy("", json!({}), json!({"header": ["id"]})).1, "id\n");
}

#[test]
fn paths_are_folders_or_wildcards_and_each_file_is_read_once() {
    let sandbox = Sandbox::new();
    for name in ["in/b.csv", "in/a[1].csv", "in/deep/c.csv", "in/notes.txt"] {
        sandbox.write(name, format!("name\n{name}\n"));
    }
    let run = |path: Value| {
        sandbox.write_job(&csv_job(
            json!({"path": path, "skipHeader": true}),
            json!({}),
            json!({}),
        ));
        sandbox.run("run job.json")
    };
    run(json!(["in/*.csv", "in/deep", "in/a[1].cs?"])).ok();
    assert_eq!(sandbox.output(), "in/a[1].csv\nin/b.csv\nin/deep/c.csv\n");
    run(json!(["in/b.csv", "in/*.tsv"])).exits(1, &["no file matches in/*.tsv"]);
    run(json!("in/missing.csv")).exits(1, &["missing.csv"]);
    sandbox.write("in/b.csv", "other\nx\n");
    run(json!("in")).exits(1, &["b.csv has the columns other"]);
}
