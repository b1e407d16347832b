//! A timer on each online CPU, which runs the probe.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Context as _;
use aya::programs::perf_event::{PerfEventConfig, PerfEventLinkId, PerfEventScope, SamplePolicy, SoftwareEvent};
use aya::programs::{PerfEvent, ProgramError};

use crate::kernel::maps::online_cpus;

#[derive(Default)]
pub struct Timers {
    frequency: u64,
    by_cpu: HashMap<u32, PerfEventLinkId>,
}

impl Timers {
    /// To be called often: CPUs come and go, and a timer does not come back with its CPU.
    pub fn keep(&mut self, frequency: u64, program: &mut PerfEvent) -> anyhow::Result<()> {
        let online = online_cpus()?;
        let has_changed = std::mem::replace(&mut self.frequency, frequency) != frequency;
        let mut outdated = self.by_cpu.extract_if(|cpu, _| has_changed || !online.contains(cpu));
        outdated.try_for_each(|(_, link)| program.detach(link))?;
        for cpu in online {
            let Entry::Vacant(place) = self.by_cpu.entry(cpu) else { continue };
            let clock = PerfEventConfig::Software(SoftwareEvent::CpuClock);
            let scope = PerfEventScope::AllProcessesOneCpu { cpu };
            match program.attach(clock, scope, SamplePolicy::Frequency(frequency), false) {
                // The CPU is just coming or going.
                Err(ProgramError::SyscallError(error)) if error.io_error.raw_os_error() == Some(libc::ENODEV) => {}
                link => drop(place.insert(link.with_context(|| format!("starting a timer on CPU {cpu}"))?)),
            }
        }
        Ok(())
    }
}
