use std::collections::VecDeque;
use std::time::Duration;

use tls_parser::{
    TlsExtension, TlsMessage, TlsMessageHandshake, parse_tls_client_hello_extension, parse_tls_message_handshake,
};
use tracelet_core::gadgets::snisnoop::{GADGET, NAME, TRUNCATED};
use tracelet_records::Header;
use tracelet_records::network::{Ends, Packet};
use zerocopy::FromBytes as _;

use super::endpoint::write_ends;
use super::packets;
use super::packets::{Tap, Unreadable, write_origin};
use crate::gadgets::decode::limited;
use crate::output::{Output, Source};
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation};

const RECORD_HEADER_BYTES: usize = 5;
const MESSAGE_HEADER_BYTES: usize = 4;
/// The longest that a host name can be.
const NAME_LIMIT: usize = 255;
const RECENT_HELLOS: usize = 256;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("snisnoop"),
    hooks: packets::HOOKS,
    handler: &|setup| Ok(Box::new(Hellos { tap: Tap::attach(setup)?, ..Hellos::default() })),
    ..Implementation::of(&GADGET)
};

#[derive(Default)]
pub struct Hellos {
    tap: Tap,
    unreadable: Unreadable,
    /// The latest segments: sequence number, direction and ends.
    recent: VecDeque<(u32, u8, Ends)>,
}

impl Hellos {
    fn is_retransmission(&mut self, packet: &Packet) -> bool {
        let segment = (packet.sequence, packet.packet_type, packet.ends);
        let is_known = self.recent.contains(&segment);
        if !is_known {
            self.recent.truncate(RECENT_HELLOS - 1);
            self.recent.push_front(segment);
        }
        is_known
    }
}

impl Handler for Hellos {
    fn record(&mut self, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        let Ok((packet, payload)) = Packet::read_from_prefix(record) else { return output.omit(1) };
        if self.is_retransmission(&packet) {
            return;
        }
        let Some(name) = server_name(payload) else {
            return self.unreadable.count("ClientHellos", output);
        };
        output.event(source, header.time, |event| {
            let (name, cut) = limited(&name, NAME_LIMIT);
            write_origin(&packet, event);
            write_ends(&Ends { namespace: 0, ..packet.ends }, event);
            event.put_some(NAME, name).put_some(TRUNCATED, cut);
        });
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.tick(context)
    }

    fn idle_for(&self) -> Duration {
        self.tap.idle_for()
    }

    fn container_joined(&mut self, _: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.tap.container_joined();
        Ok(())
    }
}

/// The name in a TLS record that starts with a ClientHello; empty if the hello has none.
fn server_name(payload: &[u8]) -> Option<Vec<u8>> {
    let (&[.., high, low], rest) = payload.split_first_chunk::<RECORD_HEADER_BYTES>()?;
    let (received, _) = limited(rest, u16::from_be_bytes([high, low]).into());
    let &[.., high, low] = received.first_chunk::<MESSAGE_HEADER_BYTES>()?;
    // A hello with a post-quantum key fills more than one packet. Zeroes stand in for the rest.
    let mut message = received.to_vec();
    message.resize(MESSAGE_HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])), 0);
    let missing = message.len().saturating_sub(received.len());
    let (_, TlsMessage::Handshake(TlsMessageHandshake::ClientHello(hello))) =
        parse_tls_message_handshake(&message).ok()?
    else {
        return None;
    };
    let extensions = hello.ext.unwrap_or_default();
    let mut extensions = extensions.get(..extensions.len().checked_sub(missing)?)?;
    while !extensions.is_empty() {
        let (rest, extension) = parse_tls_client_hello_extension(extensions).ok()?;
        if let TlsExtension::SNI(names) = extension {
            return names.first().map(|(_, name)| name.to_vec());
        }
        extensions = rest;
    }
    (missing == 0).then(Vec::new)
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &Source, output: &mut Output) {
    crate::gadgets::replay::feed(&mut Hellos::default(), records, source, output);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sized(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u16).to_be_bytes(), body].concat()
    }

    fn name(name: &str) -> Vec<u8> {
        [vec![0, 0], sized(&sized(&[vec![0], sized(name.as_bytes())].concat()))].concat()
    }

    fn padding(bytes: usize) -> Vec<u8> {
        [vec![0, 21], sized(&vec![0; bytes])].concat()
    }

    fn hello(extensions: &[Vec<u8>]) -> Vec<u8> {
        let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &sized(&extensions.concat())].concat();
        [vec![22, 3, 1], sized(&[vec![1, 0], sized(&body)].concat())].concat()
    }

    #[test]
    fn the_name_is_found_among_other_extensions() {
        assert_eq!(server_name(&hello(&[padding(9), name("a.test"), padding(1)])).unwrap(), b"a.test");
        assert_eq!(server_name(&hello(&[padding(9)])).unwrap(), b"");
    }

    #[test]
    fn a_split_hello_gives_its_whole_name_or_nothing() {
        let whole = hello(&[padding(9), name("a.test"), padding(1800)]);
        let name_end = whole.len() - padding(1800).len();
        for cut in 0..whole.len() {
            assert_eq!(server_name(&whole[..cut]), (cut >= name_end).then(|| b"a.test".to_vec()), "{cut}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_damaged_hello_gives_no_name_that_it_does_not_hold(
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..5),
        ) {
            let mut bytes = hello(&[padding(3), name("a.test")]);
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            if let Some(name) = server_name(&bytes).filter(|name| !name.is_empty()) {
                prop_assert!(bytes.windows(name.len()).any(|window| window == name));
            }
        }
    }
}
