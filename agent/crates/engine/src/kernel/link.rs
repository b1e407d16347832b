//! What keeps a program attached. Dropping a link detaches it.

use aya::programs::cgroup_skb::CgroupSkbLink;
use aya::programs::fentry::FEntryLink;
use aya::programs::fexit::FExitLink;
use aya::programs::perf_event::PerfEventLink;
use aya::programs::raw_trace_point::RawTracePointLink;
use aya::programs::tp_btf::BtfTracePointLink;

use super::kprobe::Kprobe;

#[expect(dead_code, reason = "most links are only held")]
pub(super) enum Link {
    FEntry(FEntryLink),
    FExit(FExitLink),
    BtfTracePoint(BtfTracePointLink),
    RawTracePoint(RawTracePointLink),
    Kprobe(Kprobe),
    Cgroup(CgroupSkbLink),
    Timer { cpu: u32, frequency: u64, link: PerfEventLink },
}
