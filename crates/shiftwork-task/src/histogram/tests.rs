use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn buckets_cover_every_duration_without_gap_or_overlap() {
    let mut lowest = Some(0);
    for bucket in 0..BUCKETS {
        let (low, high) = (lowest.unwrap(), highest_in(bucket));
        assert_eq!((bucket_of(low), bucket_of(high)), (bucket, bucket));
        assert!(high - low <= low / 32);
        lowest = high.checked_add(1);
    }
    assert_eq!(lowest, None);
}

#[test]
fn with_nothing_measured_all_is_zero() {
    assert_eq!(Histogram::default().percentiles(), Percentiles::default());
}

#[test]
fn a_duration_too_large_counts_as_the_largest() {
    let histogram = Histogram::default();
    histogram.record(Duration::MAX);
    assert_eq!(histogram.percentiles().p50, Duration::from_nanos(u64::MAX));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_percentile_is_never_low_and_at_most_a_bucket_high(
        mut nanos in prop::collection::vec((any::<u64>(), 0..64).prop_map(|(n, by)| n >> by), 1..300),
    ) {
        let histogram = Histogram::default();
        nanos.iter().for_each(|&it| histogram.record(Duration::from_nanos(it)));
        nanos.sort_unstable();
        let it = histogram.percentiles();
        prop_assert_eq!(it.count, nanos.len() as u64);
        prop_assert_eq!(it.max, Duration::from_nanos(nanos[nanos.len() - 1]));
        for (percent, shown) in [(50, it.p50), (90, it.p90), (99, it.p99)] {
            let exact = Duration::from_nanos(nanos[(nanos.len() * percent).div_ceil(100) - 1]);
            prop_assert!(exact <= shown && shown <= it.max.min(exact + exact / 32));
        }
    }
}
