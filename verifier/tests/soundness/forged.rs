//! Certificates that were changed, and given the checksum of what they then say.
//!
//! `SOUNDWOOD_FORGERIES=1000` makes that many of each.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg as Random;
use rayon::prelude::*;
use soundwood_verifier::{Reason, Rejection};

use crate::case::Case;
use crate::claims::{Claim, WORK, claims};
use crate::generate::pick;

/// The length of the first line and the version. The checksum and the body follow.
const HEADER: usize = 22 + 4;

fn with_body(certificate: &[u8], body: &[u8]) -> Vec<u8> {
    [
        &certificate[..HEADER],
        &crc32fast::hash(body).to_le_bytes(),
        body,
    ]
    .concat()
}

fn forge(body: &[u8], random: &mut Random) -> Vec<u8> {
    let mut body = body.to_vec();
    // The choices that matter most come first, and a few last.
    let (length, reach) = (
        body.len(),
        pick(random, &[40, 160, usize::MAX]).min(body.len()),
    );
    let place = random.random_range(0..reach);
    let place = if random.random_bool(0.2) {
        length - 1 - place
    } else {
        place
    };
    // Where a double of an ordinary size may begin.
    let double =
        (place..length.saturating_sub(7)).find(|&at| matches!(body[at + 7] & 0x7f, 0x3e..=0x40));
    match (random.random_range(0..8), double) {
        (0..4, Some(at)) => {
            let old = f64::from_le_bytes(body[at..at + 8].try_into().unwrap());
            let factor = pick(
                random,
                &[
                    0.0,
                    -1.0,
                    0.5,
                    0.9,
                    2.0,
                    1e-3,
                    1e3,
                    1e-300,
                    1e300,
                    f64::INFINITY,
                    f64::NAN,
                ],
            );
            body[at..at + 8].copy_from_slice(&(factor * old).to_le_bytes());
        }
        (4, _) => {
            let whole = pick(random, &[1 << 20, u32::MAX.into(), u64::MAX - 1, u64::MAX]);
            body.splice(place..=place, postcard::to_stdvec(&whole).unwrap());
        }
        (5, _) => body[place] = pick(random, &[0, 1, 2, 3, 127]),
        (6, _) => body[place] = body[place].wrapping_add(pick(random, &[1, 255])),
        _ => body[place] ^= 1 << random.random_range(0..8),
    }
    body
}

#[test]
fn a_forged_certificate_shows_nothing_false() {
    let count = std::env::var("SOUNDWOOD_FORGERIES").map_or(20, |count| count.parse().unwrap());
    // How many forgeries were accepted, and how many were read but broke a rule.
    let replay = |(seed, claim): (usize, &Claim)| {
        let (random, mut counts) = (&mut Random::seed_from_u64(seed as u64), [0, 0]);
        for outcome in [claim.holds.search(WORK), claim.fails.search(WORK / 8)] {
            let Some(certificate) = outcome.certificate else {
                continue;
            };
            for _ in 0..count {
                let forged = with_body(&certificate, &forge(&certificate[HEADER + 4..], random));
                let [on_true, on_false] =
                    [&claim.holds, &claim.fails].map(|case| case.check(&forged, 5_000));
                on_true
                    .iter()
                    .for_each(|outcome| claim.expect_true(&outcome.verdict));
                on_false
                    .iter()
                    .for_each(|outcome| claim.expect_false(&outcome.verdict));
                for result in [on_true, on_false] {
                    counts[0] += u64::from(result.is_ok());
                    counts[1] += u64::from(matches!(result, Err(Rejection::Invalid(_))));
                }
            }
        }
        counts
    };
    let counts: Vec<[u64; 2]> = claims().par_iter().enumerate().map(replay).collect();
    let totals = [0, 1].map(|kind| counts.iter().map(|counts| counts[kind]).sum::<u64>());
    println!("accepted and invalid: {totals:?}");
    // Forgeries that could not be read would pass all of the above.
    assert!(totals.iter().all(|&total| total > 10 * count), "{totals:?}");
}

#[test]
fn a_certificate_with_more_derivations_than_any_property_needs_is_not_read() {
    // The exact rule's derivation is one byte, and takes hundreds in memory.
    let claim = &claims()[0];
    let certificate = claim.holds.search(WORK).certificate.unwrap();
    let with = |count: u8| {
        with_body(
            &certificate,
            &[&[1, 0, count][..], &vec![0; count.into()]].concat(),
        )
    };
    assert_eq!(with(1), certificate);
    assert_eq!(
        claim.holds.check(&with(100), WORK).err(),
        Some(Rejection::Damaged)
    );
}

#[test]
fn a_run_whose_actions_would_fill_the_memory_is_not_followed() {
    let case = Case::map(&["0.5 * x + u"], &[[0.0, 0.0]]).switch(0.0, 0.2, -0.2);
    let certificate = case.always("x <= 0.1").search(WORK).certificate.unwrap();
    // Six numbers of a byte each and the start come before the run's last period.
    let mut body = certificate[HEADER + 4..].to_vec();
    body.splice(14..15, postcard::to_stdvec(&u64::MAX).unwrap());
    let checked = case
        .always("x <= 1")
        .check(&with_body(&certificate, &body), WORK);
    assert_eq!(checked.err(), Some(Rejection::Limit(Reason::MemoryLimit)));
}
