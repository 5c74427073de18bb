//! The flush manager.
