//! The files that pages refer to, embedded.

use std::sync::LazyLock;

use model::Id;

pub struct Asset {
    pub name: &'static str,
    pub media_type: &'static str,
    pub content: &'static str,
}

const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/parts.css"),
    include_str!("../assets/triage.css"),
    include_str!("../assets/charts.css")
);

const ALL: &[Asset] = &[
    Asset { name: "style.css", media_type: "text/css; charset=utf-8", content: STYLE },
    Asset { name: "app.js", media_type: "text/javascript; charset=utf-8", content: include_str!("../assets/app.js") },
    Asset { name: "icon.svg", media_type: "image/svg+xml", content: include_str!("../assets/icon.svg") },
];

/// In each asset's URL, so that a browser can keep them for ever.
pub(crate) static VERSION: LazyLock<Id> = LazyLock::new(|| Id::of(ALL.iter().map(|asset| asset.content)));

pub fn find(name: &str) -> Option<&'static Asset> {
    ALL.iter().find(|asset| asset.name == name)
}
