//! Reads the server's name from as much of a ClientHello as has come.

use tls_parser::{
    TlsExtension, TlsMessage, TlsMessageHandshake, parse_tls_client_hello_extension, parse_tls_message_handshake,
};

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const MESSAGE_HEADER_BYTES: usize = 4;

/// The probe's test for the first segment.
pub fn begins(payload: &[u8]) -> bool {
    matches!(payload, [HANDSHAKE, 3, 0..=4, _, _, CLIENT_HELLO, 0, ..])
}

/// Whether more bytes would add nothing.
pub fn is_whole(payload: &[u8]) -> bool {
    let message: Vec<u8> = handshake(payload);
    message_len(&message).is_some_and(|whole| message.len() >= whole)
}

/// What the leading handshake records hold.
fn handshake(mut payload: &[u8]) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::new();
    while let [HANDSHAKE, _, _, high, low, rest @ ..] = payload {
        let (body, later) = rest.split_at(rest.len().min(u16::from_be_bytes([*high, *low]).into()));
        bytes.extend(body);
        payload = later;
    }
    bytes
}

fn message_len(message: &[u8]) -> Option<usize> {
    let &[.., high, low] = message.first_chunk::<MESSAGE_HEADER_BYTES>()?;
    Some(MESSAGE_HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])))
}

/// The name in TLS records that start with a ClientHello; empty if the hello has none.
pub fn server_name(payload: &[u8]) -> Option<Vec<u8>> {
    let mut message: Vec<u8> = handshake(payload);
    let whole: usize = message_len(&message)?;
    let missing: usize = whole.saturating_sub(message.len());
    // A hello with a post-quantum key fills more than one packet. Zeroes stand in for the rest.
    message.resize(whole, 0);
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

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sized(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u16).to_be_bytes(), body].concat()
    }

    pub fn name(name: &str) -> Vec<u8> {
        [vec![0, 0], sized(&sized(&[vec![0], sized(name.as_bytes())].concat()))].concat()
    }

    pub fn padding(bytes: usize) -> Vec<u8> {
        [vec![0, 21], sized(&vec![0; bytes])].concat()
    }

    pub fn hello(extensions: &[Vec<u8>]) -> Vec<u8> {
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

    #[test]
    fn a_hello_may_be_spread_over_several_records() {
        let whole = hello(&[padding(90), name("a.test")]);
        let records = whole[5..].chunks(40).flat_map(|part| [vec![22, 3, 1], sized(part)].concat()).collect::<Vec<_>>();
        assert_eq!(server_name(&records).unwrap(), b"a.test");
        assert!(is_whole(&records) && !is_whole(&records[..records.len() - 1]));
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
                prop_assert!(handshake(&bytes).windows(name.len()).any(|window| window == name));
            }
        }
    }
}
