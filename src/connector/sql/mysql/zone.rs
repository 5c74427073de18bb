//! The session's time zone. Many servers know no zone by name, not even their host's.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::MySql;
use crate::connector::sql::connection::{Connection, Sql, unless_refused};
use crate::record::Column;

/// Instants that tell zones apart: about one a month, over the range of a TIMESTAMP.
fn probes() -> impl Iterator<Item = i64> {
    (1..800).map(|month| month * 31 * 86_400)
}

fn offsets_in_session(connection: &mut MySql) -> Sql<Vec<i64>> {
    let offset = |at| format!("TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({at})) - {at}");
    let rows = connection
        .rows(&format!("SELECT {}", probes().map(offset).collect::<Vec<_>>().join(", ")))?;
    let values = rows.iter().flat_map(|row| row.iter());
    Ok(values
        .filter_map(|value| if let Column::Long(seconds) = value { Some(seconds) } else { None })
        .collect())
}

fn has_offsets(zone: &TimeZone, offsets: &[i64]) -> bool {
    let instants = probes().flat_map(Timestamp::from_second);
    instants.map(|at| i64::from(zone.to_offset(at).seconds())).eq(offsets.iter().copied())
}

fn spelled(seconds: i64) -> String {
    format!(
        "{}{:02}:{:02}",
        if seconds < 0 { '-' } else { '+' },
        seconds.abs() / 3600,
        seconds.abs() / 60 % 60
    )
}

/// The host's zone is known only by an abbreviation, such as CST, so it is found by its offsets.
pub(super) fn of_server(connection: &mut MySql) -> Sql<String> {
    let name = connection.texts("SELECT @@time_zone")?.concat();
    if name != "SYSTEM" {
        return Ok(name);
    }
    let offsets = offsets_in_session(connection)?;
    let varies = offsets.windows(2).any(|pair| pair[0] != pair[1]);
    let mut names: Vec<String> =
        jiff::tz::db().available().filter(|_| varies).map(|name| name.to_string()).collect();
    names.sort_by_key(|name| !name.contains('/'));
    if let Some(name) = names
        .into_iter()
        .find(|name| TimeZone::get(name).is_ok_and(|zone| has_offsets(&zone, &offsets)))
    {
        return Ok(name);
    }
    let now =
        connection.number("SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())")?.unwrap_or(0);
    Ok(if now == 0 { "UTC".to_owned() } else { spelled(now) })
}

/// Puts the session in `zone` if the server knows it, and else at the zone's present offset.
/// Returns what the session is in.
pub(super) fn set(connection: &mut MySql, zone: &TimeZone) -> Sql<TimeZone> {
    let has_changed = zone.following(Timestamp::UNIX_EPOCH).next().is_some();
    if let Some(name) = zone.iana_name().filter(|_| has_changed) {
        let by_name = format!("SET time_zone = {}", connection.literal(Column::String(name))?);
        if unless_refused(connection.execute(&by_name))?.is_some()
            || has_offsets(zone, &offsets_in_session(connection)?)
        {
            return Ok(zone.clone());
        }
    }
    let offset = zone.to_offset(Timestamp::now());
    connection.execute(&format!("SET time_zone = '{}'", spelled(offset.seconds().into())))?;
    Ok(TimeZone::fixed(offset))
}
