//! The kernel's function names, from /proc/kallsyms.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use anyhow::{Context as _, ensure};

use super::{UNKNOWN, addresses};

const KALLSYMS: &str = "/proc/kallsyms";
/// The list has no sizes. Further from any function, an address is in code that was loaded later.
const LONGEST_FUNCTION: u64 = 64 << 10;

/// The offset of a variable that each CPU has, on a kernel that lists those first. `None` if it hides them.
pub fn per_cpu_symbol(name: &str) -> Option<u32> {
    let lines = BufReader::new(File::open(KALLSYMS).ok()?).lines().map_while(Result::ok);
    let entry = |line: String| Some((u32::from_str_radix(line.split(' ').next()?, 16).ok()?, line));
    let mut entries = lines.map_while(entry).filter(|(_, line)| line.rsplit(' ').next() == Some(name));
    entries.next().map(|(offset, _)| offset).filter(|offset| *offset != 0)
}

/// By default it knows no function.
#[derive(Default)]
pub struct KernelSymbols {
    /// In order of address, each with its place in `names`.
    functions: Vec<(u64, Range<u32>)>,
    names: String,
}

impl KernelSymbols {
    pub fn load() -> anyhow::Result<Self> {
        Self::parse(BufReader::new(File::open(KALLSYMS).context(KALLSYMS)?))
    }

    fn parse(mut list: impl BufRead) -> anyhow::Result<Self> {
        let (mut functions, mut names, mut line) = (Vec::new(), String::new(), String::new());
        while list.read_line(&mut line).context(KALLSYMS)? > 0 {
            if let Some((address, name)) = function(&line) {
                let start = u32::try_from(names.len())?;
                names.push_str(name);
                functions.push((address, start..u32::try_from(names.len())?));
            }
            line.clear();
        }
        ensure!(!functions.is_empty(), "{KALLSYMS} hides its addresses; set the sysctl kernel.kptr_restrict to 1");
        functions.sort_by_key(|(address, _)| *address);
        functions.shrink_to_fit();
        names.shrink_to_fit();
        Ok(Self { functions, names })
    }

    /// The function of each frame. A return probe replaces a return address with its trampoline's very first byte.
    pub fn names<'a>(&'a self, frames: &[u64]) -> impl Iterator<Item = &'a str> {
        frames.iter().zip(addresses(frames)).map(|(&returns_to, executing)| {
            let trampoline: Option<&str> = self.name(returns_to).filter(|name| name.ends_with("_trampoline"));
            trampoline.or_else(|| self.name(executing)).unwrap_or(UNKNOWN)
        })
    }

    fn name(&self, address: u64) -> Option<&str> {
        let after = self.functions.partition_point(|(start, _)| *start <= address);
        let (_, name) = self.functions.get(after.checked_sub(1)?).filter(|(at, _)| address - at < LONGEST_FUNCTION)?;
        self.names.get(name.start as usize..name.end as usize)
    }
}

/// `ffffffff81000000 T name`, with a tab and a module after it or not.
fn function(line: &str) -> Option<(u64, &str)> {
    let (address, rest) = line.split_once(' ')?;
    // `__pfx_` marks the padding before a function.
    let name = rest.strip_prefix(['t', 'T', 'w', 'W'])?.strip_prefix(' ').filter(|name| !name.starts_with("__pfx_"))?;
    let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
    Some((address, name.split_once('\t').map_or(name.trim_ascii_end(), |(name, _)| name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_the_name_of_the_function_before_it() {
        let list = "ff300 t in_module\t[xfs]\nff100 T first\nff180 D data\nff1f0 T __pfx_second\nff200 W second\n";
        let symbols = KernelSymbols::parse(list.as_bytes()).unwrap();
        assert_eq!(
            [0xff0ff, 0xff100, 0xff1ff, 0xff200, 0xff301, 0xfff_ffff].map(|address| symbols.name(address)),
            [None, Some("first"), Some("first"), Some("second"), Some("in_module"), None]
        );
    }

    #[test]
    fn a_return_address_at_the_start_of_a_function_is_the_one_befores_unless_a_probe_put_it_there() {
        let symbols = KernelSymbols::parse(&b"100 T first\n200 T second\n300 t kretprobe_trampoline\n"[..]).unwrap();
        let names = Vec::from_iter(symbols.names(&[0x200, 0x200, 0x300, 0x10, 0, 0x100]));
        assert_eq!(names, ["second", "first", "kretprobe_trampoline", UNKNOWN]);
    }

    #[test]
    fn hidden_addresses_name_the_setting() {
        let error = KernelSymbols::parse(&b"0000000000000000 T first\n"[..]).err().unwrap();
        assert!(error.to_string().contains("kptr_restrict"));
    }
}
