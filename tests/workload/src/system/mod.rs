//! Actions for the tests of the system gadgets.

pub fn run(args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("unknown system action: {args:?}")
}
