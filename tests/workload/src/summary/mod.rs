//! Actions for the tests of the summary gadgets.

pub fn run(args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("unknown summary action: {args:?}")
}
