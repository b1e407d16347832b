//! `tcpdump`'s events as pcapng. Each pod is an interface, and is named again in a comment on each of its packets.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{InterfaceStatisticsBlock, InterfaceStatisticsOption};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use tracelet_core::event::network::PACKET_TYPE;
use tracelet_core::event::{Value, identity};
use tracelet_core::gadgets::Gadget;
use tracelet_core::gadgets::tcpdump::{BYTES, DATA};

/// The packets of further pods go to the first interface, which stands for the whole capture.
const MAX_INTERFACES: usize = 4096;
const WHOLE: &str = "tracelet";
const INBOUND: u32 = 1;
const OUTBOUND: u32 = 2;

pub struct Capture {
    writer: PcapNgWriter<Vec<u8>>,
    interfaces: HashMap<String, u32>,
    packets: u64,
}

impl Capture {
    pub fn suits(gadget: &Gadget) -> bool {
        gadget.fields.iter().any(|field| field.key == DATA.field().key)
    }

    pub fn new() -> anyhow::Result<Self> {
        let mut new = Self { writer: PcapNgWriter::new(Vec::new())?, interfaces: HashMap::new(), packets: 0 };
        new.interface(WHOLE)?;
        Ok(new)
    }

    fn interface(&mut self, name: &str) -> anyhow::Result<u32> {
        match self.interfaces.get(name) {
            Some(id) => return Ok(*id),
            None if self.interfaces.len() >= MAX_INTERFACES => return Ok(0),
            None => {}
        }
        let options = vec![
            InterfaceDescriptionOption::IfName(name.into()),
            InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO),
        ];
        self.writer.write_pcapng_block(InterfaceDescriptionBlock { linktype: DataLink::RAW, snaplen: 0, options })?;
        let id: u32 = self.interfaces.len().try_into()?;
        self.interfaces.insert(name.into(), id);
        Ok(id)
    }

    /// Passes over an event that is no packet, such as a stream's notice.
    pub fn add(&mut self, event: &Value) -> anyhow::Result<()> {
        let Some(data) = event.text(DATA) else { return Ok(()) };
        let data: Vec<u8> = base64::engine::general_purpose::STANDARD.decode(data)?;
        let flags: u32 = if event.text(PACKET_TYPE) == Some("OUTGOING") { OUTBOUND } else { INBOUND };
        let (mut options, mut interface_id) = (vec![EnhancedPacketOption::Flags(flags)], 0);
        if let (Some(namespace), Some(pod)) = (event.text(identity::NAMESPACE), event.text(identity::POD_NAME)) {
            let (name, node): (String, &str) =
                (format!("{namespace}/{pod}"), event.text(identity::NODE).unwrap_or_default());
            options.push(EnhancedPacketOption::Common(CommonOption::Comment(format!("{name} on {node}").into())));
            interface_id = self.interface(&name)?;
        }
        self.writer.write_pcapng_block(EnhancedPacketBlock {
            interface_id,
            timestamp: Duration::from_nanos(event.get(identity::TIMESTAMP).and_then(Value::as_integer).unwrap_or(0)),
            original_len: event.get(BYTES).and_then(Value::as_integer::<u32>).unwrap_or(0).max(data.len().try_into()?),
            data: data.into(),
            options,
        })?;
        self.packets += 1;
        Ok(())
    }

    /// Records as dropped each of the `seen` packets that it has not been given.
    pub fn account(&mut self, seen: u64) -> anyhow::Result<()> {
        let dropped: u64 = seen.saturating_sub(self.packets);
        let options = vec![InterfaceStatisticsOption::IsbIfRecv(seen), InterfaceStatisticsOption::IsbIfDrop(dropped)];
        let timestamp: Duration = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.writer.write_pcapng_block(InterfaceStatisticsBlock { interface_id: 0, timestamp, options })?;
        Ok(())
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.writer.get_mut())
    }
}
