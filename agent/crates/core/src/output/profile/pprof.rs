//! A profile in pprof's format: the part of `profile.proto` that named stacks need, gzipped.

use std::collections::HashMap;
use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::Folded;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    /// Other messages hold indexes into it. The first is empty.
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

impl Profile {
    /// A frame's location, function and name all get the same number.
    fn add_frame(&mut self, name: &str) -> u64 {
        let id = self.string_table.len() as u64;
        self.string_table.push(name.into());
        self.function.push(Function { id, name: id });
        self.location.push(Location { id, line: vec![Line { function_id: id }] });
        id
    }
}

impl Folded {
    /// A gzipped `profile.proto`.
    pub fn to_pprof(&self) -> anyhow::Result<Vec<u8>> {
        let mut profile = Profile {
            sample_type: vec![ValueType { kind: 1, unit: 2 }],
            string_table: ["", "samples", "count"].map(String::from).into(),
            ..Profile::default()
        };
        let mut ids = HashMap::new();
        for (head, &count) in &self.0 {
            let frames = head.rsplit(';').map(|name| *ids.entry(name).or_insert_with(|| profile.add_frame(name)));
            let sample =
                Sample { location_id: frames.collect(), value: vec![i64::try_from(count).unwrap_or(i64::MAX)] };
            profile.sample.push(sample);
        }
        let mut file = GzEncoder::new(Vec::new(), Compression::default());
        file.write_all(&profile.encode_to_vec())?;
        Ok(file.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;

    use super::*;

    #[test]
    fn samples_lead_to_their_functions_innermost_first() {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&Folded::parse("app;a 2\napp;b 5").unwrap().to_pprof().unwrap()[..])
            .read_to_end(&mut bytes)
            .unwrap();
        let profile = Profile::decode(&bytes[..]).unwrap();
        let name = |id: &u64| {
            let location = profile.location.iter().find(|location| location.id == *id).unwrap();
            let function = profile.function.iter().find(|function| function.id == location.line[0].function_id);
            profile.string_table[function.unwrap().name as usize].as_str()
        };
        let stack = |sample: &Sample| (sample.location_id.iter().map(name).collect::<Vec<_>>(), sample.value[0]);
        assert_eq!(
            profile.sample.iter().map(stack).collect::<Vec<_>>(),
            [(vec!["a", "app"], 2), (vec!["b", "app"], 5)]
        );
        assert_eq!(profile.function.len(), 3);
    }
}
