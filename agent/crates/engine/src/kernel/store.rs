//! A document that outlives the agent, and is replaced whole or not at all.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::region::Region;

// A region's words.
/// Rises with each version, and is 0 while the region holds none.
const VERSION: usize = 0;
const LENGTH: usize = 1;
/// A smaller region is not worth replacing when most of it is unused.
const SMALL_BYTES: usize = 64 << 10;

/// Two regions that take turns. The version before the newest stays until [`Self::settle`].
pub(crate) struct Store {
    sides: [Side; 2],
}

struct Side {
    path: PathBuf,
    region: Option<Region>,
    written: usize,
}

impl Store {
    /// With what an earlier agent left under that name, if anything.
    pub fn open(folder: &Path, name: &str) -> Self {
        let side = |number: u8| {
            let path: PathBuf = folder.join(format!("{name}-{number}"));
            Side { region: Region::open(&path).ok(), path, written: 0 }
        };
        let mut store = Self { sides: [side(0), side(1)] };
        store.sort();
        store
    }

    pub fn newest(&self) -> Option<&[u8]> {
        let region: &Region = self.sides[0].region.as_ref().filter(|_| self.sides[0].version() > 0)?;
        region.data().get(..usize::try_from(region.word(LENGTH)).ok()?)
    }

    pub fn write(&mut self, fill: impl FnOnce(&mut dyn io::Write) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let [newest, next] = &mut self.sides;
        next.invalidate();
        next.region.take_if(|region| region.data().len() > SMALL_BYTES.max(4 * newest.written));
        next.written = 0;
        // The size is seldom much more than the last one, and growing means copying.
        next.reserve(newest.written)?;
        fill(next)?;
        if let Some(region) = &mut next.region {
            region.set_word(LENGTH, next.written as u64);
            region.set_word(VERSION, newest.version() + 1);
        }
        self.sort();
        Ok(())
    }

    /// Whether the newest version can still be [retracted](Self::retract).
    pub fn is_unsettled(&self) -> bool {
        self.sides[1].version() > 0
    }

    pub fn settle(&mut self) {
        self.sides[1].invalidate();
    }

    /// Goes back to the version before the newest, or to none.
    pub fn retract(&mut self) {
        self.sides[0].invalidate();
        self.sort();
    }

    /// Replaces the document by one value.
    pub fn put(&mut self, value: &impl Serialize) -> anyhow::Result<()> {
        self.write(|writer| Ok(rmp_serde::encode::write_named(writer, value)?))?;
        self.settle();
        Ok(())
    }

    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        rmp_serde::from_slice(self.newest()?).ok()
    }

    fn sort(&mut self) {
        self.sides.sort_by_key(|side| std::cmp::Reverse(side.version()));
    }
}

impl Side {
    fn version(&self) -> u64 {
        self.region.as_ref().map_or(0, |region| region.word(VERSION))
    }

    fn invalidate(&mut self) {
        if let Some(region) = &mut self.region {
            region.set_word(VERSION, 0);
        }
    }

    #[inline]
    fn reserve(&mut self, bytes: usize) -> io::Result<&mut Region> {
        let needed: usize = self.written + bytes;
        let outgrown: Option<Region> = self.region.take_if(|region| region.data().len() < needed);
        match &mut self.region {
            Some(region) => Ok(region),
            empty => {
                let region: &mut Region = empty.insert(Region::create(&self.path, needed + needed / 4)?);
                if let Some(outgrown) = outgrown {
                    region.data_mut()[..self.written].copy_from_slice(&outgrown.data()[..self.written]);
                }
                Ok(region)
            }
        }
    }
}

impl io::Write for Side {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start: usize = self.written;
        self.reserve(bytes.len())?.data_mut()[start..start + bytes.len()].copy_from_slice(bytes);
        self.written += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_breaks_off_leaves_the_last_version_whatever_their_sizes() {
        let folder = tempfile::tempdir().unwrap();
        let reopened = || Store::open(folder.path(), "state");
        assert_eq!(reopened().newest(), None);
        let mut store = reopened();
        for size in [0, 10, 500_000, 3, 5000, 3, 3, 900_000] {
            store.put(&"x".repeat(size)).unwrap();
            let broken = store.write(|writer| {
                (0..100).for_each(|_| writer.write_all(&[7; 1000]).unwrap());
                anyhow::bail!("killed")
            });
            assert!(broken.is_err());
            assert_eq!(reopened().get(), Some("x".repeat(size)));
        }
    }

    #[test]
    fn a_version_can_be_retracted_until_it_is_settled() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = Store::open(folder.path(), "state");
        store.put(&1).unwrap();
        store.write(|writer| Ok(writer.write_all(&[2])?)).unwrap();
        let mut next = Store::open(folder.path(), "state");
        assert_eq!((next.is_unsettled(), next.get()), (true, Some(2)));
        next.retract();
        assert_eq!((next.is_unsettled(), next.get()), (false, Some(1)));
        next.put(&3).unwrap();
        assert_eq!(Store::open(folder.path(), "state").get(), Some(3));
    }
}
