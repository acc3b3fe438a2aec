use std::{net::IpAddr, time::Duration};

use serde::Deserialize;

/// `[serve]`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// Where people reach the pages, for links in comments and notifications. Its path is the pages' prefix.
    pub(crate) public_url: Option<url::Url>,
    #[serde(with = "humantime_serde")]
    pub(crate) sync_every: Duration,
    pub(super) read: Readers,
    pub(super) proxy: Option<Proxy>,
    /// More requests than this at once are refused.
    pub(super) max_requests: usize,
    /// The longest window that a request may ask for.
    pub(super) max_days: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Readers {
    #[default]
    Open,
    Token,
    /// The proxy's signed-in users, and holders of a token.
    Proxy,
}

/// `[serve.proxy]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Proxy {
    /// Only a connection from one of these is believed.
    pub(super) addresses: Vec<Network>,
    /// In which the proxy names the user.
    pub(super) user_header: String,
    /// Empty admits every user that the proxy names.
    #[serde(default)]
    pub(super) users: Vec<String>,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Network {
    address: IpAddr,
    host_bits: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            public_url: None,
            sync_every: Duration::from_secs(600),
            read: Readers::Open,
            proxy: None,
            max_requests: 256,
            max_days: 400,
        }
    }
}

impl Config {
    /// Empty, or like `/flakescope`.
    pub(super) fn prefix(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }
}

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (address, length) = text.split_once('/').map_or((&*text, None), |(a, length)| (a, Some(length)));
            let address: IpAddr = address.parse().ok()?;
            let bits: u32 = if address.is_ipv4() { 32 } else { 128 };
            Some(Self { address, host_bits: bits.checked_sub(length.map_or(Ok(bits), str::parse).ok()?)? })
        };
        parse().ok_or("write an address like 127.0.0.1, or a range like 10.0.0.0/8")
    }
}

impl Network {
    pub(super) fn contains(self, peer: IpAddr) -> bool {
        let differing = match (self.address, peer.to_canonical()) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => (ours.to_bits() ^ theirs.to_bits()).into(),
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => ours.to_bits() ^ theirs.to_bits(),
            _ => return false,
        };
        differing.checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::Network;

    #[test]
    fn a_range_holds_its_own_addresses_only() {
        let holds =
            |range: &str, peer: &str| Network::try_from(range.to_owned()).unwrap().contains(peer.parse().unwrap());
        assert!(
            holds("10.0.0.0/8", "10.200.1.1") && holds("127.0.0.1", "::ffff:127.0.0.1") && holds("::/0", "fd00::1")
        );
        assert!(!holds("10.0.0.0/8", "11.0.0.1") && !holds("127.0.0.1", "127.0.0.2") && !holds("0.0.0.0/0", "::1"));
        assert!(Network::try_from("10.0.0.0/33".to_owned()).is_err());
    }
}
