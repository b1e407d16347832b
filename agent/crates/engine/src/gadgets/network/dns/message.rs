//! What an event says of one DNS message.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use simple_dns::rdata::RData;
use simple_dns::{Packet, QTYPE, TYPE};
use tracelet_core::gadgets::dns::RESPONSE_CODES;

const HEADER_BYTES: usize = 12;
const RESPONSE: u16 = 0x8000;
const TRUNCATED: u16 = 0x0200;
const LONGEST_LABEL: u8 = 63;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub id: u16,
    flags: u16,
    /// The first question's, with a trailing dot. A multicast response may have none.
    pub name: Vec<u8>,
    question_type: Option<u16>,
    pub answers: u16,
    pub addresses: Vec<IpAddr>,
    /// The records after the question could not be read.
    unread: bool,
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header: [[u8; 2]; HEADER_BYTES / 2] = zerocopy::transmute!(*bytes.first_chunk::<HEADER_BYTES>()?);
        let [id, flags, _, answers, ..] = header.map(u16::from_be_bytes);
        let mut message = Self { id, flags, answers, ..Self::default() };
        let Ok(packet) = Packet::parse(bytes) else {
            let (shortened, question_type) = first_question_alone(bytes)?;
            message.take_question(&Packet::parse(&shortened).ok()?);
            return Some(Self { question_type: Some(question_type), unread: answers > 0, ..message });
        };
        message.take_question(&packet);
        message.addresses.extend(packet.answers.iter().filter_map(|answer| match &answer.rdata {
            RData::A(record) => Some(IpAddr::V4(record.address.into())),
            RData::AAAA(record) => Some(IpAddr::V6(record.address.into())),
            _ => None,
        }));
        Some(message)
    }

    fn take_question(&mut self, packet: &Packet<'_>) {
        if let Some(question) = packet.questions.first() {
            self.name = question.qname.as_bytes().collect::<Vec<_>>().join(&b'.');
            self.name.push(b'.');
            self.question_type = Some(question.qtype.into());
        }
    }

    pub fn is_response(&self) -> bool {
        self.flags & RESPONSE != 0
    }

    pub fn is_error(&self) -> bool {
        self.flags & 15 != 0
    }

    /// Whether `addresses` may lack some.
    pub fn is_truncated(&self) -> bool {
        self.unread || self.flags & TRUNCATED != 0
    }

    pub fn question_type(&self) -> Option<String> {
        let number = self.question_type?;
        Some(match QTYPE::try_from(number) {
            Ok(QTYPE::TYPE(TYPE::Unknown(_))) | Err(_) => format!("TYPE{number}"),
            Ok(QTYPE::TYPE(known)) => format!("{known:?}"),
            Ok(special) => format!("{special:?}"),
        })
    }

    pub fn response_code(&self) -> Cow<'static, str> {
        let code: usize = (self.flags & 15).into();
        let name: Option<&str> = RESPONSE_CODES.get(code).and_then(|spellings| spellings.split('|').next());
        name.map_or_else(|| format!("Unknown ({code})").into(), Cow::Borrowed)
    }
}

/// The parser refuses a whole message for a type that it does not know, or a record that is cut off.
/// This gives a message that asks only for the first question's name, and that question's type.
fn first_question_alone(bytes: &[u8]) -> Option<(Vec<u8>, u16)> {
    if bytes.get(4..6)? == [0, 0] {
        return None;
    }
    let mut end = HEADER_BYTES;
    while let length @ 1..=LONGEST_LABEL = *bytes.get(end)? {
        end += 1 + usize::from(length);
    }
    let &[0, high, low, _, _] = bytes.get(end..)?.first_chunk()? else { return None };
    let header = [0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    Some(([&header, bytes.get(HEADER_BYTES..=end)?, &[0, 1, 0, 1]].concat(), u16::from_be_bytes([high, low])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RESPONSE: &[u8] = b"\x12\x34\x81\x80\0\x01\0\x01\0\0\0\0\x01a\x04test\0\0\x01\0\x01\
        \xc0\x0c\0\x01\0\x01\0\0\0\x05\0\x04\xc0\0\x02\x07";

    #[test]
    fn a_response_gives_its_question_and_addresses() {
        let message = Message::parse(RESPONSE).unwrap();
        assert_eq!((message.id, &message.name[..], message.answers), (0x1234, &b"a.test."[..], 1));
        assert_eq!((message.question_type().unwrap(), message.response_code()), ("A".into(), "No Error".into()));
        assert_eq!(message.addresses, [IpAddr::from([192, 0, 2, 7])]);
        assert!(message.is_response() && !message.is_truncated());
    }

    #[test]
    fn cut_answers_and_unknown_types_leave_the_question() {
        let cut = Message::parse(&RESPONSE[..RESPONSE.len() - 1]).unwrap();
        assert!(cut.name == b"a.test." && cut.addresses.is_empty() && cut.is_truncated());
        let unknown = Message::parse(b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\0\xff\x00\0\x01").unwrap();
        assert_eq!((&unknown.name[..], unknown.question_type().unwrap()), (&b"."[..], "TYPE65280".into()));
    }

    #[test]
    fn a_cut_or_looping_question_is_refused() {
        assert!((0..24).all(|cut| Message::parse(&RESPONSE[..cut]).is_none()));
        assert_eq!(Message::parse(b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\xc0\x0c\0\x01\0\x01"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_record_gives_a_bounded_message_or_none(
            kind in 0_u8..70,
            data in prop::collection::vec(prop_oneof![0_u8..4, any::<u8>()], 0..40),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
        ) {
            let mut bytes = [&RESPONSE[..27], &[kind, 0, 1, 0, 0, 0, 5, 0, data.len() as u8], &data].concat();
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            if let Some(message) = Message::parse(&bytes) {
                prop_assert!(message.name.len() <= 256 && message.addresses.len() <= message.answers.into());
            }
        }
    }
}
