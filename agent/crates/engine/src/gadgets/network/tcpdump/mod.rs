//! The probe filters and copies [`packets`], at sockets and through [`taps`].

mod packets;
mod taps;

use std::time::Duration;

use ipnet::IpNet;
use packets::Packets;
use taps::Taps;
use tracelet_core::gadgets::HOST;
use tracelet_core::gadgets::tcpdump::{GADGET, MAX_HOSTS, PORT, PROTOCOL, PROTOCOLS, SNAPLEN, network};
use tracelet_core::parameters::Params;
use tracelet_records::Header;
use tracelet_records::capture::{CaptureSettings, Network, Piece};
use zerocopy::FromBytes as _;

use super::SECOND;
use super::endpoint::{port_bits, words};
use super::packets::{TAP_HOOKS, attach_to_all_sockets};
use crate::kernel::{Hook, clock};
use crate::output::{Output, Source};
use crate::probe_object;
use crate::tracer::{Context, Departure, Handler, Implementation};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("tcpdump"),
    hooks: &{
        let [.., received, sent] = TAP_HOOKS;
        [received, sent, Hook::new(taps::PROGRAM, &["packet sockets"])]
    },
    shares_programs: false,
    // Its packet sockets close with the agent.
    outlives_agent: false,
    handler: &|setup| {
        attach_to_all_sockets(setup)?;
        Ok(Box::new(Capture { taps: Taps::new(setup.probe)?, packets: Packets::default() }))
    },
    handler_bytes: 5 << 20,
    ..Implementation::of(&GADGET)
};

struct Capture {
    taps: Taps,
    packets: Packets,
}

fn settings(params: &Params) -> CaptureSettings {
    let mut protocols: [u8; 32] = [if params.list(PROTOCOL).next().is_none() { u8::MAX } else { 0 }; _];
    for (_, number) in PROTOCOLS.iter().filter(|(name, _)| params.list(PROTOCOL).any(|given| given == *name)) {
        protocols[usize::from(number / 8)] |= 1 << (number % 8);
    }
    let of_probe = |network: IpNet| {
        let mask: u128 = u128::MAX.checked_shl((network.max_prefix_len() - network.prefix_len()).into()).unwrap_or(0);
        Network { address: words(network.addr()), mask: zerocopy::transmute!(mask.to_be_bytes()) }
    };
    let mut given = params.list(HOST).filter_map(network).map(of_probe).collect::<Vec<Network>>().into_iter().cycle();
    CaptureSettings {
        snap_length: params.number(SNAPLEN),
        has_ports: params.list(PORT).next().is_some().into(),
        protocols,
        ports: port_bits(params.list(PORT)),
        hosts: [(); MAX_HOSTS].map(|()| given.next().unwrap_or_default()),
    }
}

impl Handler for Capture {
    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        match context.output.query().redactor {
            Some(_) => context.output.warn("redact", "With redact, only the packets' headers are captured".into()),
            None => context.output.clear_warning("redact"),
        }
        context.probe.write_settings(settings(context.params))
    }

    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tick(context)
    }

    fn record(&mut self, source: &Source, _: &Header, record: &[u8], output: &mut Output) {
        match Piece::read_from_prefix(record) {
            Ok((piece, bytes)) => self.packets.add(source, piece, bytes, output),
            Err(_) => output.omit(1),
        }
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.packets.flush(clock::since_boot().saturating_sub(SECOND), context.output);
        self.taps.tick(context);
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        if self.packets.is_waiting() { Duration::ZERO } else { self.taps.idle_for() }
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.taps.container_joined(source);
        Ok(())
    }

    fn container_left(&mut self, source: &Source, _: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.taps.container_left(source);
        self.packets.pods.retain(|id| id != source.container().id);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.packets.flush(u64::MAX, context.output);
        Ok(())
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    let mut packets = Packets::default();
    for (piece, bytes) in records.iter().filter_map(|record| Piece::read_from_prefix(record).ok()) {
        packets.add(source, piece, bytes, output);
    }
    packets.flush(u64::MAX, output);
}
