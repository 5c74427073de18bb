//! A reader and a writer of your own, named in a job file. Both resume exactly after a crash.

use std::time::Duration;

use forebay::connector::{Input, Output, Reader, Registry, Result, Slice, Writer};
use forebay::job::{Job, Mode, RunOptions, Variables};
use forebay::{Formats, Record};
use serde_json::Value;

/// Reads the numbers from 1 to `last`. Its position is the last number sent.
struct Counter {
    last: i64,
}

impl Reader for Counter {
    fn split(&self, _parallel: usize) -> Result<Vec<Slice>> {
        Ok(vec![Slice { name: "numbers".to_owned(), ..Slice::default() }])
    }

    fn read(&self, _slice: &Slice, output: &mut Output<'_>) -> Result<()> {
        let sent: i64 = output.position().map_or(Ok(0), serde_json::from_slice)?;
        let mut record = Record::new();
        for number in sent + 1..=self.last {
            record.clear();
            output.send(record.push(number)?, number.to_string().as_bytes())?;
        }
        Ok(())
    }
}

/// Adds up the first column. Its position is the sum so far, which commits with the rows in it.
struct Sum;

impl Writer for Sum {
    fn write(&self, _target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        let mut sum: i64 = input.position().map_or(Ok(0), serde_json::from_slice)?;
        while let Some(batch) = input.next_batch(1000, 1 << 20, Duration::ZERO)? {
            for record in batch.records() {
                let first = record?
                    .get(0)?
                    .map_or(Ok(None), |column| column.as_long(&Formats::default()))?;
                sum += first.unwrap_or(0);
            }
            input.commit(batch, sum.to_string().as_bytes())?;
        }
        Ok(sum.to_string().into_bytes())
    }

    fn publish(&self, written: &[(&Value, &[u8])]) -> Result<()> {
        written.iter().for_each(|(_, sum)| println!("the sum is {}", String::from_utf8_lossy(sum)));
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::default();
    registry.add_reader("counter", |params, _| {
        Ok(Counter { last: params.get("last").number()?.unwrap_or(100) })
    });
    registry.add_writer("sum", |_, _| Ok(Sum));

    let text = r#"{"job": {"content": [{
        "reader": {"name": "counter", "parameter": {"last": 10000}},
        "writer": {"name": "sum"}
    }]}}"#;
    let (folder, mut options) = (tempfile::tempdir()?, RunOptions::default());
    options.mode = Mode::Persistent(folder.path().join("job.db"));
    Job::parse(text, &Variables::default(), &registry)?.start(options)?.execute()?;
    Ok(())
}
