//! Puts the pieces of each packet together, and writes its event.

use std::collections::VecDeque;
use std::hash::BuildHasher as _;

use base64::Engine as _;
use rustc_hash::FxBuildHasher;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::{DST, DST_ADDR, DST_PORT, IP_VERSION, PACKET_TYPE, SRC, SRC_ADDR, SRC_PORT};
use tracelet_core::gadgets::tcpdump::{BYTES, DATA, PROTO, PROTOCOLS};
use tracelet_records::capture::Piece;
use tracelet_records::headers::{self, Datagram, Headers};
use tracelet_records::network::TCP;

use crate::gadgets::network::endpoint::{address, version};
use crate::gadgets::network::tcp;
use crate::gadgets::network::whole_pods::WholePods;
use crate::output::{Output, Source};

/// How many packets wait for their next piece, and how many on loopback devices for their twin.
const WAITING: usize = 64;
const LOOPBACK: u32 = 1;
/// Enough for the type and code of an ICMP message.
const OTHER_HEADER_BYTES: u32 = 8;

#[derive(Default)]
pub struct Packets {
    partial: VecDeque<(Source, Piece, Vec<u8>)>,
    /// Hashes of what was sent on loopback devices.
    looped: VecDeque<u64>,
    pub pods: WholePods,
}

impl Packets {
    pub fn add(&mut self, source: &Source, piece: Piece, bytes: &[u8], output: &mut Output) {
        let continues = |(_, first, so_far): &(Source, Piece, Vec<u8>)| {
            (first.header.time, first.header.cgroup, so_far.len())
                == (piece.header.time, piece.header.cgroup, piece.offset as usize)
        };
        let (source, first, mut packet) =
            match self.partial.iter().position(continues).and_then(|at| self.partial.remove(at)) {
                Some(begun) => begun,
                None if piece.offset == 0 => (source.clone(), piece, Vec::new()),
                // The piece before it is counted as lost.
                None => return,
            };
        packet.extend_from_slice(bytes);
        if packet.len() >= first.captured as usize {
            return self.write(&source, &first, &packet, output);
        }
        self.partial.push_back((source, first, packet));
        if self.partial.len() > WAITING {
            self.write_oldest(output);
        }
    }

    fn write_oldest(&mut self, output: &mut Output) {
        if let Some((source, first, packet)) = self.partial.pop_front() {
            self.write(&source, &first, &packet, output);
        }
    }

    /// Writes what there is of the packets from before `time`.
    pub fn flush(&mut self, time: u64, output: &mut Output) {
        while self.partial.front().is_some_and(|(_, first, _)| first.header.time < time) {
            self.write_oldest(output);
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.partial.is_empty()
    }

    /// A pod that talks to itself sees each packet leave and arrive.
    fn is_echo(&mut self, source: &Source, piece: &Piece, packet: &[u8]) -> bool {
        if piece.interface != LOOPBACK {
            return false;
        }
        let hash: u64 = FxBuildHasher.hash_one((&source.container().pod.uid, packet.get(..128).unwrap_or(packet)));
        if piece.is_outgoing != 0 {
            self.looped.truncate(WAITING - 1);
            self.looped.push_front(hash);
            return false;
        }
        self.looped.iter().position(|sent| *sent == hash).and_then(|at| self.looped.remove(at)).is_some()
    }

    fn write(&mut self, source: &Source, piece: &Piece, packet: &[u8], output: &mut Output) {
        if self.is_echo(source, piece, packet) {
            return;
        }
        let Some(Datagram { source: from, destination: to, protocol, offset }) = headers::datagram(packet) else {
            return output.omit(1);
        };
        let transport: Option<Headers> = headers::parse(packet);
        // No pattern can find a secret that is split between packets.
        let shown: &[u8] = match &output.query().redactor {
            None => packet,
            Some(_) => {
                let end: u32 =
                    transport.as_ref().map_or(offset.map_or(20, |it| it + OTHER_HEADER_BYTES), |it| it.payload_offset);
                packet.get(..end as usize).unwrap_or(packet)
            }
        };
        let data: String = base64::engine::general_purpose::STANDARD.encode(shown);
        let source: &Source = if piece.is_of_pod == 0 { source } else { self.pods.of(source) };
        let ports = transport.as_ref().map(|it| [it.ends.local_port, it.ends.remote_port]);
        output.offer_event(source, &piece.header, |event| {
            event.put(PACKET_TYPE, Word(if piece.is_outgoing == 0 { "HOST" } else { "OUTGOING" }));
            match PROTOCOLS.iter().find(|(_, number)| *number == protocol) {
                Some((name, _)) => event.put(PROTO, Word(name)),
                None => event.put(PROTO, protocol.to_string()),
            };
            for (index, (group, address_key, port_key, words)) in
                [(SRC, SRC_ADDR, SRC_PORT, from), (DST, DST_ADDR, DST_PORT, to)].into_iter().enumerate()
            {
                event.group(group, |end| {
                    end.put(address_key, address(words));
                    ports.map(|ports| end.put(port_key, ports[index]));
                });
            }
            transport.iter().filter(|_| protocol == TCP).for_each(|it| tcp::write_flags(it.tcp_flags, event));
            event.put(IP_VERSION, version(address(from))).put(BYTES, piece.length).put(DATA, Word(&data));
        });
    }
}
