//! `flakescope doctor`.

use analysis::Gap;
use anyhow::Result;
use model::Filter;
use service::Sources;

use super::{
    output::{Exit, Format, Prose},
    sources::statuses,
};
use crate::{backend::Backend, filter::FilterArgs, questions::Params};

pub(super) const EXAMPLES: &str = "\
Examples:
  flakescope doctor
  flakescope doctor --job e2e --format json

Exits 1 where a gap matters for the failures that it has seen.";

pub(super) async fn run(
    backend: &Backend,
    sources: &Sources,
    project: Option<&str>,
    format: Format,
    filter: FilterArgs,
) -> Result<Exit> {
    let mut gaps = match backend.server() {
        // Its credentials are not at hand here.
        Some(_) => Vec::new(),
        None => sources.check_up(project).await?,
    };
    gaps.extend(statuses(backend, sources, project).await?.iter().filter_map(|status| status.gap()));
    match backend.server().is_some() || sources.has_runs().await? {
        true => gaps.extend(backend.list::<Gap>("gaps", Params::of(Filter::from(filter))).await?),
        false if gaps.is_empty() => gaps.push(Gap::no_runs()),
        false => {}
    }
    let (now, later): (Vec<&Gap>, Vec<&Gap>) = gaps.iter().partition(|gap| gap.matters_now);
    format.print_prose(&gaps, &gaps, || {
        let mut prose = Prose::default();
        prose.paragraph(match now.is_empty() {
            true => "This setup has what it needs for the failures that it has seen.",
            false => "This setup cannot answer these questions:",
        });
        now.iter().for_each(|gap| describe(&mut prose, gap));
        if !later.is_empty() {
            prose.paragraph("These questions have no answer, but so far they matter little:");
        }
        later.iter().for_each(|gap| describe(&mut prose, gap));
        prose
    })?;
    Ok(if now.is_empty() { Exit::Yes } else { Exit::No })
}

fn describe(prose: &mut Prose, gap: &Gap) {
    prose.heading(&gap.question);
    prose.field("Why not", Some(&gap.why));
    prose.field("Change", Some(&gap.change));
}
