//! Actions for the tests of the process gadgets.

pub fn run(args: &[String]) -> anyhow::Result<()> {
    anyhow::bail!("unknown process action: {args:?}")
}
