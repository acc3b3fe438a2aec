use std::io::IsTerminal;

use model::text;
use textwrap::{Options, WordSplitter};

use super::table::{Table, colour_is_wanted, terminal_width};

const WIDTH: usize = 110;
const LABEL_WIDTH: usize = 10;

/// An answer in sentences, for a terminal or as Markdown. Its text may be hostile.
#[derive(Debug, Default)]
pub(crate) struct Prose(Vec<Block>);

#[derive(Debug)]
enum Block {
    Heading(String),
    Paragraph(String),
    Item(String),
    Field(&'static str, String),
    Link(&'static str, String),
    Quote(String),
    Table(Table),
}

impl Prose {
    pub(crate) fn heading(&mut self, text: impl ToString) {
        self.0.push(Block::Heading(text.to_string()));
    }

    pub(crate) fn paragraph(&mut self, text: impl ToString) {
        self.0.push(Block::Paragraph(text.to_string()));
    }

    pub(crate) fn item(&mut self, text: impl ToString) {
        self.0.push(Block::Item(text.to_string()));
    }

    /// Left out where there is no value.
    pub(crate) fn field(&mut self, label: &'static str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| Block::Field(label, value.to_string())));
    }

    /// Left out where it is no web link.
    pub(crate) fn link(&mut self, label: &'static str, url: Option<&str>) {
        self.0.extend(url.and_then(text::web_link).map(|url| Block::Link(label, url.into())));
    }

    /// Lines of a log, kept apart and unwrapped.
    pub(crate) fn quote(&mut self, lines: &str) {
        self.0.push(Block::Quote(lines.into()));
    }

    pub(crate) fn table(&mut self, table: Table) {
        self.0.push(Block::Table(table));
    }

    pub(crate) fn text(&self) -> String {
        let is_styled = std::io::stdout().is_terminal() && colour_is_wanted();
        let width = terminal_width().map_or(WIDTH, |width| width.min(WIDTH));
        let styled = |code: &str, text: String| if is_styled { format!("\x1b[{code}m{text}\x1b[0m") } else { text };
        self.joined(|block| match block {
            Block::Heading(text) => styled("1", wrap(text, "", 3, width)),
            Block::Paragraph(text) => wrap(text, "", 0, width),
            Block::Item(text) => wrap(text, "   - ", 5, width),
            Block::Field(label, text) | Block::Link(label, text) => {
                wrap(text, &format!("   {label:LABEL_WIDTH$} "), LABEL_WIDTH + 4, width)
            }
            Block::Quote(lines) => each_line(lines, |line| format!("   | {}", text::printable(line))),
            Block::Table(table) => table.text().trim_end().into(),
        })
    }

    pub(crate) fn markdown(&self) -> String {
        self.joined(|block| match block {
            Block::Heading(text) => format!("### {}\n", text::markdown(text)),
            Block::Paragraph(text) => text::markdown(text),
            Block::Item(text) => format!("- {}", text::markdown(text)),
            Block::Field(label, text) => format!("- **{label}:** {}", text::markdown(text)),
            Block::Link(label, url) => format!("- **{label}:** <{url}>"),
            Block::Quote(lines) => each_line(lines, |line| format!("> {}  ", text::markdown(line))),
            Block::Table(table) => table.markdown().trim_end().into(),
        })
    }

    fn joined(&self, render: impl Fn(&Block) -> String) -> String {
        let mut all = String::new();
        for (block, rendered) in self.0.iter().map(|block| (block, render(block))).filter(|(_, text)| !text.is_empty())
        {
            let stands_apart = matches!(block, Block::Heading(_) | Block::Paragraph(_) | Block::Table(_));
            all.extend([if stands_apart && !all.is_empty() { "\n" } else { "" }, &rendered, "\n"]);
        }
        all
    }
}

fn each_line(lines: &str, render: impl Fn(&str) -> String) -> String {
    Vec::from_iter(lines.lines().map(render)).join("\n")
}

/// Breaks between words only, so that a URL stays whole.
fn wrap(text: &str, lead: &str, indent: usize, width: usize) -> String {
    let indent = " ".repeat(indent);
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&text::one_line(text), options.initial_indent(lead).subsequent_indent(&indent))
}
