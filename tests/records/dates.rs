use forebay::jiff::civil::date;
use forebay::{Column, DatePattern, Formats};

fn in_zone(zone: &str) -> Formats {
    Formats { zone: Formats::zone_named(zone).unwrap(), ..Formats::default() }
}

#[test]
fn spellings_with_one_meaning_are_read() {
    for (text, expected) in [
        ("2024-2-9", "2024-02-09"),
        ("2024.02.29", "2024-02-29"),
        ("20240229", "2024-02-29"),
        ("February 29, 2024", "2024-02-29"),
        ("29-FEB-2024 12:05 am", "2024-02-29T00:05:00"),
        ("2024年2月29日", "2024-02-29"),
        ("13:45", "13:45:00"),
        ("2024-02-29T13:45:56.123456789", "2024-02-29T13:45:56.123456789"),
        ("2024-02-29 01:00:00+02:00", "2024-02-28T23:00:00Z"),
        ("9999-12-31 23:59:59Z", "9999-12-31T23:59:59Z"),
    ] {
        assert_eq!(Formats::default().parse(text).unwrap().to_string(), format!("\"{expected}\""));
    }
}

#[test]
fn what_datax_would_bend_is_an_error() {
    for text in [
        "2023-02-29",
        "2024-02-29 25:61:61",
        "0000-00-00",
        "2024-02-29 garbage",
        "29-02-2024",
        "24-02-29",
        "1709185556",
        "12:00:00.1234567891",
        "",
    ] {
        assert!(Formats::default().parse(text).is_err(), "{text}");
    }
}

#[test]
fn the_zone_relates_instants_to_wall_clocks() {
    let (east, paris) = (in_zone("GMT+8"), in_zone("Europe/Paris"));
    let local = Column::from("2024-02-29 13:45:56.789");
    assert_eq!(local.as_instant(&east), Ok(Some(date(2024, 2, 29).at(5, 45, 56, 789_000_000))));
    assert_eq!(
        east.parse("2024-02-29 13:45:56.789").unwrap().as_long(&east),
        Ok(Some(1_709_185_556_789))
    );
    assert_eq!(
        Column::Long(-1).as_timestamp(&east),
        Ok(Some(date(1970, 1, 1).at(7, 59, 59, 999_000_000)))
    );

    assert!(
        Column::from("2024-03-31 02:30:00")
            .as_instant(&paris)
            .unwrap_err()
            .to_string()
            .contains("skips")
    );
    assert!(
        Column::from("2024-10-27 02:30:00")
            .as_instant(&paris)
            .unwrap_err()
            .to_string()
            .contains("twice")
    );
    let repeated_hour = Column::Instant(date(2024, 10, 27).at(1, 30, 0, 0));
    assert_eq!(repeated_hour.as_string(&paris).unwrap().unwrap(), "2024-10-27 02:30:00+01:00");
}

#[test]
fn no_part_of_a_time_is_dropped() {
    let (formats, at) = (Formats::default(), Column::from(date(2024, 2, 29).at(13, 45, 56, 1000)));
    assert_eq!(at.as_string(&formats).unwrap().unwrap(), "2024-02-29 13:45:56.000001");
    assert!(
        at.as_long(&formats).is_err()
            && at.as_date(&formats).is_err()
            && at.as_time(&formats).is_err()
    );
    assert_eq!(Column::from("2024-02-29 00:00:00").as_date(&formats), Ok(Some(date(2024, 2, 29))));
}

#[test]
fn patterns_write_what_they_read() {
    let at = Column::from(date(2024, 2, 9).at(15, 4, 5, 120_000_000));
    for (pattern, text) in [
        ("yyyyMMddHHmmssSSS", "20240209150405120"),
        ("EEE, d MMMM yy 'at' h:mm:ss.SS a", "Fri, 9 February 24 at 3:04:05.12 PM"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-02-09T15:04:05.120+08:00"),
    ] {
        let (pattern, formats, mut written) =
            (DatePattern::new(pattern).unwrap(), in_zone("+08:00"), Vec::new());
        formats.write_as(at, &pattern, &mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), text);
        assert_eq!(pattern.parse(text).unwrap().as_timestamp(&formats), at.as_timestamp(&formats));
    }
    for slip in [
        "YYYY-MM-dd",
        "yyyy-mm-dd",
        "yyyy-MM-dd hh:mm",
        "yyyy-MM-dd HH:MM",
        "yyyy-MM-dd'T",
        "yyyy-ww",
    ] {
        assert!(DatePattern::new(slip).is_err(), "{slip}");
    }
}
