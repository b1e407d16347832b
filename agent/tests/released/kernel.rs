//! `tracelet::kernel` as it was released.

use super::is;
use aya::maps::Map;
use aya::maps::MapError;
use aya::programs::Program;
use aya::programs::ProgramError;
use std::fmt::Debug;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use tracelet::kernel::CgroupEvent;
use tracelet::kernel::CgroupEvents;
use tracelet::kernel::Hook;
use tracelet::kernel::Kernel;
use tracelet::kernel::KernelError;
use tracelet::kernel::NoTrampolines;
use tracelet::kernel::Plain;
use tracelet::kernel::Probe;
use tracelet::kernel::btf::Types;
use tracelet_records::selection::Mode;
use zerocopy::FromBytes;
use zerocopy::IntoBytes;

fn btf_types_of_kernel<'a>(names: impl IntoIterator<Item = &'a str>) -> std::io::Result<Types> {
    Types::of_kernel(names)
}
fn btf_types_with_module<T>(this: &mut Types, module: &str, ask: impl FnOnce(&Types) -> Option<T>) -> Option<T> {
    Types::with_module(this, module, ask)
}
fn btf_types_offset(this: &Types, subject: &str) -> Option<u32> {
    Types::offset(this, subject)
}
fn btf_types_size(this: &Types, name: &str) -> Option<u32> {
    Types::size(this, name)
}
fn btf_types_enumerators<'s>(this: &'s Types, name: &str) -> impl Iterator<Item = (&'s [u8], u32)> {
    Types::enumerators(this, name)
}
fn btf_types_enum_value(this: &Types, subject: &str) -> Option<u32> {
    Types::enum_value(this, subject)
}
fn btf_types_parameter_count(this: &Types, name: &str) -> Option<u32> {
    Types::parameter_count(this, name)
}
implements!(Types: Send + Sync);
fn clock_since_boot() -> u64 {
    tracelet::kernel::clock::since_boot()
}
fn clock_synchronise() {
    tracelet::kernel::clock::synchronise()
}
fn clock_wall_time(since_boot: u64) -> i64 {
    tracelet::kernel::clock::wall_time(since_boot)
}
fn cgroup_event(it: CgroupEvent) {
    match it {
        CgroupEvent::Lost => {}
        CgroupEvent::Created { id, path } => is::<(u64, String)>((id, path)),
        CgroupEvent::Removed { id } => is::<u64>(id),
    }
}
implements!(CgroupEvent: Clone + Debug + Eq + PartialEq + Send + Sync);
fn cgroup_events_attach(kernel: &Kernel) -> Result<CgroupEvents, KernelError> {
    CgroupEvents::attach(kernel)
}
async fn cgroup_events_next_batch(this: &mut CgroupEvents) -> std::io::Result<Vec<CgroupEvent>> {
    CgroupEvents::next_batch(this).await
}
implements!(CgroupEvents: Send + Sync);
fn release_free_memory() {
    tracelet::kernel::release_free_memory()
}
fn use_one_heap() {
    tracelet::kernel::use_one_heap()
}
const fn hook_new(program: &'static str, targets: &'static [&'static str]) -> Hook {
    Hook::new(program, targets)
}
const fn hook_or(this: Hook, fallback: &'static Hook) -> Hook {
    Hook::or(this, fallback)
}
const fn hook_optional(this: Hook) -> Hook {
    Hook::optional(this)
}
implements!(Hook: Clone + Copy + Debug + Send + Sync);
const _: NoTrampolines = NoTrampolines;
implements!(NoTrampolines: Debug + Display + Send + Sync + std::error::Error);
fn plain<T>(inner: T) -> Plain<T> {
    Plain(inner)
}
fn probe_attach(this: &mut Probe) -> anyhow::Result<()> {
    Probe::attach(this)
}
fn probe_detach(this: &mut Probe) {
    Probe::detach(this)
}
fn probe_has_loaded(this: &Probe, program: &str) -> bool {
    Probe::has_loaded(this, program)
}
fn probe_needs_trampolines(this: &Probe) -> bool {
    Probe::needs_trampolines(this)
}
fn probe_program<'a, P>(this: &'a mut Probe, name: &str) -> anyhow::Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Probe::program(this, name)
}
fn probe_take_map<M: TryFrom<Map, Error = MapError>>(this: &mut Probe, name: &str) -> anyhow::Result<M> {
    Probe::take_map(this, name)
}
fn probe_write_settings<T: FromBytes + IntoBytes + Copy + 'static>(
    this: &mut Probe,
    settings: T,
) -> anyhow::Result<()> {
    Probe::write_settings(this, settings)
}
fn probe_iterate(this: &mut Probe, name: &str) -> anyhow::Result<Vec<u8>> {
    Probe::iterate(this, name)
}
fn probe_flush_log(this: &mut Probe) {
    Probe::flush_log(this)
}
fn probe_skipped_runs(this: &Probe) -> u64 {
    Probe::skipped_runs(this)
}
implements!(Probe: Send + Sync);
fn kernel_error(it: KernelError) {
    match it {
        KernelError::NotPrivileged => {}
        KernelError::NoBtf(p0) => is::<std::io::Error>(p0),
        KernelError::NotCgroup2(p0) => is::<String>(p0),
        KernelError::NoCgroups(p0, p1) => is::<(String, std::io::Error)>((p0, p1)),
        KernelError::Probe(p0) => is::<anyhow::Error>(p0),
    }
}
implements!(KernelError: Debug + Display + Send + Sync + std::error::Error);
fn kernel_open(cgroup_root: &Path) -> Result<Arc<Kernel>, KernelError> {
    Kernel::open(cgroup_root)
}
fn kernel_load(this: &Kernel, object: &[u8], hooks: &[Hook], mode: Mode) -> anyhow::Result<Probe> {
    Kernel::load(this, object, hooks, mode)
}
fn kernel_lacks_trampolines(this: &Kernel) -> bool {
    Kernel::lacks_trampolines(this)
}
implements!(Kernel: Send + Sync);
fn own_pid_level() -> u32 {
    tracelet::kernel::own_pid_level()
}

const _: &[&str] = tracelet::syscall_wrappers!("kill");
const _: &[&str] = tracelet::syscall_wrappers!(compat "kill");

/// It reads a file that only a caller's own build script writes, so here it is only named.
#[expect(unused_imports)]
use tracelet::probe_object;
