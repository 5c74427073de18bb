//! Reading a store's events without leasing them.

use super::Store;
use crate::contract::Loaded;
use crate::error::Error;
use crate::event::EventRef;

impl Store {
    /// Shows `visit` the events that the store holds of a channel, oldest first, until it returns
    /// `false`. Nothing is leased or removed, so this is safe while any process uses the channel.
    /// Events put after the call began are left out.
    ///
    /// # Errors
    /// `visit`'s own, [`Error::NoSuchChannel`], or [`Error::Damaged`] at an unreadable event.
    pub fn peek<E: From<Error>>(
        &self,
        channel: &str,
        mut visit: impl FnMut(EventRef<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let (mut next_id, end_id) = (0, self.storage.next_id(channel)?);
        // A snapshot for each page, so that a slow visitor does not hold up the WAL.
        while let Some((pending, page)) = self.storage.page(channel, next_id..end_id)? {
            for loaded in page {
                let placed = match loaded {
                    Loaded::Sound(placed) => placed,
                    Loaded::Unreadable { ids, cause } => {
                        let cause = format!(
                            "events {} to {} of `{channel}`: {cause}",
                            ids.start,
                            ids.end - 1
                        );
                        return Err(Error::Damaged { path: self.path().to_owned(), cause }.into());
                    }
                };
                for id in pending.within(placed.ids()).flatten() {
                    if !visit(placed.event(id))? {
                        return Ok(());
                    }
                }
                next_id = pending.within(placed.ids()).last().map_or(next_id, |ids| ids.end);
            }
        }
        Ok(())
    }
}
