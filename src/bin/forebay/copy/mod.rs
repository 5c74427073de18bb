//! `forebay copy`, which only builds a job file and runs it.

mod database;
mod file;

use std::io::{self, Write};

use database::Database;
use file::{File, Format};
use forebay::connector::Registry;
use forebay::job::{Job, Variables};
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::run::{Options, run_job};

/// Copy rows between files and tables, with no job file
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A file, a quoted glob, - for stdin, or a table's URL
    #[arg(value_name = "FROM")]
    source: String,
    /// A file, - for stdout, or a table's URL
    #[arg(value_name = "TO")]
    target: String,
    /// Replace the target file if it exists
    #[arg(long)]
    overwrite: bool,
    /// Copy only these columns, in this order
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// Give a column a type, such as id=long, price=decimal(10,2) or day=date:dd/MM/yyyy; may be repeated
    #[arg(long = "type", value_name = "NAME=TYPE[:FORMAT]", value_parser = parse_type)]
    types: Vec<Typed>,
    /// The source's format, if its name does not tell [default for stdin: csv]
    #[arg(long = "from", value_name = "FORMAT")]
    source_format: Option<Format>,
    /// The target's format, if its name does not tell [default for stdout: csv]
    #[arg(long = "to", value_name = "FORMAT")]
    target_format: Option<Format>,
    /// How CSV and TSV spell NULL [default: an empty field with no quotes]
    #[arg(long, value_name = "TEXT")]
    null: Option<String>,
    /// The zone of dates and times that have none [default: the source server's, or UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Put up to this many bad rows in the rejects file and go on
    #[arg(long, value_name = "ROWS")]
    max_rejects: Option<u64>,
    /// Print the job file, without passwords, and do not run it
    #[arg(long)]
    print_job: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    text: file::TextOptions,
}

const AFTER_HELP: &str = "\
Files end in .csv, .tsv, .jsonl, .parquet or .orc, and text may add .gz, .bz2 or .zst.
Tables are sqlite:FILE?table=NAME, or postgres, mysql, doris or starrocks://USER@HOST:PORT/DATABASE?table=NAME.
Doris and StarRocks are targets only.
Passwords are read from FOREBAY_SOURCE_PASSWORD and FOREBAY_TARGET_PASSWORD.

Examples:
  forebay copy orders.csv 'sqlite:shop.db?table=orders' --store copy.db
  forebay copy 'logs/*.jsonl.gz' logs.parquet
  forebay copy 'postgres://app@localhost/shop?table=orders' - --to jsonl";

/// What messages say of a job file, and how this command spells the same.
const IN_OWN_TERMS: &[(&str, &str)] = &[
    ("job.content[0].reader.parameter.", "the source's "),
    ("job.content[0].writer.parameter.", "the target's "),
    ("have no names, so the writer's `column` must list them", "are unknown, since it is empty"),
    (
        "it has no column names, and the writer lists none",
        "it is empty, so its columns are unknown",
    ),
    ("and writeMode is nonConflict", "and --overwrite was not given"),
    ("job.setting.errorLimit", "--max-rejects"),
    ("errorLimit.record", "--max-rejects"),
    ("`fieldDelimiter`", "--delimiter"),
    ("`skipLines`", "--skip-lines"),
    ("`encoding`", "--encoding"),
    ("set `csvReaderConfig.skipEmptyRecords` to true", "add --skip-empty-rows"),
    ("rows out, or to false", "rows out, or --skip-empty-rows=false"),
    ("`csvReaderConfig.useTextQualifier` set to false", "--no-quotes"),
    ("list just index 0 in `column`", "name it in --columns"),
    ("`column`", "--columns"),
    ("read it as a number with a `numberFormat`", "give it a --type, and a --number-format"),
    ("`numberFormat`", "--number-format"),
    ("give a `format`", "give it --type NAME=date:FORMAT, with a format"),
    ("give its `format`", "give it --type NAME=date:FORMAT"),
    ("`type`", "--type"),
];

#[derive(Clone)]
struct Typed {
    name: String,
    kind: String,
    format: Option<String>,
}

fn parse_type(text: &str) -> Result<Typed, &'static str> {
    let (name, rest) = text.split_once('=').ok_or("expected NAME=TYPE")?;
    let (kind, format) =
        rest.split_once(':').map_or((rest, None), |(kind, format)| (kind, Some(format.to_owned())));
    Ok(Typed { name: name.to_owned(), kind: kind.to_owned(), format })
}

enum End {
    File(File),
    Table(Database),
}

impl End {
    fn parse(text: &str, format: Option<Format>, side: &'static str) -> Outcome<Self> {
        match Database::parse(text, side)? {
            Some(_) if format.is_some() => {
                Err(Failure::usage(format!("the {side} is a table, so it has no format")))
            }
            Some(database) => Ok(Self::Table(database)),
            None => File::parse(text, format, side).map(Self::File),
        }
    }

    fn is(&self, test: impl Fn(Format) -> bool) -> bool {
        matches!(self, Self::File(file) if test(file.format))
    }
}

pub fn run(args: &Args) -> Outcome {
    let source = End::parse(&args.source, args.source_format, "source")?;
    let target = End::parse(&args.target, args.target_format, "target")?;
    args.check(&source, &target)?;

    let mut variables = Variables::default();
    let mut text = format!("{:#}\n", args.job(&source, &target)?).replace("${", "$${");
    for end in [&source, &target] {
        if let End::Table(database) = end {
            text = database.refer_to_password(&text, &mut variables);
        }
    }
    if args.print_job {
        return io::stdout().write_all(text.as_bytes()).map_err(Failure::at("stdout"));
    }
    let job = Job::parse(&text, &variables, &Registry::default()).map_err(Failure::from);
    job.and_then(|job| run_job(&job, &args.options)).map_err(|failure| Failure {
        message: IN_OWN_TERMS
            .iter()
            .fold(failure.message, |message, (key, flag)| message.replace(key, flag)),
        ..failure
    })
}

impl Args {
    /// An option with no effect would be a silent surprise.
    fn check(&self, source: &End, target: &End) -> Outcome {
        let is_listed = |typed: &Typed| self.columns.iter().any(|name| typed.is_for(name));
        let problem = if self.overwrite && matches!(target, End::Table(_)) {
            "--overwrite is for files; rows are added to a table"
        } else if self.null.is_some()
            && !source.is(Format::is_delimited)
            && !target.is(Format::is_delimited)
        {
            "--null is for CSV and TSV"
        } else if !self.types.is_empty()
            && matches!(source, End::Table(_))
            && !target.is(Format::is_columnar)
        {
            "a table's columns have their types, so --type applies only on the way to Parquet or ORC"
        } else if !self.columns.is_empty() && !self.types.iter().all(is_listed) {
            "--type names a column that --columns leaves out"
        } else {
            return self.text.check(source);
        };
        Err(Failure::usage(problem))
    }

    fn job(&self, source: &End, target: &End) -> Outcome<Value> {
        let reader = match source {
            End::File(file) => file.reader(self),
            End::Table(database) => database.reader(&self.columns)?,
        };
        let writer = match target {
            End::File(file) => file.writer(self)?,
            End::Table(database) => database.writer(source.is(|format| !format.is_columnar())),
        };
        let mut job = json!({"job": {"content": [{"reader": reader, "writer": writer}]}});
        if let Some(rows) = self.max_rejects {
            job["job"]["setting"] = json!({"errorLimit": {"record": rows}});
        }
        if let Some(zone) = &self.time_zone {
            job["common"] = json!({"column": {"timeZone": zone}});
        }
        Ok(job)
    }
}

impl Typed {
    fn is_for(&self, column: &str) -> bool {
        self.name.trim().to_lowercase() == column.trim().to_lowercase()
    }
}

/// A reader or writer, without the parameters that are null.
fn connector(name: String, mut parameter: Value) -> Value {
    fn prune(value: &mut Value) {
        if let Value::Object(object) = value {
            object.values_mut().for_each(prune);
            object.retain(|_, value| {
                !value.is_null() && value.as_object().is_none_or(|inner| !inner.is_empty())
            });
        }
    }
    prune(&mut parameter);
    json!({"name": name, "parameter": parameter})
}
