//! Collects the syscalls of each container, which the probe reports once each, and makes profiles of them.

mod target;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use target::Target;
use tracelet_core::containers::Container;
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::seccomp::{GADGET, LOG_DENIALS};
use tracelet_core::output::Document;
use tracelet_core::output::seccomp::{ANNOTATION_PREFIX, GROUP, KIND, Policy};
use tracelet_records::Header;
use tracelet_records::syscall::{CONTAINER_CREATED, SeccompSettings, SyscallUse};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::syscall_name;
use crate::kernel::Hook;
use crate::output::{Output, Resource, Restorer, Saver, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("seccomp"),
    hooks: &[Hook::new("syscall_used", &["sys_enter"])],
    handler: &|setup| {
        Ok(Box::new(Seccomp { standalone: setup.node.name.is_empty(), resumed: setup.resumed, ..Seccomp::default() }))
    },
    handler_bytes: 4 << 20,
    saved_bytes: 2 << 20,
    ..Implementation::of(&GADGET)
};

/// Syscalls that one start of a container may not make, though the next does: those of the Go scheduler and allocator
/// in runc, the restart of a call that a signal interrupted, and the exit of a process that is still running.
const OCCASIONAL: &str = "epoll_pwait exit exit_group futex getpid gettid madvise mmap munmap nanosleep \
    restart_syscall rt_sigprocmask rt_sigreturn sched_yield tgkill";

/// How many containers' records outlast them in Status mode.
const ENDED_CONTAINERS: usize = 256;

// Topics of warnings.
const ABSENT: &str = "absent";
const PARTIAL: &str = "partial";

#[derive(Default)]
struct Seccomp {
    standalone: bool,
    resumed: bool,
    /// By container id.
    recordings: FxHashMap<String, Recording>,
    /// The containers among them that have ended, oldest first.
    ended: VecDeque<Source>,
    logs_denials: bool,
    /// Distinct syscalls, summed over all containers so far.
    uses: u64,
    epoch: u32,
    lost_before_epoch: u64,
    has_profiled_an_end: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Recording {
    /// The number, and whether it is one of the 32-bit mode.
    syscalls: BTreeSet<(u32, bool)>,
    saw_creation: bool,
    has_ended: bool,
}

impl Recording {
    fn names(&self) -> impl Iterator<Item = String> {
        let made = self.syscalls.iter().map(|&(number, is_32_bit)| name_in_profile(number, is_32_bit));
        made.chain(OCCASIONAL.split(' ').filter(|_| self.saw_creation).map(String::from))
    }
}

impl Seccomp {
    /// Clears the probe's record of what it has reported, so that it reports every syscall again.
    fn begin_epoch(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        (self.epoch, self.lost_before_epoch) = (self.epoch.wrapping_add(1), context.output.lost());
        context.probe.write_settings(SeccompSettings {
            epoch: self.epoch,
            prctl: libc::SYS_prctl as u32,
            seccomp: libc::SYS_seccomp as u32,
            pivot_root: libc::SYS_pivot_root as u32,
            chroot: libc::SYS_chroot as u32,
        })
    }

    fn keep_ended(&mut self, source: &Source, recording: Recording) {
        self.recordings.insert(source.container().id.clone(), Recording { has_ended: true, ..recording });
        self.ended.push_back(source.clone());
        if self.ended.len() > ENDED_CONTAINERS
            && let Some(oldest) = self.ended.pop_front()
        {
            self.recordings.remove(&oldest.container().id);
        }
    }

    fn generate(&self, context: &mut Context<'_>) -> anyhow::Result<()> {
        let output = &mut *context.output;
        output.clear_warning(ABSENT);
        let running = context.selection.running();
        let ended = self.ended.iter().filter(|source| context.selector.matches(source.container()));
        let containers = match self.standalone {
            true => running.chain(ended).collect(),
            false => match target::find(context.selector, running, ended)? {
                Target::Containers(containers) => containers,
                Target::Absent(_) if self.has_profiled_an_end => return Ok(()),
                Target::Absent(warning) => {
                    output.warn(ABSENT, warning);
                    return Ok(());
                }
            },
        };
        ensure!(output.is_status() || output.is_resource() || self.standalone, "OutputMode not supported: Stream");
        let recordings: Vec<&Recording> =
            containers.iter().filter_map(|source| self.recordings.get(&source.container().id)).collect();
        let Some(first) = containers.first().filter(|_| recordings.iter().any(|found| !found.syscalls.is_empty()))
        else {
            let namespace = containers.first().and_then(|source| mount_namespace(source.container()));
            bail!("peeking syscalls for mntns {}: no syscall found", namespace.unwrap_or_default());
        };
        if output.is_status() {
            output.clear_warning(PARTIAL);
        }
        self.deliver(first.container(), &recordings, output)
    }

    /// Why a profile of these recordings may lack calls, if it may.
    fn shortfall(&self, recordings: &[&Recording], lost: u64, skipped: u64) -> Option<String> {
        // A container whose start was missed is made up for by the one that has replaced it.
        let has_whole: bool = recordings.iter().any(|recording| recording.saw_creation);
        let is_enough = |recording: &&Recording| recording.saw_creation || (recording.has_ended && has_whole);
        let late = match (recordings.iter().all(is_enough), self.resumed) {
            (true, _) => None,
            (false, true) => Some("the agent restarted, leaving a gap; restart the pod to record it whole".into()),
            (false, false) if self.standalone => Some("it lacks what was called before the recording began".into()),
            (false, false) => Some("recording began after the container; restart the pod to record it whole".into()),
        };
        let lost: Option<String> = (lost > 0).then(|| format!("{lost} events were lost"));
        let skipped: Option<String> = (skipped > 0).then(|| format!("the kernel skipped the probe {skipped} times"));
        let causes: Vec<String> = [late, lost, skipped].into_iter().flatten().collect();
        (!causes.is_empty()).then(|| causes.join(", and "))
    }

    /// Writes the profile of `recordings` in the form that the output takes.
    fn deliver(
        &self,
        container: &Arc<Container>,
        recordings: &[&Recording],
        output: &mut Output,
    ) -> anyhow::Result<()> {
        let mut policy =
            Policy::allowing(recordings.iter().flat_map(|recording| recording.names()).collect(), ARCHITECTURES);
        if self.logs_denials {
            policy.log_denials();
        }
        let shortfall = self.shortfall(recordings, output.lost(), output.skipped());
        if output.is_resource() {
            output.resource(Resource {
                group: GROUP,
                kind: KIND,
                container: Arc::clone(container),
                annotation_prefix: ANNOTATION_PREFIX,
                spec: policy.to_value(),
            });
        } else if output.is_status() || self.standalone {
            output.answer(Document { text: policy.to_json(), value: Some(policy.to_value().into()) });
        } else {
            let remark = shortfall.as_ref().map(|cause| format!("# Partial: {cause}\n")).unwrap_or_default();
            output.document((remark + &policy.to_manifest(container)?).into());
        }
        if let Some(cause) = shortfall {
            let Container { pod, name, .. } = &**container;
            let whose =
                if self.standalone { String::new() } else { format!(" of {}/{}/{name}", pod.namespace, pod.name) };
            output.warn(PARTIAL, format!("The profile{whose} is partial: {cause}"));
        }
        Ok(())
    }
}

impl Handler for Seccomp {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.logs_denials = context.params.flag(LOG_DENIALS);
        self.begin_epoch(context)
    }

    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        let (Ok((used, _)), Some(recording)) =
            (SyscallUse::read_from_prefix(record), self.recordings.get_mut(&source.container().id))
        else {
            return output.omit(1);
        };
        if used.number == CONTAINER_CREATED {
            recording.saw_creation = true;
        } else if recording.syscalls.insert((used.number, used.is_32_bit != 0)) {
            self.uses += 1;
            output.summarise(self.uses, 0);
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        // The probe does not report a syscall twice, even if its record was lost.
        if context.output.lost() > self.lost_before_epoch { self.begin_epoch(context) } else { Ok(()) }
    }

    fn idle_for(&self) -> Duration {
        Duration::MAX
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&(&self.recordings, self.uses, self.epoch, self.has_profiled_an_end))?;
        saver.put_by_source(self.ended.iter().map(|source| (source, ())))
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.recordings, self.uses, self.epoch, self.has_profiled_an_end) = restorer.take()?;
        self.ended = restorer.take_by_source()?.into_iter().map(|(source, ())| source).collect();
        self.recordings.values_mut().for_each(|it| it.saw_creation &= it.has_ended || !self.resumed);
        Ok(())
    }

    fn container_joined(&mut self, source: &Source, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.recordings.entry(source.container().id.clone()).or_default();
        context.output.clear_warning(ABSENT);
        Ok(())
    }

    fn container_left(&mut self, source: &Source, why: Departure, context: &mut Context<'_>) -> anyhow::Result<()> {
        let recording = self.recordings.remove(&source.container().id).unwrap_or_default();
        match why {
            // The container may be selected again later.
            Departure::Deselected => self.begin_epoch(context),
            Departure::Ended if recording.syscalls.is_empty() => Ok(()),
            Departure::Ended if context.output.is_status() => {
                self.keep_ended(source, recording);
                Ok(())
            }
            Departure::Ended => {
                self.has_profiled_an_end = true;
                self.deliver(source.container(), &[&recording], context.output)
            }
        }
    }

    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let of_run: bool = std::mem::replace(&mut self.logs_denials, context.params.flag(LOG_DENIALS));
        let generated: anyhow::Result<()> = self.generate(context);
        self.logs_denials = of_run;
        generated
    }
}

/// Only for the Trace API's error message: containers are told by their cgroup.
fn mount_namespace(container: &Container) -> Option<u64> {
    let processes = std::fs::read_to_string(container.cgroup_folder.join("cgroup.procs")).ok()?;
    let pid: u32 = processes.lines().next()?.parse().ok()?;
    rustix::fs::stat(format!("/proc/{pid}/ns/mnt")).ok().map(|namespace| namespace.st_ino)
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut profiler = Seccomp { standalone: true, ..Seccomp::default() };
    profiler.recordings.insert(source.container().id.clone(), Recording::default());
    crate::gadgets::replay::feed(&mut profiler, records, source, output);
    let recordings: Vec<&Recording> = profiler.recordings.values().collect();
    assert!(profiler.deliver(source.container(), &recordings, output).is_ok());
}

const ARCHITECTURES: &[&str] = if cfg!(target_arch = "aarch64") {
    &["SCMP_ARCH_ARM", "SCMP_ARCH_AARCH64"]
} else {
    &["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"]
};

/// A syscall's name as libseccomp knows it.
fn name_in_profile(number: u32, is_32_bit: bool) -> String {
    syscall_name(number.into(), is_32_bit).map_or_else(|| format!("syscall{number}"), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_start_a_gap_a_loss_and_a_skip_each_make_a_profile_partial() {
        let (whole, late) = (Recording { saw_creation: true, ..Recording::default() }, Recording::default());
        let (fresh, resumed) = (Seccomp::default(), Seccomp { resumed: true, ..Seccomp::default() });
        assert_eq!(resumed.shortfall(&[&whole], 0, 0), None);
        assert!(fresh.shortfall(&[&whole, &late], 0, 0).unwrap().contains("began after the container"));
        assert!(resumed.shortfall(&[&late], 0, 0).unwrap().contains("gap"));
        let replaced = Recording { has_ended: true, ..Recording::default() };
        assert_eq!(
            [&[&whole, &replaced][..], &[&replaced]].map(|it| fresh.shortfall(it, 0, 0).is_some()),
            [false, true]
        );
        assert_eq!(fresh.shortfall(&[&whole], 3, 0).unwrap(), "3 events were lost");
        assert_eq!(fresh.shortfall(&[&whole], 0, 2).unwrap(), "the kernel skipped the probe 2 times");
    }
}
