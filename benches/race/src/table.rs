//! Markdown tables of samples.

use crate::sample::Sample;

const FAILED: &str = "failed";

/// Prints nothing if there are no rows. The headings are separated by ` | `.
pub fn print(title: &str, headings: &str, rows: &[Vec<String>]) {
    if !rows.is_empty() {
        println!("\n### {title}\n\n| {headings} |\n|{}", "---|".repeat(headings.split('|').count()));
        for row in rows {
            println!("| {} |", row.join(" | "));
        }
    }
}

/// The median, then the quartiles.
pub fn milliseconds(sample: Sample) -> String {
    sample.map_or(FAILED.into(), |seconds| {
        let [low, median, high] = seconds.map(|seconds| seconds * 1e3);
        let places = if median < 10.0 { 3 } else { 1 };
        format!("{median:.places$} ({low:.places$}-{high:.places$})")
    })
}

/// The ratio of the medians, unless either contender failed.
pub fn ratio(over: Sample, under: Sample) -> Option<f64> {
    Some(over?[1] / under?[1])
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = ratios.len() as f64;
    ratios.map(|ratio| ratio.map(f64::ln)).sum::<Option<f64>>().map(|sum| (sum / count).exp())
}

pub fn percent(ratio: Option<f64>) -> String {
    ratio.map_or(FAILED.into(), |ratio| format!("{:.0}%", 100.0 * ratio))
}

pub fn times(ratio: Option<f64>) -> String {
    ratio.map_or(FAILED.into(), |ratio| format!("{ratio:.2}×"))
}

/// Our speed as a share of a baseline's. It is a tie if the quartiles overlap.
pub fn share(ours: Sample, baseline: Sample) -> String {
    let is_tie = ours.zip(baseline).is_some_and(|(a, b)| a[0] <= b[2] && b[0] <= a[2]);
    percent(ratio(baseline, ours)) + if is_tie { " (tie)" } else { "" }
}
