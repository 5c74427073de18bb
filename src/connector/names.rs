//! Matching columns by name, with one rule for every connector.

#[derive(Debug, thiserror::Error)]
pub(super) enum NoColumn {
    #[error("there is no column {0}")]
    Missing(String),
    #[error("more than one column is named `{0}`")]
    Ambiguous(String),
}

/// The column of exactly this name, or else the one that differs only in case and outer blanks.
pub(super) fn find_name(names: &[String], wanted: &str) -> Result<usize, NoColumn> {
    let folded = fold(wanted);
    let tests: [&dyn Fn(&str) -> bool; 2] = [&|name| name == wanted, &|name| fold(name) == folded];
    for test in tests {
        let mut found = (0..names.len()).filter(|index| test(&names[*index]));
        match (found.next(), found.next()) {
            (Some(index), None) => return Ok(index),
            (Some(_), Some(_)) => return Err(NoColumn::Ambiguous(wanted.to_owned())),
            (None, _) => {}
        }
    }
    Err(NoColumn::Missing(format!("`{wanted}`; the columns are {}", names.join(", "))))
}

pub(super) fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}
