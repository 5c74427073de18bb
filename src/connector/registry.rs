use std::collections::BTreeMap;
use std::fmt;

use super::params::nearest;
use super::{Params, Reader, Result, Writer};
use crate::record::Formats;

/// What a connector is told of its job, beside its own `parameter` object.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Context {
    /// The job's `common.column` settings.
    pub formats: Formats,
}

type Factory<T> = Box<dyn Fn(&Params<'_>, &Context) -> Result<Box<T>> + Send + Sync>;

/// The readers and writers that job files can name. The default has the built-in ones.
pub struct Registry {
    readers: BTreeMap<String, Factory<dyn Reader>>,
    writers: BTreeMap<String, Factory<dyn Writer>>,
}

impl Default for Registry {
    fn default() -> Self {
        let mut registry = Self { readers: BTreeMap::new(), writers: BTreeMap::new() };
        super::file::register(&mut registry);
        #[cfg(feature = "sql")]
        super::sql::register(&mut registry);
        #[cfg(feature = "doris")]
        super::doris::register(&mut registry);
        registry
    }
}

impl Registry {
    /// Adds or replaces a reader. `build` checks its parameters, and should not touch the source.
    pub fn add_reader<R: Reader + 'static>(
        &mut self,
        name: &str,
        build: impl Fn(&Params<'_>, &Context) -> Result<R> + Send + Sync + 'static,
    ) {
        self.readers.insert(
            name.to_lowercase(),
            Box::new(move |params, context| Ok(Box::new(build(params, context)?))),
        );
    }

    /// Adds or replaces a writer. `build` checks its parameters, and should not touch the target.
    pub fn add_writer<W: Writer + 'static>(
        &mut self,
        name: &str,
        build: impl Fn(&Params<'_>, &Context) -> Result<W> + Send + Sync + 'static,
    ) {
        self.writers.insert(
            name.to_lowercase(),
            Box::new(move |params, context| Ok(Box::new(build(params, context)?))),
        );
    }

    pub(crate) fn reader(&self, entry: &Params<'_>, context: &Context) -> Result<Box<dyn Reader>> {
        build(&self.readers, entry, context)
    }

    pub(crate) fn writer(&self, entry: &Params<'_>, context: &Context) -> Result<Box<dyn Writer>> {
        build(&self.writers, entry, context)
    }
}

fn build<T: ?Sized>(
    factories: &BTreeMap<String, Factory<T>>,
    entry: &Params<'_>,
    context: &Context,
) -> Result<Box<T>> {
    let place = entry.required()?.get("name");
    let name = place.required_text()?;
    let Some(factory) = factories.get(&name.trim().to_lowercase()) else {
        let known: Vec<&str> = factories.keys().map(String::as_str).collect();
        let nearest = nearest(name, known.iter().copied()).unwrap_or_default();
        return Err(place.error(format!(
            "there is no `{name}`; the nearest is `{nearest}`, out of {}",
            known.join(", ")
        )));
    };
    factory(&entry.get("parameter"), context)
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry")
            .field("readers", &self.readers.keys())
            .field("writers", &self.writers.keys())
            .finish()
    }
}
