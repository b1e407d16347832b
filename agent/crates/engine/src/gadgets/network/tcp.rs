//! Names for TCP's states and flags.

use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::TCP_FLAGS;

use crate::gadgets::decode::flag_names;

const FLAG_NAMES: &[(u64, &str)] =
    &[(1, "FIN"), (2, "SYN"), (4, "RST"), (8, "PSH"), (16, "ACK"), (32, "URG"), (64, "ECE"), (128, "CWR")];

pub fn write_flags(flags: u8, event: &mut Event<'_>) {
    event.list(TCP_FLAGS, flag_names(flags.into(), FLAG_NAMES));
}

pub fn state_name(state: u32) -> Word<'static> {
    Word(match state {
        1 => "ESTABLISHED",
        2 => "SYN_SENT",
        3 => "SYN_RECV",
        4 => "FIN_WAIT1",
        5 => "FIN_WAIT2",
        6 => "TIME_WAIT",
        7 => "CLOSE",
        8 => "CLOSE_WAIT",
        9 => "LAST_ACK",
        10 => "LISTEN",
        11 => "CLOSING",
        12 => "NEW_SYN_RECV",
        _ => "UNKNOWN",
    })
}
