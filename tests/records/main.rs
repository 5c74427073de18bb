//! Records, the row format and conversions.
#![allow(clippy::unwrap_used, missing_docs)]

mod conversions;
mod dates;
mod rows;
