#[test]
#[ignore = "reads ../shared"]
fn every_gymnasium_trace_replays() {
    crate::gymnasium::replay_all(&super::shared("gymnasium"));
}
