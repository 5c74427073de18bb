use forebay::{Column, ColumnType, Decimal, Formats, Record, RecordError};

fn decimal(text: &str) -> Column<'_> {
    Decimal::new(text).unwrap().into()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(converted: Result<T, RecordError>, cause: &str) {
    let message = converted.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn null_converts_to_none() {
    let (null, formats) = (Column::Null, Formats::default());
    assert_eq!(
        (null.as_long(&formats), null.as_double(), null.as_bool()),
        (Ok(None), Ok(None), Ok(None))
    );
    assert_eq!(
        (null.as_string(&formats), null.as_bytes(), null.as_instant(&formats)),
        (Ok(None), Ok(None), Ok(None))
    );
}

#[test]
fn integers_are_exact_or_an_error() {
    let long = |column: Column<'_>| column.as_long(&Formats::default());
    for (column, expected) in [
        ("+007".into(), 7),
        ("1e3".into(), 1000),
        ("５.０".into(), 5),
        (decimal("-0.00"), 0),
        (true.into(), 1),
        (1e15.into(), 10i64.pow(15)),
    ] {
        assert_eq!(long(column), Ok(Some(expected)), "{column}");
    }
    refused(long("3.99".into()), "it has a fraction");
    refused(long(0.5.into()), "it has a fraction");
    refused(long(decimal("9223372036854775808")), "out of range");
    refused(long(" 12".into()), "blanks");
    refused(long("1,000".into()), "comma");
    refused(long("1e999999999999".into()), "not a number");
    refused(long(f64::NAN.into()), "not a number");
    assert_eq!(decimal("1.5e25").as_big_integer().unwrap().unwrap(), "15000000000000000000000000");
}

#[test]
fn only_a_double_rounds_and_never_to_zero_or_infinity() {
    assert_eq!(Column::Long(9_007_199_254_740_993).as_double(), Ok(Some(9_007_199_254_740_992.0)));
    assert_eq!(decimal("0.12345678901234567890").as_double(), Ok(Some(0.123_456_789_012_345_68)));
    assert_eq!(Column::from("-Infinity").as_double(), Ok(Some(f64::NEG_INFINITY)));
    refused(decimal("1e309").as_double(), "out of range");
    refused(Column::from("1e-400").as_double(), "out of range");
}

#[test]
fn numbers_as_text() {
    let text =
        |column: Column<'_>| column.as_string(&Formats::default()).unwrap().unwrap().into_owned();
    let doubles = [1000.0, -0.0, 0.1, 1e-7, 1e19, 12_345_678.5].map(|value| text(value.into()));
    assert_eq!(
        doubles,
        ["1000.0", "-0.0", "0.1", "0.00000010", "10000000000000000000", "12345678.5"]
    );
    assert_eq!(text(decimal("+01.10e1")), "+01.10e1");
    let plain = ["+01.10e1", ".5", "5.", "-1e-3", "-0"]
        .map(|text| decimal(text).as_decimal().unwrap().unwrap());
    assert_eq!(plain, ["11.0", "0.5", "5", "-0.001", "0"]);
}

#[test]
fn booleans_and_bytes_lose_nothing() {
    assert_eq!(
        [Column::from("TRUE"), 0.into()].map(|column| column.as_bool()),
        [Ok(Some(true)), Ok(Some(false))]
    );
    refused(Column::Long(2).as_bool(), "neither 0 nor 1");
    refused(Column::from("yes").as_bool(), "neither `true` nor `false`");
    assert_eq!(
        Column::Bytes("中".as_bytes()).as_string(&Formats::default()).unwrap().unwrap(),
        "中"
    );
    refused(Column::Bytes(&[0xe4, 0xb8]).as_string(&Formats::default()), "not UTF-8");
    refused(Column::Long(1).as_bytes(), "no such conversion");
}

#[test]
fn text_keeps_every_digit_when_it_is_given_a_type() {
    let (mut record, formats) = (Record::new(), Formats::default());
    for (kind, text) in [
        (ColumnType::Long, "1e3"),
        (ColumnType::Long, "+18446744073709551615"),
        (ColumnType::Double, "1.10"),
        (ColumnType::Double, "NaN"),
        (ColumnType::String, "007"),
    ] {
        record.push_parsed(kind, text, &formats).unwrap();
    }
    assert_eq!(record.to_string(), r#"[1000,18446744073709551615,1.10,"NaN","007"]"#);
    let long_value = "é".repeat(10_000);
    assert!(
        record.push_parsed(ColumnType::Long, &long_value, &formats).unwrap_err().to_string().len()
            < 200
    );
    assert_eq!(record.len(), 5);
}
