//! `classify`.

use std::io::{self, BufReader, BufWriter, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ingest::normalize::{Explanation, Normalizer};
use model::{Category, Diagnosis, Id, Provider, text};
use serde::Serialize;
use serde_json::Value;
use service::Ingestion;

use super::{
    lines,
    output::{self, Cell, Column, Exit, Format, Table, Tone},
};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope classify --explain 'QuotaExceeded: no cores are left in eastus'
  flakescope classify < messages.jsonl";

pub(super) const RECLASSIFY_EXAMPLES: &str = "\
Examples:
  flakescope reclassify --config team.toml
  flakescope reclassify --project shop

What the config's `redact` patterns match is removed for good. `serve` and the commands that ingest keep the categories
up to date by themselves, but change no stored text.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// One message, in place of JSON lines on stdin
    message: Option<String>,
    /// Show which rules matched what, and the words that the signature is made from
    #[arg(long)]
    explain: bool,
}

/// Unlike a stored diagnosis, it has every field, with null for what is unknown.
#[derive(Serialize)]
struct Answer {
    id: Value,
    category: Category,
    provider: Option<Provider>,
    region: Option<String>,
    sku: Option<String>,
    timeout_s: Option<f64>,
    signature: Id,
    code: Option<String>,
    generic: bool,
    #[serde(flatten)]
    explanation: Option<Explanation>,
}

impl Answer {
    fn new(normalizer: &Normalizer, args: &Args, id: Value, text: &str) -> Self {
        let Diagnosis { category, signature, generic, provider, code, region, sku, timeout_s, .. } =
            normalizer.classify(text);
        let explanation = args.explain.then(|| normalizer.explain(text));
        Self { id, category, provider, region, sku, timeout_s, signature, code, generic, explanation }
    }

    fn tables(&self) -> Vec<Table> {
        let fields = [
            ("category", Some(self.category.to_string())),
            ("provider", self.provider.map(|provider| provider.to_string())),
            ("code", self.code.clone()),
            ("region", self.region.clone()),
            ("sku", self.sku.clone()),
            ("limit", self.timeout_s.map(text::duration)),
            ("signature", Some(self.signature.to_string())),
            ("made from", self.explanation.as_ref().map(|explanation| explanation.signature_text.clone())),
        ];
        let rows = fields.into_iter().filter_map(|(name, value)| Some([Cell::plain(name), Cell::plain(value?)]));
        let generic = self.generic.then(|| "It could be said of any failure, so by itself it excuses none.".to_owned());
        let facts = Table::new([Column::Text("Field"), Column::Wide("Value")], rows).note(generic);
        let rules = self.explanation.as_ref().map(|Explanation { matches, .. }| {
            let rows = matches.iter().map(|found| {
                let effect = match found.ignored {
                    Some(reason) => Cell::new(format!("ignored: {reason}"), Tone::Faint),
                    None if found.decided => Cell::new("decides", Tone::Good),
                    None => Cell::new("outranked", Tone::Faint),
                };
                let [rule, category, priority] =
                    [found.rule.clone(), found.category.to_string(), found.priority.to_string()].map(Cell::plain);
                [rule, category, priority, effect, Cell::plain(&found.matched)]
            });
            let (text, number, wide) = (Column::Text, Column::Number, Column::Wide);
            let columns = [text("Rule"), text("Category"), number("Priority"), text("Effect"), wide("Matched")];
            Table::new(columns, rows).note(matches.is_empty().then(|| "No rule matches.".to_owned()))
        });
        [facts].into_iter().chain(rules).collect()
    }
}

pub(super) fn run(normalizer: &Normalizer, format: Format, args: &Args) -> Result<Exit> {
    let Some(message) = &args.message else {
        return match stream(normalizer, args) {
            // The reader has gone, as `head` does, and wants no more.
            Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(Exit::Yes),
            streamed => streamed,
        };
    };
    let answer = Answer::new(normalizer, args, Value::Null, message);
    let print = |render: fn(&Table) -> String| {
        output::print(&answer.tables().iter().map(render).collect::<Vec<_>>().join("\n"))
    };
    match format {
        Format::Json => output::print_json(&answer)?,
        Format::Text => print(Table::text)?,
        Format::Markdown => print(Table::markdown)?,
        Format::Csv => bail!("classify has no CSV form: use --format json"),
    }
    Ok(Exit::Yes)
}

/// A line that cannot be read costs only itself, and the exit status.
fn stream(normalizer: &Normalizer, args: &Args) -> Result<Exit> {
    if io::stdin().is_terminal() {
        bail!(r#"give a message as an argument, or JSON lines of {{"id", "text"}} on stdin"#);
    }
    let (mut input, mut out) = (
        BufReader::with_capacity(1 << 16, DecodeReaderBytesBuilder::new().strip_bom(true).build(io::stdin().lock())),
        BufWriter::new(io::stdout().lock()),
    );
    let (mut number, mut exit) = (0, Exit::Yes);
    while let Some(line) = lines::next_line(&mut input).context("cannot read stdin")? {
        number += 1;
        match serde_json::from_slice(&line) {
            Ok(lines::Message { id, text }) => {
                writeln!(out, "{}", serde_json::to_string(&Answer::new(normalizer, args, id, &text.to_string()))?)?;
            }
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) => {
                // Not the error's own text, which can quote the line and a secret in it.
                let what = if error.is_data() { r#"no object with a string "text""# } else { "not one JSON value" };
                eprintln!(r#"error: stdin, line {number}: {what}; each line must be like {{"id": "1", "text": "…"}}"#);
                exit = Exit::Failed;
            }
        }
        // A program that waits for each answer must get it before it sends more.
        if input.buffer().is_empty() {
            out.flush()?;
        }
    }
    out.flush()?;
    Ok(exit)
}

pub(super) async fn reclassify(ingestion: &Ingestion, project: Option<&str>, format: Format) -> Result<Exit> {
    let projects = project.map_or_else(|| Vec::from_iter(ingestion.projects()), |project| vec![project]);
    let done = ingestion.reclassify(&projects).await?;
    let (read, projects) = (text::count(done.failures, "failure"), text::list(projects));
    format.print_done(&done, &format!("Read {read} of {projects}, and changed {}.", done.changed))
}
