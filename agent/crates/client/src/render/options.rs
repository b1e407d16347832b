//! What decides how a result is printed.

/// The values of `--output`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A table of the usual fields
    #[default]
    Table,
    /// A table of every field
    Wide,
    /// As the agent writes it; events are one to a line
    Json,
    /// The JSON's values, as YAML
    Yaml,
    /// A flame graph, for profile, offcpu and memleak
    Svg,
    /// For the same, to be read by `go tool pprof`
    Pprof,
    /// For the same: one line for each stack
    Folded,
    /// Graphviz, for network-graph
    #[value(alias = "graphviz")]
    Dot,
    /// What allows all that was seen: NetworkPolicies for network-graph, a securityContext for capabilities
    Policy,
    /// pcapng, for tcpdump, to be read by Wireshark
    #[value(alias = "pcapng")]
    Pcap,
}

/// The flags that choose how a result is printed.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "rendering")]
#[command(next_help_heading = "Output")]
pub struct Options {
    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t, ignore_case = true)]
    pub output: Format,
    /// The table's columns, such as pod,comm; or changes to the usual ones, such as +uid,-time
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true)]
    pub columns: Vec<String>,
    /// Leave out the table's heading
    #[arg(long)]
    pub no_headers: bool,
}

/// How much of the cluster a run covers, which decides the columns that say where a row is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// One machine without Kubernetes, so rows name no pod.
    Host,
    /// One namespace, so rows name their pod.
    Namespace,
    /// Several namespaces, so rows name their namespace too.
    Namespaces,
}
