//! Groups near-duplicate failures as they arrive. A cluster is for people to read: only a signature excuses anything.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Failure, Id};

use super::with_gist;

/// The size of a MinHash sketch. The share of equal values in two estimates the share of word pairs in common.
const VALUES: usize = 48;
const ALIKE: usize = VALUES * 7 / 10;
/// Sketches are compared only if this many values in a row are equal, which for alike ones fails 4 times in 100.
const BAND: usize = 4;
/// Keeps the work for one failure constant, however many clusters share some boilerplate.
const MOST_IN_BUCKET: usize = 16;

type Sketch = [u16; VALUES];

/// A signature's place in a cluster: what has to be stored for ids to stay the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub signature: Id,
    /// The signature that founded the cluster.
    pub cluster: Id,
    /// Empty, except for the founder.
    pub sketch: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct Clusters {
    of_signature: HashMap<Id, Id>,
    founders: Vec<(Id, Sketch)>,
    buckets: HashMap<(usize, [u16; BAND]), Vec<usize>>,
}

impl Clusters {
    /// Takes in a member that was stored, by this process or another. It replaces what was known of its signature.
    pub fn learn(&mut self, member: &Member) {
        let known = self.of_signature.insert(member.signature, member.cluster).is_some();
        let values: Vec<u16> = member.sketch.as_chunks().0.iter().map(|pair| u16::from_le_bytes(*pair)).collect();
        if let (false, Ok(sketch)) = (known, Sketch::try_from(values)) {
            for band in bands(&sketch) {
                let bucket = self.buckets.entry(band).or_default();
                if bucket.len() < MOST_IN_BUCKET {
                    bucket.push(self.founders.len());
                }
            }
            self.founders.push((member.cluster, sketch));
        }
    }

    /// Puts a failure into its cluster. Returns the member to store if its signature is new.
    pub fn assign(&mut self, failure: &mut Failure) -> Option<Member> {
        let signature = failure.signature();
        if let Some(cluster) = self.of_signature.get(&signature) {
            failure.cluster = Some(*cluster);
            return None;
        }
        let sketch = sketch(failure);
        let member = match self.nearest(&sketch) {
            Some(cluster) => Member { signature, cluster, sketch: Vec::new() },
            None => Member { signature, cluster: signature, sketch: sketch.map(u16::to_le_bytes).concat() },
        };
        self.learn(&member);
        failure.cluster = Some(member.cluster);
        Some(member)
    }

    /// Only founders are compared, so that a cluster cannot drift from one error to another.
    fn nearest(&self, sketch: &Sketch) -> Option<Id> {
        let candidates = bands(sketch).filter_map(|band| self.buckets.get(&band)).flatten();
        let scored = candidates.map(|index| {
            let (cluster, other) = &self.founders[*index];
            (sketch.iter().zip(other).filter(|(a, b)| a == b).count(), *cluster)
        });
        scored.filter(|(equal, _)| *equal >= ALIKE).max().map(|(_, cluster)| cluster)
    }
}

fn bands(sketch: &Sketch) -> impl Iterator<Item = (usize, [u16; BAND])> {
    sketch.as_chunks().0.iter().copied().enumerate()
}

fn sketch(failure: &Failure) -> Sketch {
    let diagnosis = failure.diagnosis();
    // Failures that differ in any of these share no value, and so never a cluster.
    let step =
        failure.step.as_deref().filter(|_| diagnosis.category.is_timeout() || !diagnosis.category.is_infrastructure());
    let kind = [Some(diagnosis.category.into()), diagnosis.code.as_deref(), diagnosis.sku.as_deref(), step];
    let mut kind = Id::of(kind.map(Option::unwrap_or_default)).to_bits();
    with_gist(failure.text(), |gist| {
        if gist.vague {
            kind = diagnosis.signature.to_bits();
        }
        // The only numbers that a gist keeps are statuses and exit codes. A server in trouble gives any of the 500s.
        let statuses = gist.words.iter().filter(|word| word.parse::<u16>().is_ok_and(|status| status < 500));
        kind ^= Id::of(statuses.collect::<BTreeSet<_>>()).to_bits();
        let mut least = [u32::MAX; VALUES];
        let pairs = gist.words.windows(2).map(Id::of).chain([Id::of(gist.words.first())]);
        for pair in pairs.map(|pair| (pair.to_bits() ^ kind).cast_unsigned()) {
            let (mut hash, stride) = (pair as u32, (pair >> 32) as u32 | 1);
            for value in &mut least {
                hash = hash.wrapping_add(stride);
                *value = (*value).min((hash ^ (hash >> 15)).wrapping_mul(0x2c1b_3c6d));
            }
        }
        least.map(|value| value as u16)
    })
}
