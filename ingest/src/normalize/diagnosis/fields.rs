//! The facts in a message: provider, error code, region, machine size and time limit.

use std::{ops::Range, sync::LazyLock};

use model::Provider;

use crate::normalize::{
    pattern::Pattern,
    regions::Mention,
    text::{seconds, sole},
};

static SIZES: Pattern = Pattern::built_in(concat!(
    r"\b(?:(?i:(?:standard|basic)_[a-z]{1,4}\d+(?:-\d+)?[a-z0-9_]*)",
    r"|(?:(?:db|cache|ml|kafka)\.)?[a-z]{1,4}\d[a-z0-9-]{0,8}\.(?:nano|micro|small|medium|\d*x?large|metal(?:-\d+xl)?)(?:\.(?:elastic)?search)?",
    r"|(?:[a-z]|ct)\d[a-z]{0,2}-(?:micro|small|medium|(?:standard|custom|(?:high|mega|ultra|edge)(?:mem|cpu|gpu|tpu))(?:-\d+[gt]?)+(?:-lssd|-metal)?))\b",
));

/// From where a cloud starts to list what could be asked for instead, to the end of that sentence.
static ALTERNATIVES: Pattern = Pattern::built_in(concat!(
    r"(?i)(?:\bchoosing|consider trying|try(?:ing)? your request in|you can currently get",
    r"|(?:available|supported|allowed|valid|permitted|alternat\w+) (?:vm |instance |machine )?(?:sizes|skus|types|regions|locations|zones|values)(?:[^ ]| [^f]| for (?:the|this))",
    r"|following (?:regions|locations|zones|sizes))(?:[^.]|\.\S)*",
));

pub(super) struct Placement {
    pub(super) region: Option<String>,
    pub(super) sku: Option<String>,
    /// Whose spelling the size or the region has.
    pub(super) provider: Option<Provider>,
}

pub(super) fn sizes(text: &str) -> Vec<Range<usize>> {
    SIZES.matches(text).collect()
}

/// The one region and the one size that were asked for.
pub(super) fn placement(text: &str, regions: &[Mention], sizes: &[Range<usize>]) -> Placement {
    static CUE: Pattern = Pattern::built_in(r"(?i)(?:location|region|zone)s?\W{1,4}$|\bin \W?$|requested \($");
    let any = !regions.is_empty() || !sizes.is_empty();
    let offered: Vec<_> = any.then(|| ALTERNATIVES.matches(text)).into_iter().flatten().collect();
    let asked_for = |range: &Range<usize>| !offered.iter().any(|offer| offer.contains(&range.start));
    let regions = || regions.iter().filter(|each| asked_for(&each.range) && !each.is_in_doubt);
    let cued = |each: &&Mention| {
        CUE.is_match(&text[text.floor_char_boundary(each.range.start.saturating_sub(16))..each.range.start])
    };
    let region = sole(regions().map(|each| (&each.region, each.provider)))
        .or_else(|| sole(regions().filter(cued).map(|each| (&each.region, each.provider))));
    let sizes = || sizes.iter().filter(|range| asked_for(range)).map(|range| &text[range.clone()]);
    let sku = sole(sizes().map(str::to_ascii_lowercase)).and_then(|_| sizes().next());
    let maker = sizes().next().map(|size| match size {
        size if size.contains('_') => Provider::Azure,
        size if size.contains('.') => Provider::Aws,
        _ => Provider::Gcp,
    });
    Placement {
        provider: maker.or(region.map(|(_, provider)| provider)),
        region: region.map(|(name, _)| name.clone()),
        sku: sku.map(str::to_owned),
    }
}

/// The cloud whose hosts, services and tools the text names most often.
pub(super) fn provider(text: &str) -> Option<Provider> {
    static SIGNS: [(Provider, Pattern); 3] = [
        (
            Provider::Azure,
            Pattern::built_in(concat!(
                r"(?i:azure|\baks\b|\bcapz\b|\bvmss|aka\.ms/|microsoftonline|\.windows\.net|azmk8s|/resourcegroups/|autorest|\bazcopy)",
                r#"|Microsoft\.[A-Z]\w+/|AADSTS|\b(?:New|Get|Set|Remove|Connect)-Az|\baz (?:vm|login|group|acr)\b|Code="\w+" Message=|ERROR CODE: |Resource Group"#,
            )),
        ),
        (
            Provider::Aws,
            Pattern::built_in(concat!(
                r"(?i:\baws|amazon|\bec2\b|\beks\b|eksctl|\bcapa\b|boto(?:core|3)|cloudformation|dynamodb|route ?53|\becr\b|s3://|sagemaker|fargate)",
                r"|Availability Zone \(|\b(?:S3|RDS|ECS|EBS|ELB|Aws[A-Z]\w*)\b|when calling the \w+ operation|status code: \d+, request id|StatusCode: \d+, RequestID|\b(?:i|vpc|subnet|sg|vol|ami|eni|rtb|igw|nat|eipalloc|snap)-[0-9a-f]{8,17}\b",
            )),
        ),
        (
            Provider::Gcp,
            Pattern::built_in(
                r"(?i)googleapi|gcloud|\bgc[ep]\b|\bgke\b|\bcapg\b|\bgoogle_[a-z]|cloud\.google|google[. ](?:cloud|api_core|auth|compute)|gserviceaccount|gsutil|gs://|compute engine|bigquery|dataproc",
            ),
        ),
    ];
    static ANY: LazyLock<Pattern> = LazyLock::new(|| {
        Pattern::trusted(SIGNS.each_ref().map(|(_, signs)| format!("(?:{})", signs.source())).join("|"))
    });
    let found: Vec<&str> = ANY.matches(text).take(32).map(|range| &text[range]).collect();
    let counts =
        SIGNS.iter().map(|(provider, signs)| (found.iter().filter(|sign| signs.is_match(sign)).count(), *provider));
    counts.rev().filter(|(count, _)| *count > 0).max_by_key(|(count, _)| *count).map(|(_, provider)| provider)
}

/// The last error code, in the places where the clouds' SDKs print one.
pub(super) fn code(text: &str) -> Option<&str> {
    static CODE: Pattern = Pattern::built_in(
        r#"\b(AADSTS\d+)|(?:\b[Cc]ode"? ?[=:] ?"|ERROR CODE: |\bCode: |api error |An error occurred \()([A-Z][A-Za-z_.]{3,60}[A-Za-z])\b"#,
    );
    CODE.values(text).last()
}

macro_rules! duration {
    () => {
        r"((?:\d[\d,]*(?:\.\d+)?(?:h|ms|m|s)){1,3}\b|\d[\d,]*(?:\.\d+)?[ -]?(?:milli(?:second)?s?|m?sec(?:ond)?s?|min(?:ute)?s?|hours?|hrs?|ms|s)\b|\d\d?:\d\d:\d\d\b)"
    };
}

/// The limits that a text says ran out, in the order of the text.
pub(in crate::normalize) fn limits(text: &str) -> Vec<f64> {
    static WORDINGS: [Pattern; 3] = [
        Pattern::built_in(concat!(
            r"(?i)(?:timed?[ -]?out(?:error|exception)?(?: (?:exceeded|reached|expired|occurred|waiting))?[ :(>\[]+(?:(?:after|of|in|at|was|is|for|waiting|retrying)[ :(]+)*",
            r"|(?:after waiting|waited|gave up after|giving up after)(?: for)? |(?:execution time|time limit|deadline|wait time|allowed time)(?: exceeded)?(?: of| after)?[ :(]+",
            r"|(?:longer|more) than |\(exceeded |too long \(|\bwait |waitFor: |within (?:the )?(?:(?:timeout|limit|allotted time)(?: of)?[ :(]+)?)['\x22]?",
            duration!()
        )),
        Pattern::built_in(concat!(r"(?i)\b", duration!(), r"\)? (?:timeout|time limit|deadline)\b")),
        Pattern::built_in(r"(?i)(?:read|connect) timeout=(\d+(?:\.\d+)?)\)"),
    ];
    static NO_LIMIT: Pattern = Pattern::built_in(r"(?i)(?:retry\w*|again|sleep\w*) (?:after|in|within) $");
    let mut found: Vec<_> = WORDINGS.iter().flat_map(|wording| wording.groups(text).take(8)).collect();
    static AFTER: Pattern =
        Pattern::built_in(concat!(r"(?i)\b(?:after|(?:ready|complete|finish|start|up) in) ", duration!()));
    static UNMET: Pattern =
        Pattern::built_in(r"(?i)timed? ?out|deadline exceeded|\bnot |n't |\bnever |failed to |\bstill ");
    found.extend(AFTER.groups(text).take(8).filter(|range| {
        let before = &text[text.floor_char_boundary(range.start.saturating_sub(180))..range.start];
        UNMET.is_match(before.rsplit(". ").next().unwrap_or(before))
    }));
    found.sort_by_key(|range| range.start);
    found.dedup();
    found.retain(|range| {
        let before = &text[text.floor_char_boundary(range.start.saturating_sub(24))..range.start];
        // The next line of a log may start with the time of day.
        let is_clock =
            text[range.clone()].contains(':') && !["of ", "after ", "(", "'"].iter().any(|cue| before.ends_with(cue));
        let is_delay = NO_LIMIT.is_match(before) && !before.contains("out retrying");
        !is_clock && !is_delay && !text[range.end..].starts_with(" grace")
    });
    found
        .into_iter()
        .filter_map(|range| seconds(&text[range]))
        .filter(|limit| *limit > 0.0)
        .map(as_configured)
        .collect()
}

/// Tools print the time that passed, which is the limit and a little more.
pub(in crate::normalize) fn as_configured(elapsed: f64) -> f64 {
    match elapsed {
        ..0.1 => elapsed,
        ..10.0 => (elapsed * 10.0).round() / 10.0,
        _ => elapsed.round(),
    }
}
