//! Makes a guest's text and symbols fit to show.

/// The most characters of a line or a message that are shown. Both come from the guest.
pub(crate) const SHOWN: usize = 400;

/// Guest text made safe to show: cut short, with no control characters.
pub(crate) fn printable(text: &str) -> String {
    let visible = |c: char| match c {
        '\t' | '\r' | '\n' => ' ',
        c if c.is_control() => '\u{fffd}',
        c => c,
    };
    let mut chars = text.chars().map(visible);
    let mut shown: String = chars.by_ref().take(SHOWN).collect();
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}

/// The C++ name behind a symbol, without parameters, or else the symbol.
pub fn display_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    printable(demangle(symbol, &options, 1024).as_deref().unwrap_or(symbol))
}

/// A short symbol can name an exponentially long type, so this gives up past `max_bytes` of output.
pub(crate) fn demangle(
    symbol: &str,
    options: &cpp_demangle::DemangleOptions,
    max_bytes: usize,
) -> Option<String> {
    struct Capped {
        text: String,
        max_bytes: usize,
    }

    impl std::fmt::Write for Capped {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.text.push_str(text);
            if self.text.len() > self.max_bytes { Err(std::fmt::Error) } else { Ok(()) }
        }
    }

    if !symbol.starts_with("_Z") || symbol.len() > 1024 {
        return None;
    }
    let mut output = Capped { text: String::new(), max_bytes };
    cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut output, options).ok()?;
    Some(output.text)
}
