//! Why a text was not accepted, and where.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::display::{SHOWN, printable};
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The text is not PTX.
    Invalid,
    /// It may be PTX, but the guard cannot contain it.
    Rejected,
}

#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    verdict: Verdict,
    message: String,
    offset: u32,
    help: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Diagnostic>;

impl Diagnostic {
    fn new(verdict: Verdict, offset: u32, message: &str) -> Self {
        Self(Box::new(Details { verdict, message: printable(message), offset, help: None }))
    }

    pub(crate) fn invalid(offset: u32, message: impl AsRef<str>) -> Self {
        Self::new(Verdict::Invalid, offset, message.as_ref())
    }

    /// `message` continues the sentence "kernel `name` …".
    pub(crate) fn rejected(offset: u32, message: impl AsRef<str>, remedy: &str) -> Self {
        Self::new(Verdict::Rejected, offset, message.as_ref())
            .help(format!("{remedy},\nor use dedicated isolation (`--isolation dedicated`)"))
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn in_kernel(mut self, name: &str) -> Self {
        if self.0.verdict == Verdict::Rejected {
            self.0.message = format!("kernel `{}` {}", printable(name), self.0.message);
        }
        self
    }

    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn line(&self, source: &Source) -> u32 {
        source.line_of(self.0.offset)
    }

    /// The message, the line with a mark under the culprit, and the remedy.
    pub fn render(&self, source: &Source) -> String {
        let text = source.text();
        let at = text.floor_char_boundary(self.0.offset as usize);
        // Only what can be shown is searched, since a whole module may be one line.
        let earlier = &text[text.ceil_char_boundary(at.saturating_sub(SHOWN / 2))..at];
        let later = &text[at..text.floor_char_boundary(at + 4 * (SHOWN + 1))];
        let before = printable(earlier.rsplit('\n').next().unwrap_or(""));
        let after = printable(later.lines().next().unwrap_or(""));
        let word = after.find([' ', ',', ';', ']', ')']).unwrap_or(after.len());
        let line = format!("{before}{after} ");
        let mark = before.len()..line.ceil_char_boundary(before.len() + word.max(1));
        let snippet = Snippet::source(&line)
            .line_start(self.line(source) as usize)
            .path(source.name())
            .annotation(AnnotationKind::Primary.span(mark));
        let mut group = Level::ERROR.no_name().primary_title(&self.0.message).element(snippet);
        if let Some(help) = &self.0.help {
            group = group.element(Level::HELP.message(help));
        }
        Renderer::plain().render(&[group])
    }
}
