//! The flush manager: it sends a channel's events to a [`Sink`] in labelled batches.
//!
//! Each batch is [sealed](crate::Batch::seal) under a random label before its first send. Every
//! retry, in this process or a later one, sends that label with the same events, so a target that
//! remembers labels gets each event exactly once.
//!
//! ```
//! use forebay::flush::{BadEvent, FlushManager, Load, Policy, Sink, SinkError};
//! use forebay::{Channel, EventRef};
//!
//! struct Print;
//!
//! impl Sink for Print {
//!     fn encode(&self, event: EventRef<'_>, body: &mut Vec<u8>) -> Result<(), BadEvent> {
//!         body.extend_from_slice(event.body());
//!         body.push(b'\n');
//!         Ok(())
//!     }
//!
//!     fn send(&self, load: &mut Load<'_>) -> Result<(), SinkError> {
//!         println!("{}: {} bytes", load.label(), load.body().len());
//!         Ok(())
//!     }
//! }
//!
//! let manager = FlushManager::start(Channel::builder().memory()?, Print, Policy::default())?;
//! manager.put("disk full")?;
//! assert_eq!(manager.close()?.events, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attempts;
mod control;
mod error;
mod label;
mod ledger;
mod manager;
mod policy;
mod prepare;
mod pump;
mod sink;

#[cfg(feature = "job")]
pub(crate) use control::Control;
pub use control::Report;
pub use error::FlushError;
#[cfg(feature = "job")]
pub(crate) use ledger::Ledger;
pub use manager::FlushManager;
pub use policy::Policy;
#[cfg(feature = "job")]
pub(crate) use pump::Pump;
pub use sink::{BadEvent, Load, Sink, SinkError};
