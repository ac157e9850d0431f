//! What Apache Flink 2.3.0 makes of twenty small topologies.

use super::*;

#[path = "../../../../tests/conformance/plans.rs"]
mod flink;

fn topology(number: usize) -> Vec<Value> {
    let win = |from| window(from, json!({"end-of-input": {}}));
    let windowed = |p, sinks| {
        vec![source("src").p(p), map("map", json!([0])).p(p), win(1).p(p), sink("sink", json!([2])).p(sinks)]
    };
    let line = |edit: fn(Value) -> Value| {
        vec![source("src"), map("a", json!([0])), edit(map("b", json!([1]))), sink("sink", json!([2]))]
    };
    let union = |s1: Value, s2: Value| vec![s1, s2.p(1), map("a", json!([0, 1])), sink("sink", json!([2]))];
    match number {
        1 => windowed(2, 1),
        2 => windowed(6, 1),
        3 => windowed(2, 2),
        4 => vec![source("src").p(1), win(0).p(1), sink("sink", json!([1])).p(1)],
        5 | 8 => line(|b| b),
        6 => line(|b| b.with("chaining", "disabled")),
        7 => line(|b| b.with("chaining", "new-chain")),
        9 => line(|b| b.group("x")),
        10 => vec![
            source("src"),
            map("a", json!([0])).p(3).group("x"),
            win(1).p(4),
            sink("sink", json!([2])).p(1).group("default"),
        ],
        11 => vec![source("src").p(1), map("a", json!([0])).p(4), map("b", json!([1])).p(4), sink("sink", json!([2]))],
        12 => vec![
            source("src"),
            map("a", json!([by("rebalance", 0)])),
            map("b", json!([by("rescale", 1)])).p(4),
            map("c", json!([by("broadcast", 2)])).p(4),
            sink("sink", json!([by("global", 3)])).p(4),
        ],
        13 => union(source("s1"), source("s2")),
        14 => union(source("s1").group("x"), source("s2").group("y")),
        15 => union(source("s1").group("x"), source("s2").group("x")),
        16 => vec![source("s1"), source("s2"), map("co", json!([0, {"from": 1, "port": 1}])), sink("sink", json!([2]))],
        17 => vec![
            source("src"),
            map("a", json!([0])),
            sink("k1", json!([1])),
            map("b", json!([0])),
            sink("k2", json!([3])).p(1),
        ],
        18 => vec![source("src"), win(0), sink("sink", json!([1])), sink("late", json!([{"from": 1, "output": 1}]))],
        19 => line(|b| b.with("max-parallelism", 64)),
        _ => vec![source("src"), map("a", json!([by("forward", 0)])).p(3), sink("sink", json!([1])).p(3)],
    }
}

#[test]
fn chains_edges_subtasks_and_slots_are_flinks() {
    for (number, expected) in (1..).zip(flink::PLANS) {
        let options = PlanOptions { cores: 2, chaining: number != 8, ..PlanOptions::default() };
        let graph = plan_with(&topology(number), &options).unwrap();
        let edges = graph.edges.iter().map(|it| format!("{} to {}", it.partitioning, graph.head(it.to).name));
        let edges = edges.collect::<Vec<_>>().join(", ");
        assert_eq!((&*chains(&graph), &*edges, graph.subtasks(), graph.slots()), expected, "topology {number}");
    }
}

#[test]
fn forward_cannot_change_parallelism() {
    let error = plan(&topology(20)).unwrap_err().to_string();
    assert!(error.contains(flink::REFUSAL) && error.contains("'a'"), "{error}");
}
