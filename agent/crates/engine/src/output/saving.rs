//! Writes and reads a run's checkpoint: MessagePack values, one after another, which each part reads back in its order.

use std::io;

use rustc_hash::FxHashMap;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use tracelet_core::containers::Container;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Source;
use crate::kernel::RECORD_LAYOUT;

/// Takes what a part of a run must remember across a restart of the agent.
pub struct Saver<'a>(pub(crate) &'a mut dyn io::Write);

impl Saver<'_> {
    /// Structs are saved with the names of their fields, so a later version can add one that has a default.
    pub fn put(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        Ok(rmp_serde::encode::write_named(self.0, value)?)
    }

    /// Saves each container once, however many items it has.
    pub fn put_by_source<'s, T: Serialize>(
        &mut self,
        items: impl Iterator<Item = (&'s Source, T)>,
    ) -> anyhow::Result<()> {
        let (mut numbers, mut containers): (FxHashMap<usize, usize>, Vec<&Container>) = Default::default();
        let mut number_of = |source: &'s Source| {
            *numbers.entry(source.key()).or_insert_with(|| {
                containers.push(source.container());
                containers.len() - 1
            })
        };
        let items: Vec<(usize, T)> = items.map(|(source, item)| (number_of(source), item)).collect();
        self.put(&(containers, items))
    }
}

/// Gives back what a [`Saver`] took, in the same order.
#[derive(Clone, Copy)]
pub struct Restorer<'a> {
    pub(crate) bytes: &'a [u8],
    /// The source that a container's new events have, by its id, so that the old ones can have the same.
    pub(crate) current: &'a dyn Fn(&str) -> Option<Source>,
}

impl Restorer<'_> {
    /// The value of a [`Saver::put`].
    pub fn take<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        Ok(rmp_serde::from_read(&mut self.bytes)?)
    }

    /// The items of a [`Saver::put_by_source`].
    pub fn take_by_source<T: DeserializeOwned>(&mut self) -> anyhow::Result<Vec<(Source, T)>> {
        let (containers, items): (Vec<Container>, Vec<(usize, T)>) = self.take()?;
        let revive =
            |container: Container| (self.current)(&container.id).unwrap_or_else(|| Source::new(container.into()));
        let sources: Vec<Source> = containers.into_iter().map(revive).collect();
        Ok(items.into_iter().filter_map(|(number, item)| Some((sources.get(number)?.clone(), item))).collect())
    }
}

/// A probe's record within a checkpoint. An agent with other record layouts fails to read it, rather than misread it.
pub struct Raw<T>(pub T);

impl<T: IntoBytes + Immutable> Serialize for Raw<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (RECORD_LAYOUT, Bytes::new(self.0.as_bytes())).serialize(serializer)
    }
}

impl<'de, T: FromBytes> Deserialize<'de> for Raw<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (layout, bytes): (String, ByteBuf) = Deserialize::deserialize(deserializer)?;
        let record: Option<T> = T::read_from_bytes(&bytes).ok().filter(|_| layout == RECORD_LAYOUT);
        record.map(Self).ok_or_else(|| D::Error::custom("the records' layout has changed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_back_only_under_the_same_layouts() {
        let mut bytes = Vec::new();
        Saver(&mut bytes).put(&Raw(7_u64)).unwrap();
        Saver(&mut bytes).put(&("another", Bytes::new(&[0; 8]))).unwrap();
        let mut restorer = Restorer { bytes: &bytes, current: &|_| None };
        assert_eq!(restorer.take::<Raw<u64>>().unwrap().0, 7);
        assert!(restorer.take::<Raw<u64>>().is_err());
    }
}
