//! Actions for the tests of the network gadgets.

pub fn run(args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("unknown network action: {args:?}")
}
