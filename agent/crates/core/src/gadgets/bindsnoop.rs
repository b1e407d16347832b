//! The description of `bindsnoop`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::network::NETWORK_NAMESPACE;
use crate::parameters::{Kind, Parameter, Refusal, split_list};
use crate::text::quoted;

/// The key of the parameter `pid`.
pub const ONLY_PID: &str = "pid";

/// The key of the parameter `ports`.
pub const PORTS: &str = "ports";

/// The key of the parameter `ignore_errors`.
pub const IGNORE_ERRORS: &str = "ignore_errors";

pub(super) const PORT_LIST: Kind =
    Kind::Custom { values: "ports from 0 to 65535, joined by commas", accept: accept_ports };

crate::fields! {
    FIELDS:
    PID;
    COMM;
    PROTO: Text = "proto", "Such as `TCP` or `UDP`", column(5), keyword();
    ADDR: Address = "addr", "Local address", column(15);
    PORT: Integer = "port", "Local port", column(5);
    OPTS: Text = "opts",
        "`rRNTF`, with `.` for each that is off: reuse port, reuse address, bind without port, \
        transparent, free bind", column(5);
    IF: Text = "if", "The device that the socket is bound to, if any", column(6);
    RET: Errno = "ret", "0, or a negative errno", column(4);
    IFINDEX: Integer = "ifindex", "That device's index";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "bindsnoop",
    summary: "IPv4 and IPv6 sockets as they are bound, failed attempts included.",
    notes: "A bind to port 0 shows the port that the kernel chose. A failed bind shows the address and port that \
        were asked for.",
    parameters: &[
        Parameter::new(ONLY_PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this process; 0 stands for all")
            .default("0")
            .refusal(Refusal::Named("PID")),
        Parameter::new(PORTS, PORT_LIST, "Only these ports"),
        Parameter::flag(IGNORE_ERRORS, "Leave out failed binds").refusal(Refusal::Named("ignore")),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};

fn accept_ports(value: &str) -> Result<String, String> {
    let accept = |item: &str| match item.parse::<u16>() {
        Ok(port) => Ok(port.to_string()),
        Err(_) => Err(format!("{} is not valid for port", quoted(item))),
    };
    Ok(split_list(value).map(accept).collect::<Result<Vec<_>, _>>()?.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_values_get_the_trace_apis_messages() {
        let error = |key: &str, value: &str| GADGET.parse_parameters(Some(&[(key.into(), value.into())].into()));
        assert_eq!(error("ports", "80, 65536").unwrap_err(), r#""65536" is not valid for port"#);
        assert_eq!(error("pid", "x").unwrap_err(), r#""x" is not valid for PID"#);
        assert_eq!(error("ignore_errors", "maybe").unwrap_err(), r#""maybe" is not valid for ignore"#);
    }
}
