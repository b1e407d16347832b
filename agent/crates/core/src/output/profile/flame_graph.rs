//! A profile as an SVG flame graph, which a browser can zoom and search.

use std::collections::BTreeSet;

use anyhow::{Context as _, ensure};
use inferno::flamegraph;
use inferno::flamegraph::Options;
use inferno::flamegraph::color::{BasicPalette, Color, Palette, PaletteMap};

use super::folded::KERNEL_MARK;
use super::{Folded, Unit};

/// The library draws in whole numbers of samples, and must be able to add them up.
const MAX_SAMPLES: u64 = 1 << 40;

impl Folded {
    /// An SVG picture. Kernel frames are blue.
    pub fn to_flame_graph(&self, title: &str) -> anyhow::Result<String> {
        let stacks = &self.counts;
        let cause: &str = match self.unit {
            Unit::Samples => "used a CPU",
            Unit::Microseconds => "was blocked",
            Unit::Bytes => "has kept memory that it allocated meanwhile",
        };
        ensure!(stacks.values().any(|&count| count > 0), "the profile has no samples: nothing that it selects {cause}");
        let mut colours = PaletteMap::default();
        for name in stacks.keys().flat_map(|head| head.split(';')).filter(|name| name.ends_with(KERNEL_MARK)) {
            let shade = name.bytes().fold(0, u8::wrapping_add) % 48;
            colours.insert(name, Color { r: 110 + shade, g: 165 + shade, b: 235 });
        }
        let mut options: Options<'_> = self.options(title);
        options.colors = Palette::Basic(BasicPalette::Hot);
        options.palette_map = Some(&mut colours);
        options.hash = true;
        draw(options, stacks.iter().map(|(head, count)| format!("{head} {}", count.min(&MAX_SAMPLES))))
    }

    /// An SVG picture of its own stacks, red where they have more than in `other` and blue where less. The two may cover
    /// different times, so `other` is first scaled to `ratio` times its own total.
    pub fn to_differential_flame_graph(&self, other: &Self, ratio: f64, title: &str) -> anyhow::Result<String> {
        ensure!(self.counts.values().any(|&count| count > 0), "the first profile has no samples");
        let count = |profile: &Self, head: &str| profile.counts.get(head).map_or(0, |&count| count.min(MAX_SAMPLES));
        let total = |profile: &Self| profile.counts.keys().map(|head| count(profile, head) as f64).sum::<f64>();
        let scale: f64 = ratio * total(self) / total(other).max(1.0);
        let scaled = |head: &str| ((scale * count(other, head) as f64).round() as u64).min(MAX_SAMPLES);
        let heads: BTreeSet<&String> = self.counts.keys().chain(other.counts.keys()).collect();
        draw(
            self.options(title),
            heads.into_iter().map(|head| format!("{head} {} {}", scaled(head), count(self, head))),
        )
    }

    fn options(&self, title: &str) -> Options<'static> {
        let mut options = Options::default();
        (options.title, options.count_name) = (title.into(), self.unit.name().into());
        options.font_width = 0.62;
        options
    }
}

fn draw(mut options: Options<'_>, lines: impl Iterator<Item = String>) -> anyhow::Result<String> {
    let (lines, mut svg): (Vec<String>, Vec<u8>) = (lines.collect(), Vec::new());
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
        .context("drawing the flame graph")?;
    Ok(String::from_utf8(svg)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_have_their_share_and_names_stay_text() {
        let svg = Folded::parse("app;<script>x 3\napp;read_[k] 1").unwrap().to_flame_graph("<b>").unwrap();
        assert!(svg.contains("&lt;script&gt;x (3 samples, 75.00%)") && svg.contains("read (1 samples, 25.00%)"));
        assert!(!svg.contains("<script>x") && !svg.contains("<b>"));
    }

    #[test]
    fn a_frame_that_has_grown_is_red_and_one_that_has_shrunk_blue() {
        let [sick, healthy] =
            ["app;grown 9\napp;shrunk 1", "app;grown 100\napp;shrunk 900"].map(|it| Folded::parse(it).unwrap());
        let svg = sick.to_differential_flame_graph(&healthy, 1.0, "").unwrap();
        let fill = |name: &str| {
            svg.split_once(&format!(">{name} (")).unwrap().1.split('"').find(|it| it.starts_with("rgb")).unwrap()
        };
        assert!(fill("grown").starts_with("rgb(255,") && fill("shrunk").ends_with(",255)"), "{svg}");
    }

    #[test]
    fn an_empty_profile_says_so() {
        assert!(Folded::parse("[]").unwrap().to_flame_graph("").unwrap_err().to_string().contains("no samples"));
    }
}
