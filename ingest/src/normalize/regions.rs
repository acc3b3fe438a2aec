//! The region names of Azure, AWS and Google Cloud.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use model::Provider;

use super::pattern::{Pattern, whole_characters};

/// As the portal spells them. The API's name is the same without spaces.
const AZURE: &str = "australia central,australia central 2,australia east,australia southeast,austria east,\
    belgium central,brazil south,brazil southeast,canada central,canada east,central india,central us,central us euap,\
    chile central,china east,china east 2,china east 3,china north,china north 2,china north 3,denmark east,east asia,\
    east us,east us 2,east us 2 euap,east us 3,france central,france south,germany north,germany west central,\
    indonesia central,israel central,italy north,japan east,japan west,jio india central,jio india west,korea central,\
    korea south,malaysia west,mexico central,new zealand north,north central us,north europe,norway east,norway west,\
    poland central,qatar central,south africa north,south africa west,south central us,south india,southeast asia,\
    spain central,sweden central,sweden south,switzerland north,switzerland west,taiwan north,uae central,uae north,\
    uk south,uk west,us dod central,us dod east,us gov arizona,us gov texas,us gov virginia,west central us,\
    west europe,west india,west us,west us 2,west us 3";

static AZURE_NAMES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let spellings = AZURE.split(',').flat_map(|name| [name.to_owned(), name.replace(' ', "")]);
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest);
    builder.build(spellings).expect("a few short names fit")
});

/// These two clouds name regions by a scheme, so that one opened tomorrow is known too.
static BY_SCHEME: Pattern = Pattern::built_in(concat!(
    r"(?:us|eu|ap|sa|ca|me|af|il|mx|cn|europe|asia|australia|northamerica|southamerica|africa)(?:-gov|-iso[a-z]?)?",
    r"-(?:(?:north|south)(?:east|west)?|east|west|central)(?:-\d|\d\d?)",
));

/// A region that a text names, by itself or through one of its zones.
#[derive(Debug)]
pub(super) struct Mention {
    pub(super) region: String,
    pub(super) provider: Provider,
    pub(super) range: Range<usize>,
    /// In a machine's name, `eastus2` may as well be the second zone of `eastus`. Reading only the names that leave no
    /// doubt would make their regions look worse than the others.
    pub(super) is_in_doubt: bool,
}

pub(super) fn mentions(text: &str) -> Vec<Mention> {
    // Every region's name has east, west, north, south, central or gov, and those are far quicker to look for.
    let is_sign = |three: &[u8]| {
        matches!(
            &[three[0] | 0x20, three[1] | 0x20, three[2] | 0x20],
            b"eas" | b"wes" | b"nor" | b"sou" | b"cen" | b"gov"
        )
    };
    let places = || text.as_bytes().windows(3);
    let Some(first) = places().position(is_sign) else { return Vec::new() };
    let (last, lower) = (places().rposition(is_sign).unwrap_or(first), text.to_ascii_lowercase());
    const LONGEST_NAME: usize = 24;
    let span = whole_characters(text, first.saturating_sub(LONGEST_NAME)..last + LONGEST_NAME);
    let placed = |range: Range<usize>| span.start + range.start..span.start + range.end;
    let is_word = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    let azure = AZURE_NAMES.find_iter(&lower[span.clone()]).map(|found| (placed(found.range()), Provider::Azure));
    let others = BY_SCHEME.matches(&lower[span.clone()]).map(placed).map(|range| {
        let provider = if text.as_bytes()[range.end - 2] == b'-' { Provider::Aws } else { Provider::Gcp };
        (range, provider)
    });
    azure
        .chain(others)
        .filter_map(|(mut range, provider)| {
            let region = text[range.clone()].to_ascii_lowercase().replace(' ', "");
            let is_of_machine = provider == Provider::Azure && lower[..range.start].ends_with("-worker-");
            range.end += match (provider, &text.as_bytes()[range.end..]) {
                (_, [b'1'..=b'3', ..]) if is_of_machine => 1,
                (Provider::Aws, [b'a'..=b'z', ..]) => 1,
                (Provider::Gcp, [b'-', b'a'..=b'f', ..]) | (Provider::Azure, [b'-', b'1'..=b'3', ..])
                    if !is_word(range.end + 2) =>
                {
                    2
                }
                _ => 0,
            };
            let apart = !is_word(range.end) && !range.start.checked_sub(1).is_some_and(is_word);
            apart.then_some(Mention { region, provider, range, is_in_doubt: is_of_machine })
        })
        .collect()
}

/// The region that `value` is, or is a zone of.
pub fn known(value: &str) -> Option<String> {
    let value = value.trim().trim_matches(['"', '\'']);
    // What follows an AWS region in the name of a local zone is a city: us-west-2-lax-1a.
    let whole = |each: &Mention| {
        each.range.end == value.len()
            || (each.provider == Provider::Aws && value[each.range.end..].matches('-').count() == 2)
    };
    mentions(value).into_iter().find(|each| each.range.start == 0 && whole(each)).map(|each| each.region)
}

/// The one spelling of a region: `East US 2` is `eastus2`, `us-east-1e` is `us-east-1`. Other clouds' names are
/// kept, in lower case.
pub(super) fn fold_region(value: &str) -> String {
    known(value).unwrap_or_else(|| value.split_whitespace().collect::<String>().to_lowercase())
}
