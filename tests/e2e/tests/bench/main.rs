//! The DaemonSet's figures. `cargo xtask bench` takes them of a release build; `cargo xtask test` does not.

mod agent;
mod blackbox;
mod programs;
mod sharing;

#[derive(Default)]
struct Targets {
    missed: Vec<&'static str>,
}

impl Targets {
    fn at_most(&mut self, name: &'static str, figure: f64, limit: f64) {
        let met = figure <= limit;
        println!("{name:<52}{figure:>10.2}   at most {limit:<6} {}", if met { "met" } else { "MISSED" });
        self.missed.extend((!met).then_some(name));
    }

    fn assert_met(self) {
        assert!(self.missed.is_empty(), "missed: {:?}", self.missed);
    }
}
