//! Dividing a table by `splitPk`. The cuts are keys that the server picks at even steps in its own
//! order, so neither skew nor a collation can unbalance the parts or make them overlap.

use serde::{Deserialize, Serialize};

use super::select::{Select, Stored};
use crate::connector::sql::connection::{Connection, Sql};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Part {
    Whole,
    Nulls,
    Range { after: Option<Stored>, through: Option<Stored> },
}

impl Part {
    pub fn condition(&self, column: &str, connection: &dyn Connection) -> Sql<Option<String>> {
        Ok(match self {
            Self::Whole => None,
            Self::Nulls => Some(format!("{column} IS NULL")),
            Self::Range { after, through } => {
                let ends = [(">", after), ("<=", through)]
                    .into_iter()
                    .filter_map(|(operator, end)| Some((operator, end.as_ref()?)));
                let ends = ends.map(|(operator, end)| {
                    Ok(format!("{column} {operator} {}", end.literal(connection)?))
                });
                Some(ends.collect::<Sql<Vec<_>>>()?.join(" AND "))
            }
        })
    }
}

/// Up to `wanted` ranges and then the NULLs, each with about how many rows it has.
pub(super) fn split(
    select: &Select<'_>,
    column: &str,
    wanted: u64,
    can_be_null: bool,
    connection: &mut dyn Connection,
) -> Sql<Vec<(Part, u64)>> {
    let rows = connection.number(&select.of("COUNT(*)"))?.unwrap_or(0).unsigned_abs();
    let (step, mut parts, mut after) = (rows.div_ceil(wanted).max(1), Vec::new(), None::<Stored>);
    while (parts.len() as u64 + 1) * step < rows {
        let rest = after
            .as_ref()
            .map(|cut| cut.literal(connection))
            .transpose()?
            .map(|cut| format!("{column} > {cut}"));
        let Some(cut) = select.clone().and(rest).nth(column, "ASC", step - 1, connection)? else {
            break;
        };
        let through = Some(Stored::new(&cut));
        parts.push((
            Part::Range { after: std::mem::replace(&mut after, through.clone()), through },
            step,
        ));
    }
    if parts.is_empty() {
        return Ok(vec![(Part::Whole, rows)]);
    }
    parts.push((Part::Range { after, through: None }, step));
    parts.extend(can_be_null.then_some((Part::Nulls, 0)));
    Ok(parts)
}
