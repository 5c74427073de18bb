//! Sizes and counts, as people write and read them.

/// Reads `4096`, `512MiB`, `10G` or `1.5GB`. `K`, `M`, `G` and `T` alone are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let invalid = || "expected a size such as 512MiB or 10GB".to_owned();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 =
        number.trim().parse().ok().filter(|number| *number >= 0.0).ok_or_else(invalid)?;
    let unit = unit.to_lowercase();
    let power = unit.chars().next().and_then(|prefix| "kmgt".find(prefix));
    let scale = match (power, &unit[power.map_or(0, |_| 1)..]) {
        (None, "" | "b") => 1.0,
        (Some(power), "" | "ib") => 1024f64.powi(power as i32 + 1),
        (Some(power), "b") => 1000f64.powi(power as i32 + 1),
        _ => return Err(invalid()),
    };
    Ok((number * scale) as u64)
}

pub fn bytes(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 row`, `1,000 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
