//! Steps whose conjunction is too large to write down, kept as a few clusters (Burch, Clarke and Long, 1991).
//!
//! The reachable states are found through the clusters. From those alone the steps are usually one small diagram.

use crate::space::{Found, Set, Space};

/// A cluster takes no further condition once it has this many nodes. It is NuSMV's default.
const CLUSTER_NODES: usize = 1000;

/// Conditions with the same conjunction as `steps`, and fewer of them.
pub fn clustered(space: &Space, steps: &[Set]) -> Found<Vec<Set>> {
    let mut clusters: Vec<Set> = Vec::new();
    for part in steps.iter().rev() {
        match clusters.last_mut() {
            Some(last) if space.size(last) < CLUSTER_NODES => *last = space.and(part, last)?,
            _ => clusters.push(part.clone()),
        }
    }
    clusters.reverse();
    Ok(clusters)
}

/// The states that the `clusters` reach from `first`. The search ends early once it has met `goal`.
pub fn reachable(space: &Space, first: &Set, clusters: &[Set], goal: &Set) -> Found<Set> {
    // A bit is quantified after the last cluster that reads it.
    let (mut is_read, mut done) = (vec![false; space.bits.len()], Vec::new());
    for (at, cluster) in clusters.iter().enumerate().rev() {
        let later = is_read.clone();
        space.mark_read(cluster, &mut is_read);
        let bits = (0..later.len()).filter(|&bit| !later[bit] && (is_read[bit] || at == 0));
        done.push(space.every(bits.map(|bit| &space.bits[bit]))?);
    }
    let (mut all, mut new) = (first.clone(), first.clone());
    while new != space.none && !space.meet(&new, goal)? {
        let image = space.after_all(&new, clusters.iter().zip(done.iter().rev()))?;
        new = space.without(&image, &all)?;
        all = space.or(&all, &new)?;
    }
    Ok(all)
}
