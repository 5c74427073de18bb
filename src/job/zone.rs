//! The time zone that a job file names.

use serde_json::Value;

use super::settings::Settings;
use super::syntax::leaves;
use crate::connector::{JobError, Result, url_options};
use crate::record::Formats;

const URL_OPTIONS: [&str; 3] = ["serverTimezone", "connectionTimeZone", "timezone"];

/// `common.column.timeZone`, else that of the first JDBC URL to have one.
pub(super) fn named(settings: &Settings, document: &Value) -> Result<Option<String>> {
    if settings.zone_name.is_some() {
        return Ok(settings.zone_name.clone());
    }
    let mut found = Vec::new();
    leaves("job.content".to_owned(), "content", &document["job"]["content"], &mut found);
    for (path, _, url) in found.iter().filter(|(_, key, _)| *key == "jdbcUrl") {
        for (key, name) in url_options(url.as_str().unwrap_or_default()) {
            let is_zone = URL_OPTIONS.iter().any(|option| option.eq_ignore_ascii_case(key));
            // These stand for the server's zone and the host's, and name none.
            if is_zone && !["SERVER", "LOCAL", "AUTO"].contains(&name.to_uppercase().as_str()) {
                Formats::zone_named(&name)
                    .map_err(|error| JobError::Invalid(format!("{path}: {key}: {error}")))?;
                return Ok(Some(name));
            }
        }
    }
    Ok(None)
}
