//! From a declaration to its plan. It depends on nothing but the kernel's types.

use tracelet_core::declaration::{
    Declaration, DeclaredField, Forms, Hook, Names, Path, Probe, Root, Source, Step, Width,
};
use tracelet_core::messages::{at_most, quoted};
use tracelet_records::declared::{self, BODY_BYTES, NONE, Plan, READS, Read, action, noting};
use zerocopy::FromZeros as _;

use super::decode::{Layout, Slot};
use super::hooks::{self, Signature};
use super::place::{Scope, TASK_TYPE};
use super::refused;
use super::user::Uprobe;
use super::values::{self, Fetch};
use crate::kernel;
use crate::kernel::btf::Types;
use crate::symbols::kernel::per_cpu_symbol;

/// Variables of each CPU. The first is the one that a task leads to.
const RUN_QUEUES: &str = "runqueues";
const PREEMPT_COUNT: &str = "__preempt_count";
const HOT_VARIABLES: &str = "pcpu_hot";

pub struct Compiled {
    pub plan: Box<Plan>,
    pub forms: Forms,
    /// In the order in which they are attached.
    pub hooks: Vec<Attachment>,
    /// For each probe that the kernel has, in the plan's order.
    pub layouts: Vec<Layout>,
    pub uprobes: Vec<Uprobe>,
    reads: usize,
}

/// A [`kernel::Hook`] that owns its names.
pub struct Attachment {
    pub program: String,
    pub target: String,
    is_optional: bool,
    in_module: bool,
    pub only_on_kprobes: bool,
}

impl Attachment {
    pub fn into_hook(self) -> kernel::Hook {
        let mut hook = kernel::Hook::new(self.program.leak(), vec![&*self.target.leak()].leak());
        hook = if self.is_optional { hook.optional() } else { hook };
        hook = if self.in_module { hook.in_module() } else { hook };
        if self.only_on_kprobes { hook.only_on_kprobes() } else { hook }
    }
}

/// All that [`compile`] looks up by name.
pub fn wanted_names(declaration: &Declaration) -> Vec<String> {
    let mut names: Vec<String> =
        [TASK_TYPE, "pt_regs", RUN_QUEUES, PREEMPT_COUNT, HOT_VARIABLES].map(String::from).into();
    for probe in &declaration.probes {
        let steps = probe.sources().flat_map(|source| &source.paths).flat_map(|path| &path.steps);
        names.extend(steps.filter_map(|step| if let Step::Cast(name) = step { Some(name.clone()) } else { None }));
        let enumeration = |field: &DeclaredField| {
            if let Some(Names::OfEnum(name)) = &field.names { Some(name.clone()) } else { None }
        };
        names.extend(probe.fields.iter().filter_map(enumeration).chain(hooks::type_names(&probe.hook)));
    }
    names
}

/// `modules` are those in which a function is looked for that the kernel itself lacks.
pub fn compile(declaration: &Declaration, types: &mut Types, modules: &[String]) -> Result<Compiled, String> {
    let (hooks, layouts, uprobes) = Default::default();
    let mut compiled =
        Compiled { plan: Box::new(Plan::new_zeroed()), forms: Forms::new(), hooks, layouts, uprobes, reads: 0 };
    for (index, probe) in declaration.probes.iter().enumerate() {
        let mut add = |types: &Types, in_module: bool| {
            let signature: Signature = hooks::find(&probe.hook, types)?;
            Some(compiled.add(
                probe,
                Scope { types, signature: &signature, by_address: !declaration.has_tenants },
                in_module,
            ))
        };
        let mut modules = modules.iter().filter(|_| matches!(probe.hook, Hook::Function(_)));
        let added =
            add(types, false).or_else(|| modules.find_map(|name| types.with_module(name, |types| add(types, true))));
        let is_last_chance: bool = compiled.layouts.is_empty() && index + 1 == declaration.probes.len();
        let absent =
            || if probe.is_optional && !is_last_chance { Ok(()) } else { Err(hooks::absence(&probe.hook, types)) };
        added.unwrap_or_else(absent).map_err(|cause| format!("probes[{index}]: {cause}"))?;
    }
    compiled.plan.preemption = preemption(types).unwrap_or_default();
    Ok(compiled)
}

/// The plan for the kernel of tests.
#[cfg(any(test, feature = "fuzzing"))]
pub fn for_sample_kernel(declaration: &Declaration) -> Result<Compiled, String> {
    let mut types = Types::wanting(wanted_names(declaration).iter().map(String::as_str));
    types.add(&kernel::btf::sample::kernel()).ok_or("the sample is malformed")?;
    compile(declaration, &mut types, &[])
}

#[cfg(any(test, feature = "fuzzing"))]
impl Compiled {
    /// The JSON of a record. A process can describe only so many gadgets, so all fields of one form get one name.
    pub fn decoded(self, record: &[u8]) -> String {
        super::decode::of_any_gadget(self.layouts, record)
    }
}

impl Compiled {
    fn add(&mut self, probe: &Probe, scope: Scope<'_>, in_module: bool) -> Result<(), String> {
        let Signature { target, words, is_go, is_user, .. } = scope.signature;
        check_safety(probe, target, *is_user)?;
        let is_argument = |path: &Path| matches!(path.root, Root::Named(_) | Root::Position(_));
        // An interrupt is never handed a pointer into the process that it has stopped.
        let serves_process: bool = probe
            .sources()
            .any(|source| source.paths.iter().all(|path| is_argument(path) && path.steps.first() == Some(&Step::User)));
        let mut planned = declared::Probe {
            words: *words,
            owner: NONE,
            key: NONE,
            since_key: NONE,
            at_return: probe.at_return.into(),
            is_go: (*is_go).into(),
            may_interrupt: (!is_user && !serves_process).into(),
            ..Default::default()
        };
        let earlier: Option<Signature> = self.add_since(probe, scope, &mut planned)?;
        if let Some(owner) = &probe.owner {
            let scope = Scope { signature: earlier.as_ref().unwrap_or(scope.signature), ..scope };
            planned.owner = self.push(values::owner(owner, scope).map_err(|cause| format!("owner: {cause}"))?)?;
        }
        let slots: Vec<Slot> = self.add_fields(probe, scope, &mut planned)?;

        let is_uprobe: bool = probe.hook.file().is_some();
        planned.noting = match () {
            () if !probe.at_return => noting::NEVER,
            () if is_uprobe || planned.first != planned.middle || probe.uses(&Root::Duration) => noting::ALWAYS,
            () if probe.sources().flat_map(|source| &source.paths).any(is_argument) => noting::ON_KPROBES,
            () => noting::NEVER,
        };
        self.attach(probe, scope.signature, earlier, planned.noting, in_module);
        *self.plan.probes.get_mut(self.layouts.len()).ok_or("there are too many probes")? = planned;
        self.layouts.push(Layout { name: probe.name.clone(), slots });
        Ok(())
    }

    /// Gives the earlier tracepoint.
    fn add_since(
        &mut self,
        probe: &Probe,
        scope: Scope<'_>,
        planned: &mut declared::Probe,
    ) -> Result<Option<Signature>, String> {
        let Hook::Tracepoint(_, Some(since)) = &probe.hook else { return Ok(None) };
        let absence =
            || format!("since: {}", hooks::absence(&Hook::Tracepoint(since.tracepoint.clone(), None), scope.types));
        let earlier: Signature = hooks::tracepoint(&since.tracepoint, scope.types).ok_or_else(absence)?;
        check_safety(probe, &earlier.target, false)?;
        if since.key.is_late() {
            return Err("since.key: it must be an argument of both tracepoints, or the task".into());
        }
        let key = |scope| values::key(&since.key, scope).map_err(|cause| format!("since.key: {cause}"));
        (planned.key, planned.since_words) = (self.push(key(scope)?)?, earlier.words);
        planned.since_key = self.push(key(Scope { signature: &earlier, ..scope })?)?;
        Ok(Some(earlier))
    }

    fn add_fields(
        &mut self,
        probe: &Probe,
        scope: Scope<'_>,
        planned: &mut declared::Probe,
    ) -> Result<Vec<Slot>, String> {
        // Those of the call's start, and those of the report.
        let mut reads: [Vec<Read>; 2] = Default::default();
        let moment = |is_late: bool| usize::from(is_late || !probe.reads_early);
        if let Some(when) = &probe.when {
            reads[moment(when.source.is_late())]
                .push(values::test(when, scope).map_err(|cause| format!("when: {cause}"))?);
        }
        let mut fetches: Vec<(&DeclaredField, Fetch, u8)> = Vec::new();
        for field in &probe.fields {
            let fetch = Fetch::of(field, scope).and_then(|fetch| Ok((self.slot_for(field, &fetch)?, fetch)));
            let (slot, fetch) = fetch.map_err(|cause| format!("field {}: {cause}", quoted(&field.name)))?;
            fetches.push((field, fetch, slot));
        }
        let mut next: u8 = fetches.iter().map(|(.., slot)| slot + 1).max().unwrap_or(0);
        let (mut slots, mut bytes): (Vec<Slot>, u64) = (Vec::new(), 0);
        for (field, fetch, slot) in fetches {
            let reads: &mut Vec<Read> = &mut reads[moment(field.sources().any(Source::is_late))];
            let helper: Option<u8> = fetch.helper.map(|_| next);
            next += u8::from(helper.is_some());
            reads.extend(fetch.helper.zip(helper).map(|(read, slot)| Read { slot, ..read }));
            let length: u8 = helper.filter(|_| fetch.read.action == action::BYTES).unwrap_or(NONE);
            reads.push(Read { slot, length, ..fetch.read });
            bytes += fetch.bytes();
            slots.push(Slot { name: field.name.clone(), index: slot, helper, fetch });
        }
        at_most("bytes that its fields can take", bytes as usize + usize::from(next) * 8, BODY_BYTES)?;
        let [early, late] = reads;
        (planned.slots, planned.first) = (next, self.reads as u8);
        early.into_iter().try_for_each(|read| self.push(read).map(drop))?;
        planned.middle = self.reads as u8;
        late.into_iter().try_for_each(|read| self.push(read).map(drop))?;
        planned.end = self.reads as u8;
        Ok(slots)
    }

    /// A field has the same slot in all probes, so that one test serves them all.
    fn slot_for(&mut self, field: &DeclaredField, fetch: &Fetch) -> Result<u8, String> {
        let next = self.forms.len() as u8;
        let form = *self.forms.entry(field.name.clone()).or_insert(fetch.form);
        if !form.is_like(fetch.form) {
            return Err(format!("it is {} here, and {} in an earlier probe", fetch.form.name(), form.name()));
        }
        let earlier = self.layouts.iter().flat_map(|layout| &layout.slots).find(|slot| slot.name == field.name);
        Ok(earlier.map_or(next, |slot| slot.index))
    }

    fn push(&mut self, read: Read) -> Result<u8, String> {
        *self
            .plan
            .reads
            .get_mut(self.reads)
            .ok_or_else(|| format!("all probes together read over {READS} values"))? = read;
        self.reads += 1;
        Ok((self.reads - 1) as u8)
    }

    /// What ends a pair comes before what begins it, or notes would be left that nothing takes.
    fn attach(&mut self, probe: &Probe, signature: &Signature, earlier: Option<Signature>, noted: u8, in_module: bool) {
        let (index, target): (usize, &str) = (self.layouts.len(), &signature.target);
        let mut add = |kind: &str, target: &str, only_on_kprobes: bool| {
            let (program, target, is_optional) = (format!("{kind}_{index}"), target.into(), probe.is_optional);
            self.hooks.push(Attachment { program: program.clone(), target, is_optional, in_module, only_on_kprobes });
            program
        };
        match &probe.hook {
            Hook::Uprobe { path, symbol } => {
                let ends: Option<[String; 2]> =
                    probe.at_return.then(|| ["leave", "jump"].map(|kind| add(kind, target, false)));
                let (path, symbol, is_go) = (path.clone(), symbol.clone(), signature.is_go);
                self.uprobes.push(Uprobe {
                    path,
                    symbol,
                    is_go,
                    is_optional: probe.is_optional,
                    enter: add("enter", target, false),
                    ends,
                });
            }
            Hook::Tracepoint(..) => {
                add("point", target, false);
                earlier.map(|earlier| add("since", &earlier.target, false));
            }
            Hook::Function(_) | Hook::Syscall(_) => {
                probe.at_return.then(|| add("end", target, false));
                (!probe.at_return || noted != noting::NEVER).then(|| add("start", target, noted == noting::ON_KPROBES));
            }
        }
    }
}

fn check_safety(probe: &Probe, target: &str, is_user: bool) -> Result<(), String> {
    if let Some(reason) = refused::reason(target).filter(|_| !is_user) {
        return Err(format!("{target} may not be probed: {reason}"));
    }
    if probe.at_return && probe.hook.file().is_none() && refused::never_returns(target) {
        return Err(format!("{target} never returns, so it has no return and no duration"));
    }
    Ok(())
}

/// arm64 keeps the count with the task. amd64 has it for each CPU, at a known distance from the task's run queue.
fn preemption(types: &Types) -> Option<Read> {
    let signature = Signature {
        target: String::new(),
        arguments: Vec::new(),
        result: None,
        words: 0,
        is_user: false,
        is_go: false,
    };
    let read = |members: &[&str], offset: Option<i32>| {
        let steps = members.iter().map(|name| Step::Member((*name).into())).chain(offset.map(Step::Offset)).collect();
        let scope = Scope { types, signature: &signature, by_address: false };
        let place = scope.walk(&Path { root: Root::Task, steps, shift: 0, addend: 0 }).ok()?;
        let int = Width { bits: 32, is_signed: false };
        let Read { word, register, user_from, offsets, steps, .. } = place.number(Some(int), int).ok()?.0;
        // The last step is left to the probe, which can then remember the address.
        let steps: u8 = steps.checked_sub(1)?;
        let addend: u64 = i64::from(offsets[usize::from(steps)]).cast_unsigned();
        Some(Read { word, register, user_from, offsets, steps, addend, last_bytes: 8, size: 4, ..Read::default() })
    };
    read(&["thread_info", "preempt_count"], None).or_else(|| {
        types.offset("task_struct.se.cfs_rq")?;
        let within_hot = || types.per_cpu_offset(HOT_VARIABLES)?.checked_add(types.offset("pcpu_hot.preempt_count")?);
        let count: Option<u32> = types.per_cpu_offset(PREEMPT_COUNT).or_else(within_hot);
        // Older builds leave variables out of their BTF.
        let listed = || per_cpu_symbol(PREEMPT_COUNT).zip(per_cpu_symbol(RUN_QUEUES));
        let (count, queue): (u32, u32) = count.zip(types.per_cpu_offset(RUN_QUEUES)).or_else(listed)?;
        read(&["se", "cfs_rq", "rq"], Some(count.wrapping_sub(queue).cast_signed()))
    })
}
