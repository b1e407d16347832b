//! Actions for the tests of the recorder gadgets.

pub fn run(args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("unknown recorder action: {args:?}")
}
