//! The DaemonSet's figures. `cargo xtask bench` takes them of a release build; `cargo xtask test` does not.

mod agent;
mod blackbox;
mod floods;
mod programs;
mod sharing;

#[derive(Default)]
struct Targets {
    missed: Vec<String>,
}

impl Targets {
    fn at_most(&mut self, name: &str, figure: f64, limit: f64) {
        let met = figure <= limit;
        println!("{name:<52}{figure:>10.2}   at most {limit:<6} {}", if met { "met" } else { "MISSED" });
        self.missed.extend((!met).then(|| name.into()));
    }

    fn assert_met(self) {
        assert!(self.missed.is_empty(), "missed: {:?}", self.missed);
    }
}
