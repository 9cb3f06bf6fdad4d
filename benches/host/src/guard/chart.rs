//! The overheads as a bar chart, in SVG.

use std::fmt::{Error, Write};

use warpbox_runtime::Variant;

use super::{Row, geometric_mean};

const ROW: usize = 26;
const TOP: usize = 64;
/// Where no overhead is, and the width of one percent. Longer bars than `MOST` are cut.
const ZERO: f64 = 230.0;
const SCALE: f64 = 8.0;
const MOST: f64 = 55.0;

/// The bars of one variant.
struct Series {
    variant: Variant,
    name: &'static str,
    colour: &'static str,
}

const SERIES: [Series; 2] = [
    Series { variant: Variant::Lean, name: "lean", colour: "#0b6bcb" },
    Series { variant: Variant::Checked, name: "checked", colour: "#b8bec6" },
];

pub fn draw(rows: &[Row]) -> Result<String, Error> {
    let mut bars: Vec<_> = rows
        .iter()
        .map(|row| (row.name, SERIES.map(|Series { variant, .. }| row.overhead(variant))))
        .collect();
    bars.push(("Geometric mean", SERIES.map(|Series { variant, .. }| geometric_mean(rows, variant))));
    let bottom = TOP + ROW * bars.len();
    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{}" font-family="sans-serif" font-size="12">"#,
        bottom + 28
    )?;
    writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="12" y="24" font-size="15" font-weight="bold">Time added by the guard, over the same PTX unguarded</text>"#
    )?;
    for (x, Series { name, colour, .. }) in [12, 72].into_iter().zip(SERIES) {
        writeln!(
            svg,
            r#"<rect x="{x}" y="36" width="10" height="10" fill="{colour}"/><text x="{}" y="45">{name}</text>"#,
            x + 14
        )?;
    }
    writeln!(svg, r##"<text x="150" y="45" fill="#555">Bars are cut at {MOST}%.</text>"##)?;
    for percent in (0..=50).step_by(10) {
        let x = ZERO + SCALE * f64::from(percent);
        writeln!(
            svg,
            r##"<path d="M{x} {TOP}V{bottom}" stroke="#e3e6ea"/><text x="{x}" y="{}" text-anchor="middle">{percent}%</text>"##,
            bottom + 16
        )?;
    }
    for (top, (name, overheads)) in (TOP..).step_by(ROW).zip(bars) {
        writeln!(svg, r#"<text x="12" y="{}">{name}</text>"#, top + 16)?;
        for ((y, overhead), Series { colour, .. }) in
            [top + 2, top + 13].into_iter().zip(overheads).zip(SERIES)
        {
            let end = ZERO + SCALE * overhead.clamp(-8.0, MOST);
            writeln!(svg, r#"<path d="M{ZERO} {y}H{end:.1}v10H{ZERO}z" fill="{colour}"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{:.1}" y="{}" font-size="10">{overhead:+.1}%</text>"#,
                end.max(ZERO) + 4.0,
                y + 9
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
