//! Twenty topologies, written with the Rust SDK: that they are planned as in Flink, and that records follow the plan.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::{Running, job, part_lines, run, tidemill};

#[path = "../conformance/plans.rs"]
mod flink;

const TOPOLOGIES: &str = "tests/jobs/topologies";

fn plan(options: &[&str], number: usize) -> Value {
    let mut command = tidemill();
    command.args(["plan", "--json"]).args(options).arg(job(TOPOLOGIES)).args(["--number", &number.to_string()]);
    serde_json::from_str::<Value>(&command.succeeds().stdout).unwrap()["jobs"][0].take()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn chains_edges_subtasks_and_slots_are_flinks() {
    for (number, (chains, edges, subtasks, slots)) in (1..).zip(flink::PLANS) {
        let plan = plan(&[], number);
        let planned_chains = plan["chains"].as_array().unwrap().iter().map(|chain| {
            let group = format!(" @{}", text(&chain["slot-sharing-group"])).replace(" @default", "");
            format!("[{}]x{}{group}", text(&chain["name"]), chain["parallelism"])
        });
        let planned_edges = plan["edges"].as_array().unwrap().iter().map(|edge| {
            let head = &plan["chains"][edge["to"].as_u64().unwrap() as usize]["operators"][0];
            format!("{} to {}", text(&edge["partitioning"]), text(&head["name"]))
        });
        assert_eq!(planned_chains.collect::<Vec<_>>().join(" "), chains, "topology {number}");
        assert_eq!(planned_edges.collect::<Vec<_>>().join(", "), edges, "topology {number}");
        assert_eq!((&plan["subtasks"], &plan["slots"]), (&subtasks.into(), &slots.into()), "topology {number}");
    }
    tidemill().arg("plan").arg(job(TOPOLOGIES)).args(["--number", "20"]).fails_with(&[flink::REFUSAL]);
}

#[test]
fn the_configuration_can_turn_chaining_off_as_a_job_can() {
    assert_eq!(plan(&["-Dpipeline.operator-chaining.enabled=false"], 5), plan(&[], 8));
}

/// A record's number, then the subtask of each operator that it passed.
type Route = Vec<u32>;

struct Delivered {
    number: usize,
    output: TempDir,
}

impl Delivered {
    fn by(number: usize) -> Self {
        let output = tempdir().unwrap();
        run(&[], TOPOLOGIES).args(["--number", &number.to_string(), "--output"]).arg(output.path()).succeeds();
        Self { number, output }
    }

    /// Checks that the sink got exactly these numbers, each through these operators.
    fn routes(&self, sink: &str, numbers: impl Iterator<Item = u32>, operators: &[&str]) -> Vec<Route> {
        let route = |line: &String| {
            let words: Vec<_> = line.split(' ').collect();
            let names: Vec<_> =
                words.iter().map(|word| word.trim_end_matches(|it: char| it.is_ascii_digit())).collect();
            assert_eq!(names[1..], *operators, "topology {}: {line}", self.number);
            words.iter().zip(names).map(|(word, name)| word[name.len()..].parse().unwrap()).collect()
        };
        let mut routes: Vec<Route> = part_lines(self.output.path().join(sink)).iter().map(route).collect();
        routes.sort();
        assert!(routes.iter().map(|route| route[0]).eq(numbers), "topology {}: {routes:?}", self.number);
        routes
    }
}

fn distinct<T: Ord>(routes: &[Route], part: impl Fn(&Route) -> T) -> usize {
    routes.iter().map(part).collect::<BTreeSet<_>>().len()
}

#[test]
fn forward_edges_and_chains_keep_a_record_in_its_subtask() {
    for number in [5, 6, 7, 8, 9, 19] {
        let routes = Delivered::by(number).routes("sink", 0..24, &["a", "b"]);
        assert!(routes.iter().all(|route| route[1..] == [route[0] % 2; 2]), "topology {number}: {routes:?}");
    }
}

#[test]
fn a_hash_edge_sends_each_key_to_one_subtask() {
    let mapped = &["map", "win"][..];
    for (number, operators) in
        [(1, mapped), (2, mapped), (3, mapped), (4, &["win"]), (10, &["a", "win"]), (18, &["win"])]
    {
        let routes = Delivered::by(number).routes("sink", 0..24, operators);
        let window = operators.len();
        assert_eq!(distinct(&routes, |route| (route[0] % 8, route[window])), 8, "topology {number}: {routes:?}");
        assert_eq!(distinct(&routes, |route| route[window]) == 1, number == 4, "topology {number}: {routes:?}");
    }
}

#[test]
fn a_rebalance_gives_every_subtask_its_share() {
    let routes = Delivered::by(11).routes("sink", 0..24, &["a", "b"]);
    let shares = [0, 1, 2, 3].map(|subtask| routes.iter().filter(|route| route[1..] == [subtask; 2]).count());
    assert_eq!(shares, [6; 4]);
}

#[test]
fn rescale_stays_near_broadcast_copies_and_global_gathers() {
    let delivered = Delivered::by(12);
    let routes = delivered.routes("sink", (0..24).flat_map(|number| [number; 4]), &["a", "b", "c"]);
    assert!(routes.iter().all(|route| route[2] / 2 == route[1]), "{routes:?}");
    assert_eq!(distinct(&routes, |route| route[2]), 4, "{routes:?}");
    assert_eq!(distinct(&routes, |route| (route[0], route[3])), 24 * 4, "{routes:?}");
    assert_eq!(fs::read_dir(delivered.output.path().join("sink")).unwrap().count(), 1);
}

#[test]
fn each_input_of_a_union_has_its_own_partitioning() {
    for number in [13, 14, 15] {
        let routes = Delivered::by(number).routes("sink", (0..24).chain(100..124), &["a"]);
        assert!(routes[..24].iter().all(|route| route[1] == route[0] % 2), "topology {number}: {routes:?}");
        assert_eq!(distinct(&routes[24..], |route| route[1]), 2, "topology {number}: {routes:?}");
    }
}

#[test]
fn connected_streams_arrive_on_their_own_ports() {
    let mut expected: Vec<_> = (0..24).flat_map(|n| [format!("{n} left"), format!("{} right", n + 100)]).collect();
    expected.sort();
    assert_eq!(part_lines(Delivered::by(16).output.path().join("sink")), expected);
}

#[test]
fn each_branch_gets_all_records_and_a_side_output_only_its_own() {
    let delivered = Delivered::by(17);
    delivered.routes("k1", 0..24, &["a"]);
    delivered.routes("k2", 0..24, &["b"]);
    Delivered::by(18).routes("late", 0..0, &[]);
}
