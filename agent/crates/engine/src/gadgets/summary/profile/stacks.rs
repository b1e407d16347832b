//! A run's named stacks and their counts, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde_bytes::{ByteBuf, Bytes};
use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, PID};
use tracelet_core::output::Document;
use tracelet_core::output::profile::{Format, KERNEL_STACK, USER_STACK, Writer};
use tracelet_core::text::until_nul;
use tracelet_records::summary::Actor;

use crate::output::{Restorer, Saver, Source};

/// At this size the rarer half of the stacks is omitted.
const MEMORY_BYTES: usize = 12 << 20;
/// What a map's entry and its allocations take, roughly.
const OVERHEAD_BYTES: usize = 64;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    container: Arc<str>,
    pid: u32,
    comm: Vec<u8>,
    user: Box<[Arc<str>]>,
    kernel: Box<[Arc<str>]>,
}

impl Key {
    fn bytes(&self) -> usize {
        size_of::<Self>() + OVERHEAD_BYTES + size_of_val(&*self.user) + size_of_val(&*self.kernel)
    }

    /// Every field but the count.
    fn write(&self, source: &Source, event: &mut Event<'_>) {
        source.write(event).put_some(COMM, &self.comm).put(PID, self.pid);
        event.list(USER_STACK, self.user.iter().map(|name| &**name));
        event.list(KERNEL_STACK, self.kernel.iter().map(|name| &**name));
    }
}

#[derive(Default)]
pub struct Stacks {
    counts: HashMap<Key, (Source, u64)>,
    names: HashSet<Arc<str>>,
    bytes: usize,
    kept: u64,
    omitted: u64,
}

impl Stacks {
    pub fn kept(&self) -> u64 {
        self.kept
    }

    pub fn omitted(&self) -> u64 {
        self.omitted
    }

    pub fn add<'a>(
        &mut self,
        source: &Source,
        actor: &Actor,
        user: impl Iterator<Item = &'a str>,
        kernel: impl Iterator<Item = &'a str>,
        count: u64,
    ) {
        self.add_named(source, (actor.pid, until_nul(&actor.comm)), user, kernel, count);
    }

    fn add_named<'a>(
        &mut self,
        source: &Source,
        (pid, comm): (u32, &[u8]),
        user: impl Iterator<Item = &'a str>,
        kernel: impl Iterator<Item = &'a str>,
        count: u64,
    ) {
        let key = Key {
            container: self.shared(&source.container().id),
            pid,
            comm: comm.into(),
            user: user.map(|name| self.shared(name)).collect(),
            kernel: kernel.map(|name| self.shared(name)).collect(),
        };
        let (_, sum) = self.counts.entry(key).or_insert_with_key(|key| {
            self.bytes += key.bytes();
            (source.clone(), 0)
        });
        *sum += count;
        self.kept += count;
        while self.bytes > MEMORY_BYTES {
            self.omit_rarer_half();
        }
    }

    /// Each name is saved once, and a frame is its number.
    pub fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        let names: Vec<&str> = self.names.iter().map(|name| &**name).collect();
        let numbers: FxHashMap<*const u8, u32> = names.iter().map(|name| name.as_ptr()).zip(0..).collect();
        let numbered = |frames: &[Arc<str>]| -> Vec<u32> {
            frames.iter().filter_map(|name| numbers.get(&name.as_ptr()).copied()).collect()
        };
        saver.put(&(self.omitted, &names))?;
        saver.put_by_source(self.counts.iter().map(|(key, (source, count))| {
            (source, (key.pid, Bytes::new(&key.comm), [numbered(&key.user), numbered(&key.kernel)], count))
        }))
    }

    pub fn restore(restorer: &mut Restorer<'_>) -> anyhow::Result<Self> {
        let (omitted, names): (u64, Vec<String>) = restorer.take()?;
        let mut stacks = Self { omitted, ..Self::default() };
        for (source, (pid, comm, frames, count)) in restorer.take_by_source::<(u32, ByteBuf, [Vec<usize>; 2], u64)>()? {
            let [user, kernel] =
                frames.map(|frames| frames.into_iter().filter_map(|number| Some(&**names.get(number)?)));
            stacks.add_named(&source, (pid, &comm), user, kernel, count);
        }
        Ok(stacks)
    }

    fn shared(&mut self, name: &str) -> Arc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.bytes += name.len() + OVERHEAD_BYTES;
            self.names.insert(Arc::clone(&name));
            name
        })
    }

    fn omit_rarer_half(&mut self) {
        let mut stacks: Vec<_> = std::mem::take(&mut self.counts).into_iter().collect();
        stacks.sort_unstable_by_key(|(_, (_, count))| Reverse(*count));
        let omitted: u64 = stacks.drain(stacks.len() / 2..).map(|(_, (_, count))| count).sum();
        (self.kept, self.omitted) = (self.kept - omitted, self.omitted + omitted);
        self.counts = stacks.into_iter().collect();
        self.names.retain(|name| Arc::strong_count(name) > 1);
        let names = self.names.iter().map(|name| name.len() + OVERHEAD_BYTES);
        self.bytes = self.counts.keys().map(Key::bytes).chain(names).sum();
    }

    /// The output, and how many of the kept samples it has no room for.
    pub fn document(&self, format: Format, budget: usize, with_values: bool) -> (Document, u64) {
        let mut stacks: Vec<_> = self.counts.iter().collect();
        stacks.sort_unstable_by_key(|(_, (_, count))| Reverse(*count));
        let mut writer = Writer::new(format, budget);
        for (key, (source, count)) in stacks {
            writer.add_event(with_values, |event| key.write(source, event), *count);
        }
        writer.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(stacks: &mut Stacks, pid: u32, user: &[&str], count: u64) {
        let actor = Actor { pid, comm: *b"app\0left over\0\0\0", ..Actor::default() };
        stacks.add(&Source::new(Arc::default()), &actor, user.iter().copied(), ["sys_read"].into_iter(), count);
    }

    #[test]
    fn json_has_each_process_and_folded_text_sums_them() {
        let mut stacks = Stacks::default();
        for (pid, count) in [(1, 2), (2, 1), (1, 3)] {
            add(&mut stacks, pid, &["inner", "main"], count);
        }
        let item = |pid, count| {
            format!(
                r#"{{"runtime":{{}},"k8s":{{"owner":{{}}}},"comm":"app","pid":{pid},"userStack":["inner","main"],"kernelStack":["sys_read"],"count":{count}}}"#
            )
        };
        assert_eq!(stacks.document(Format::Json, 9999, false), (format!("[{},{}]", item(2, 1), item(1, 5)).into(), 0));
        assert_eq!(
            stacks.document(Format::Folded, 9999, false),
            (String::from("app;main;inner;sys_read_[k] 6").into(), 0)
        );
    }

    #[test]
    fn a_flood_of_stacks_omits_the_rarest_and_counts_them() {
        let mut stacks = Stacks::default();
        add(&mut stacks, 1, &["hot"], 50);
        (0..300).for_each(|index| add(&mut stacks, 1, &[&format!("{index}{}", "x".repeat(60_000))], 1));
        assert!(stacks.bytes <= MEMORY_BYTES && stacks.omitted() > 0);
        assert_eq!(stacks.kept() + stacks.omitted(), 350);
        assert!(stacks.counts.keys().any(|key| &*key.user[0] == "hot"));
    }
}
