//! A profile as an SVG flame graph, which a browser can zoom and search.

use anyhow::{Context as _, ensure};
use inferno::flamegraph;
use inferno::flamegraph::Options;
use inferno::flamegraph::color::{BasicPalette, Color, Palette, PaletteMap};

use super::Folded;
use super::folded::KERNEL_MARK;

/// The library draws in whole numbers of samples, and must be able to add them up.
const MAX_SAMPLES: u64 = 1 << 40;

impl Folded {
    /// An SVG picture. Kernel frames are blue.
    pub fn to_flame_graph(&self, title: &str) -> anyhow::Result<String> {
        let stacks = &self.0;
        ensure!(
            stacks.values().any(|&count| count > 0),
            "the profile has no samples: nothing that it selects used a CPU"
        );
        let mut colours = PaletteMap::default();
        for name in stacks.keys().flat_map(|head| head.split(';')).filter(|name| name.ends_with(KERNEL_MARK)) {
            let shade = name.bytes().fold(0, u8::wrapping_add) % 48;
            colours.insert(name, Color { r: 110 + shade, g: 165 + shade, b: 235 });
        }
        let mut options = Options::default();
        options.title = title.into();
        options.colors = Palette::Basic(BasicPalette::Hot);
        options.palette_map = Some(&mut colours);
        options.hash = true;
        options.font_width = 0.62;
        let lines: Vec<String> =
            stacks.iter().map(|(head, count)| format!("{head} {}", count.min(&MAX_SAMPLES))).collect();
        let mut svg = Vec::new();
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .context("drawing the flame graph")?;
        Ok(String::from_utf8(svg)?)
    }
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
    fn an_empty_profile_says_so() {
        assert!(Folded::parse("[]").unwrap().to_flame_graph("").unwrap_err().to_string().contains("no samples"));
    }
}
