use forebay::jiff::civil::{DateTime, date, time};
use forebay::{Column, Decimal, MAX_COLUMNS, Record, RecordError, RecordRef};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn every_type() -> Vec<Column<'static>> {
    let at = date(2024, 2, 29).at(13, 45, 56, 5);
    vec![
        Column::Null,
        true.into(),
        (-2).into(),
        1.5.into(),
        Decimal::new("+01.10e1").unwrap().into(),
        "é\n".into(),
        [0u8, 255][..].into(),
        date(-1, 12, 31).into(),
        time(1, 2, 3, 0).into(),
        at.into(),
        Column::Instant(DateTime::MAX),
    ]
}

fn record_of(columns: &[Column<'_>]) -> Record {
    let mut record = Record::new();
    columns.iter().for_each(|column| _ = record.push(*column).unwrap());
    record
}

#[test]
fn the_row_format_is_what_stores_hold() {
    let hex: String =
        record_of(&every_type()).to_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    let slots = "00000000 11000000 22000000 a3000000 24010000 55010000 76010000 b7010000 e8010000 99020000 4a030000";
    let payloads = "01 03 000000000000f83f 2b30312e31306531 c3a90a 00ff ffff0c1f 010203 e807021d0d2d3805000000 0f270c1f173b3bffc99a3b";
    assert_eq!(hex, format!("fb 0b00 {slots} {payloads}").replace(' ', ""));
}

#[test]
fn every_type_reads_back_by_index_and_prints_as_json() {
    let (columns, record) = (every_type(), record_of(&every_type()));
    let bytes = record.to_bytes();
    let borrowed = RecordRef::parse(&bytes).unwrap();
    for (index, column) in columns.iter().enumerate().rev() {
        assert_eq!(
            (record.get(index), borrowed.get(index).unwrap()),
            (Some(*column), Some(*column))
        );
    }
    assert_eq!((record.get(columns.len()), borrowed.to_record().unwrap()), (None, record.clone()));
    let json = r#"[null,true,-2,1.5,11.0,"é\n","00ff","-000001-12-31","01:02:03","2024-02-29T13:45:56.000000005","9999-12-31T23:59:59.999999999Z"]"#;
    assert_eq!(record.to_string(), json);
    assert_eq!((record.memory_size(), record.byte_size()), (bytes.len(), 62));
}

#[test]
fn set_replaces_and_pads_with_null() {
    let mut record = record_of(&[1.into(), "short".into(), 3.into()]);
    record.set(1, "rather longer").unwrap();
    record.set(4, Some(false)).unwrap();
    assert_eq!(record.to_string(), r#"[1,"rather longer",3,null,false]"#);
    assert_eq!(record.set(MAX_COLUMNS, 1), Err(RecordError::TooLarge));
    assert_eq!(record.push(&vec![0; 1 << 28][..]).unwrap_err(), RecordError::TooLarge);
    assert_eq!(record.len(), 5);
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_values_read_back(long: i64, shift in 0..64u32, bits: u64, text: String, bytes: Vec<u8>) {
        let record = record_of(&[(long >> shift).into(), (&text).into(), f64::from_bits(bits).into(), bytes[..].into()]);
        let encoded = record.to_bytes();
        let read: Vec<_> = RecordRef::parse(&encoded).unwrap().iter().map(Result::unwrap).collect();
        prop_assert_eq!([read[0], read[1], read[3]], [(long >> shift).into(), (&text).into(), bytes[..].into()]);
        prop_assert!(matches!(read[2], Column::Double(double) if double.to_bits() == bits));
        prop_assert!(serde_json::from_str::<serde_json::Value>(&record.to_string()).is_ok());
    }

    #[test]
    fn altered_bytes_are_an_error_or_a_whole_record(changes in prop::collection::vec((0..99usize, any::<u8>()), 1..4), length in 0..120usize) {
        let mut bytes = record_of(&every_type()).to_bytes();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        for bytes in [&bytes[..], &bytes[..length.min(bytes.len())]] {
            if let Ok(record) = RecordRef::parse(bytes).and_then(|record| record.to_record()) {
                prop_assert_eq!(record.iter().count(), record.len());
                prop_assert_eq!(record.to_bytes(), bytes);
            }
        }
    }
}
