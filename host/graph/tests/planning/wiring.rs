use tidemill_graph::{ExecutionGraph, Subtask};

use super::*;

fn rescale(senders: u32, receivers: u32) -> JobGraph {
    plan(&[source("src").p(senders), sink("sink", json!([by("rescale", 0)])).p(receivers)]).unwrap()
}

#[test]
fn both_ends_of_a_pointwise_edge_agree_and_nobody_is_left_out() {
    for (senders, receivers) in (1..=12).flat_map(|senders| (1..=12).map(move |receivers| (senders, receivers))) {
        let graph = rescale(senders, receivers);
        let edge = &graph.edges[0];
        let sent: Vec<_> = (0..senders).flat_map(|s| graph.receivers(edge, s).map(move |r| (s, r))).collect();
        let received: Vec<_> = (0..receivers).flat_map(|r| graph.senders(edge, r).map(move |s| (s, r))).collect();
        assert_eq!(sent, received);
        assert_eq!(sent.len() as u32, senders.max(receivers));
        assert!((0..senders).all(|it| !graph.receivers(edge, it).is_empty()));
        assert!((0..receivers).all(|it| !graph.senders(edge, it).is_empty()));
    }
    let graph = rescale(2, 5);
    assert_eq!([0, 1].map(|sender| graph.receivers(&graph.edges[0], sender)), [0..3, 3..5]);
}

#[test]
fn only_safe_windows_get_a_combiner() {
    let tumbling = window(1, json!({"tumbling": {"size": 10}}));
    let combines = |clock: Value, window: &Value, combiner| {
        let options = PlanOptions { combiner, ..PlanOptions::default() };
        plan_with(&[source("src"), clock, window.clone()], &options).unwrap().edges[0].combine
    };
    assert!(combines(clock(0), &tumbling, true));
    assert!(combines(clock(0), &window(1, json!({"end-of-input": {}})), true));
    assert!(!combines(clock(0), &tumbling, false));
    assert!(!combines(clock(0).with("kind/event-time/idle-after", 5), &tumbling, true));
    assert!(!combines(clock(0), &window(1, json!({"session": {"gap": 10}})), true));
    assert!(!combines(clock(0), &tumbling.with("kind/window/contents/aggregate/any-order", false), true));
}

#[test]
fn an_edge_is_timed_if_every_path_is_but_for_broadcast_sides() {
    let timed = |second: Value| {
        let last = sink("sink", json!([by("rebalance", 3)]));
        let graph = plan(&[source("s1"), clock(0), source("s2"), map("a", json!([1, second])), last]).unwrap();
        graph.edges.iter().map(|edge| edge.timed).collect::<Vec<_>>()
    };
    assert_eq!(timed(json!(2)), [true, false, false]);
    assert_eq!(timed(by("broadcast", 2).with("port", 1)), [true, false, true]);
}

#[test]
fn event_time_stays_with_its_source() {
    let stdin = source("src").with("kind/source/connector", json!({"stdin": {}}));
    let operators = [stdin, map("parse", json!([0])), clock(1), map("a", json!([2])), sink("sink", json!([3]))];
    assert_eq!(chains(&plan(&operators).unwrap()), "[src > parse > time]x1 [a > sink]x2");
    let unchained = PlanOptions { cores: 2, chaining: false, ..PlanOptions::default() };
    assert_eq!(chains(&plan_with(&operators, &unchained).unwrap()), "[src > parse > time]x1 [a]x2 [sink]x2");
    assert_eq!(chains(&plan(&[source("src"), clock(0).p(3).group("x")]).unwrap()), "[src > time]x3 @x");
    assert!(plan(&[source("src").p(1), clock(0).p(3)]).unwrap_err().to_string().contains("run together"));
}

#[test]
fn sources_align_unless_only_a_broadcast_joins_them() {
    let joined = map("a", json!([1, 3, by("broadcast", 5).with("port", 1), 6]));
    let operators = [source("s1"), clock(0), source("s2"), clock(2), source("s3"), clock(4), source("s4"), joined];
    let graph = plan(&operators).unwrap();
    assert_eq!(graph.alignment_groups(), [vec![0, 1], vec![2]]);
    assert_eq!([graph.readers(0), graph.readers(3)], [1, 2]);
}

#[test]
fn max_parallelism_caps_only_what_is_not_stated() {
    let operators = [source("src"), sink("sink", json!([0])).with("max-parallelism", 3)];
    let many_cores = PlanOptions { cores: 200, ..PlanOptions::default() };
    assert_eq!(chains(&plan_with(&operators, &many_cores).unwrap()), "[src]x128 [sink]x3");
    let error = plan_with(&operators, &PlanOptions { parallelism: Some(200), ..many_cores }).unwrap_err();
    assert!(error.to_string().contains("raise pipeline.max-parallelism"), "{error}");
}

#[test]
fn groups_do_not_share_slots() {
    let graph = plan(&[source("src"), map("a", json!([0])).p(3).group("x"), sink("sink", json!([1])).p(1)]).unwrap();
    let execution = ExecutionGraph::new(&graph);
    assert_eq!(execution.slots(), 5);
    assert_eq!(execution.subtasks().map(|it| execution.slot(it)).collect::<Vec<_>>(), [0, 1, 2, 3, 4, 2]);
    assert!(execution.subtasks().map(|it| execution.number(it).unwrap()).eq(0..6));
    assert_eq!(execution.number(Subtask { vertex: 0, index: 2 }), None);
}
