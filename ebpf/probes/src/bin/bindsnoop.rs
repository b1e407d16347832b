//! Every bind of an IPv4 or IPv6 socket, seen on return.
#![no_std]
#![no_main]

use tracelet_probes::memory::at_most;
use tracelet_probes::network::socket::{Socket, read_address};
use tracelet_probes::records::network::{Bind, BindSettings, Ends};
use tracelet_probes::{
    Call, Object, Task, enum_value, exit, field, optional_field, prefilters, saved_arguments, seat_settings, select,
    stacks,
};

/// The size of a network namespace's table of devices by index, and how far one bucket is searched.
const DEVICE_BUCKETS: u32 = 256;
const DEVICES_IN_BUCKET: usize = 16;

saved_arguments!();
seat_settings!(BindSettings);
prefilters!();
stacks!();

// int inet_bind(struct socket *sock, struct sockaddr *uaddr, int addr_len), and inet6_bind
#[exit]
fn bound4(call: Call) {
    report(call);
}

#[exit]
fn bound6(call: Call) {
    report(call);
}

#[inline(always)]
fn report(call: Call) -> Option<()> {
    let origin = select::current()?;
    let (task, result) = (Task::current(), call.result_after::<i32>(3));
    let socket = Socket::at(call.arg::<Object>(0).read_pointer(field!("socket.sk")));
    let mut ends = Ends { local_port: socket.source_port(), ..socket.ends() };
    if result != 0
        && let Some(wanted) = read_address(Object(call.arg(1)), call.arg(2))
    {
        (ends.local, ends.local_port) = wanted;
    }
    let (pid, port): (u32, usize) = (task.pid(), ends.local_port.into());
    let origin = SETTINGS.filter(origin, |settings| {
        let byte: Option<&u8> = settings.hidden_ports.get(at_most(port / 8, usize::from(u16::MAX) / 8));
        (settings.pid == 0 || settings.pid == pid)
            && (settings.ignore_errors == 0 || result == 0)
            && byte.is_some_and(|byte| byte >> (port % 8) & 1 == 0)
    })?;
    let origin = WHERE.process(WHERE.values(origin, [result.into(), port as i64], [&ends.local])?, task)?;
    let device_index = socket.field(field!("sock_common.skc_bound_dev_if"));
    origin.submit(&Bind {
        header: stacks().header(origin, call),
        process: task.process(),
        ends,
        device_name: zerocopy::transmute!(device_name(socket.network(), device_index)),
        device_index,
        result,
        protocol: socket.protocol(),
        options: options(socket),
        padding: 0,
    });
    Some(())
}

#[inline(always)]
fn options(socket: Socket) -> [u8; 5] {
    let reuse: u8 = socket.field(field!("sock_common.skc_reuse"));
    // Linux 6.6 gathered the bit fields into one word, whose bits an enum without a name numbers.
    let [no_port, transparent, free] = if let Some(offset) = optional_field!("inet_sock.inet_flags") {
        let flags: u64 = socket.field(offset);
        let flag = |bit: Option<u32>| bit.map_or(0, |bit| (flags >> (bit & 63)) as u8 & 1);
        [
            flag(enum_value!(".INET_FLAGS_BIND_ADDRESS_NO_PORT")),
            flag(enum_value!(".INET_FLAGS_TRANSPARENT")),
            flag(enum_value!(".INET_FLAGS_FREEBIND")),
        ]
    } else {
        let flag = |byte: Option<u32>, bit: u8| byte.map_or(0, |byte| socket.field::<u8>(byte) >> bit & 1);
        [
            flag(optional_field!("inet_sock.bind_address_no_port"), 0),
            flag(optional_field!("inet_sock.transparent"), 5),
            flag(optional_field!("inet_sock.freebind"), 2),
        ]
    };
    [reuse & 0x10, reuse & 0x0f, no_port, transparent, free]
}

/// The index means nothing outside the socket's namespace, so the name is looked up here.
#[inline(always)]
fn device_name(network: Object, index: u32) -> [u64; 2] {
    if index == 0 {
        return [0; 2];
    }
    let mut link = network.read_pointer(field!("net.dev_index_head")).read_pointer(index % DEVICE_BUCKETS * 8);
    for _ in 0..DEVICES_IN_BUCKET {
        if link.is_null() {
            break;
        }
        let device = link.container(field!("net_device.index_hlist"));
        if device.read::<u32>(field!("net_device.ifindex")) == index {
            return device.read(field!("net_device.name"));
        }
        link = link.read_pointer(field!("hlist_node.next"));
    }
    [0; 2]
}
