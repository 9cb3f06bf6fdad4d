//! Showing what a server said. Tenants wrote some of it, so none of it may steer the terminal.

use crate::terminal::plain;

/// In columns, with `-` for what is empty.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows =
        rows.into_iter().map(|row| row.map(|cell| if cell.is_empty() { "-".into() } else { plain(&cell) }));
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    // A long cell pushes its own row along, and not all of them.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(64);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_in_its_cell() {
        let rows = [["\x1b[2J\n".into(), String::new()], ["é\u{202e}".into(), "x".into()]];
        assert_eq!(table(["A", "B"], rows), "A            B\n\\u{1b}[2J\\n  -\né\\u{202e}    x\n");
    }
}
