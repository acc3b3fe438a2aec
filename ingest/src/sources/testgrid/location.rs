use std::{fmt, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Location {
    /// A saved table.
    File(PathBuf),
    Dashboard {
        /// All before the dashboard's name.
        site: Url,
        dashboard: String,
        tab: Option<String>,
    },
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with("http://") && !text.starts_with("https://") {
            return Ok(Self::File(text.into()));
        }
        let url = Url::parse(text).map_err(|error| format!("not a URL: {error}"))?;
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let parts: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        let (above, dashboard, tab) = match &parts[..] {
            [above @ .., "api", "v1", "dashboards", dashboard, "tabs", tab] => (above, dashboard, Some(decode(tab))),
            [above @ .., "api", "v1", "dashboards", dashboard] | [above @ .., dashboard, "summary"] => {
                (above, dashboard, None)
            }
            [above @ .., dashboard, "table"] => {
                (above, dashboard, url.query_pairs().find(|(key, _)| key == "tab").map(|(_, tab)| tab.into()))
            }
            // The page keeps its options in the fragment, after the tab.
            [above @ .., dashboard] => (above, dashboard, url.fragment().and_then(|f| f.split('&').next()).map(decode)),
            [] => return Err("this URL names no dashboard: write https://HOST/DASHBOARD or …/DASHBOARD#TAB".into()),
        };
        let mut site = Url::parse(&url.origin().ascii_serialization()).map_err(|error| error.to_string())?;
        site.set_path(&above.join("/"));
        let tab = tab.filter(|tab| !tab.is_empty() && tab != "Summary");
        Ok(Self::Dashboard { site, dashboard: decode(dashboard), tab })
    }
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Dashboard { site, dashboard, tab } => {
                write!(f, "{}/{dashboard}", site.as_str().trim_end_matches('/'))?;
                tab.iter().try_for_each(|tab| write!(f, "#{tab}"))
            }
        }
    }
}
