//! The steps that save and restore a job, sent by hand.

use serde_json::{Value, json};

use super::frame::{self, BlobsBuffer, Columns};
use super::host::{EMITTED, REPORTED};
use super::input::op;
use super::report::Entry;
use super::task::Task;
use crate::codec::{flight, key, stored};
use crate::*;

/// `op`, `port`, `cell`, `time`, and the blob that `value` names.
type Step = (u8, u8, u32, i64, Vec<u8>);

/// `op`, `port`, `cell`, `time`, and the value read as MessagePack.
type Reported = (u8, u8, u32, i64, Value);

/// A task that runs one operator, whose main output leads to the next.
struct Subject(Task, u32);

impl Subject {
    fn open(operator: u32, mut output: Value, describe: impl FnOnce(&Env)) -> Self {
        let env = Env::new();
        describe(&env);
        (output["operator"], output["input"]) = (json!(operator + 1), json!(0));
        let task = json!({"job": 0, "subtask": 0, "parallelism": 1, "operators": [operator], "outputs": [output],
            "batch-records": 8, "combiner-entries": 8, "held-bytes": 1});
        Self(Task::open(&env, &task.to_string()), operator)
    }

    fn run(&self, now: i64, steps: &[Step]) {
        let mut columns = vec![Vec::new(); 14];
        let (mut blobs, mut keys) = (BlobsBuffer::default(), BlobsBuffer::default());
        columns[0] = [now, i64::MIN, -1].map(i64::to_le_bytes).concat();
        for ((op, port, cell, time, blob), place) in steps.iter().zip(0_u32..) {
            let numbers: [&[u8]; 6] =
                [&[*op], &[*port], &cell.to_le_bytes(), &place.to_le_bytes(), &[0; 4], &time.to_le_bytes()];
            columns[2..].iter_mut().zip(numbers).for_each(|(column, number)| column.extend(number));
            blobs.push(|bytes| bytes.extend(blob));
        }
        keys.push(|bytes| key::encode(&(), bytes));
        let BlobsBuffer { ends, bytes } = blobs;
        columns[8..].clone_from_slice(&[ends.clone(), bytes.clone(), keys.ends, keys.bytes, ends, bytes]);
        columns.push([0_i64, 10].map(i64::to_le_bytes).concat());
        let mut input = Vec::new();
        frame::pack(&mut input, &mut columns.iter_mut().collect::<Vec<_>>());
        self.0.process(self.1, &input);
    }
}

fn reported() -> Vec<Reported> {
    let mut entries = Vec::new();
    for frame in REPORTED.take() {
        let mut columns = Columns::of(&frame);
        let (ops, ports, cells, times) = (columns.bytes(), columns.bytes(), columns.places(), columns.words());
        let (_, values) = (columns.blobs(), columns.blobs());
        let value = |bytes: &[u8]| if bytes.is_empty() { Value::Null } else { stored::decode(bytes) };
        entries.extend((0..ops.len()).map(|n| (ops[n], ports[n], cells.get(n), times.get(n), value(values.get(n)))));
    }
    entries
}

fn emitted<T>(decode: impl Fn(&[u8]) -> T) -> Vec<T> {
    let read = |frame: Vec<u8>| {
        let values = Columns::of(&frame).blobs();
        (0..values.len()).map(|place| decode(values.get(place))).collect::<Vec<_>>()
    };
    EMITTED.take().into_iter().flat_map(read).collect()
}

fn printed() -> Vec<Value> {
    emitted(stored::decode_json)
}

fn record(port: u8, cell: u32, time: i64, value: i64) -> Step {
    let mut bytes = Vec::new();
    flight::Encoder::new().encode(&value, &mut bytes);
    (op::RECORD, port, cell, time, bytes)
}

fn saved(value: Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    stored::encode(&value, &mut bytes);
    bytes
}

fn bare(op: u8, port: u8, cell: u32, time: i64) -> Step {
    (op, port, cell, time, Vec::new())
}

/// Sums each key's numbers, each times the broadcast factor.
struct Weighted(BroadcastState<String, i64>, ValueState<i64>);

impl BroadcastProcess for Weighted {
    type Key = ();
    type In = i64;
    type Broadcast = i64;
    type Out = Option<i64>;

    fn on_record(&mut self, number: i64, context: &KeyedContext<(), Option<i64>>) {
        self.1.update(|sum| *sum += number * self.0.get("factor").map_or(1, |factor| *factor));
        context.emit(self.1.get());
    }

    fn on_broadcast(&mut self, factor: i64, _: &BroadcastContext<Option<i64>>) {
        self.0.insert("factor".into(), factor);
    }
}

fn weighted() -> Subject {
    Subject::open(1, json!({}), |env| {
        let (numbers, ttl) = (env.from_iter([0]), Ttl::processing_time(Millis(100)));
        let both = numbers.key_by(|_| ()).connect_broadcast(&numbers);
        both.process(|states| Weighted(states.broadcast("factors"), states.with_ttl(ttl).value("sum"))).print();
    })
}

#[test]
fn a_value_is_loaded_saved_and_evicted_with_its_time_of_writing() {
    let subject = weighted();
    subject.run(50, &[(op::LOAD, 1, 3, 7, saved(json!(40))), bare(op::SAVE, 0, 3, 0), record(0, 3, 0, 2)]);
    assert_eq!(reported(), [(Entry::Value as u8, 1, 3, 7, json!(40))]);
    subject.run(60, &[record(0, 3, 0, 1), bare(op::SAVE, 1, 3, 0), bare(op::SAVE, 0, 3, 0)]);
    assert_eq!(reported(), [(Entry::Value as u8, 1, 3, 60, json!(43))]);
    assert_eq!(printed(), [42, 43]);
}

#[test]
fn a_sweep_releases_a_cell_once_its_value_has_expired() {
    let subject = weighted();
    subject.run(0, &[record(0, 5, 0, 1)]);
    subject.run(99, &[bare(op::SWEEP, 0, 5, 0)]);
    assert_eq!(reported(), []);
    subject.run(100, &[bare(op::SWEEP, 0, 5, 0), bare(op::SWEEP, 0, 5, 0)]);
    assert_eq!(reported(), [(Entry::Release as u8, 0, 5, 0, Value::Null)]);
}

#[test]
fn broadcast_state_is_restored_and_checkpointed_as_pairs() {
    let subject = weighted();
    let restore = (op::RESTORE, 0, 1, 0, saved(json!(["factor", 10])));
    subject.run(0, &[restore, record(0, 0, 0, 2), record(1, 0, 0, 3), bare(op::CHECKPOINT, 0, 0, 1)]);
    assert_eq!(printed(), [20]);
    assert_eq!(reported(), [(Entry::State as u8, 0, 1, 0, json!(["factor", 3]))]);
}

#[test]
fn operator_state_is_restored_and_saved_after_the_function_is_told() {
    struct Log(OperatorState<u64>);
    impl Function for Log {
        type In = i64;
        type Out = ();

        fn on_record(&mut self, _: i64, _: &Context<()>) {}

        fn on_checkpoint(&mut self, id: u64, _: &Context<()>) {
            self.0.push(id);
        }
    }
    let subject =
        Subject::open(1, json!({}), |env| _ = env.from_iter([0]).apply(|states| Log(states.list("ids"))).print());
    subject.run(0, &[(op::RESTORE, 0, 1, 0, saved(json!(4))), bare(op::CHECKPOINT, 0, 0, 5)]);
    assert_eq!(reported(), [4, 5].map(|id| (Entry::State as u8, 0, 1, 0, json!(id))));
}

#[test]
fn an_aggregate_is_loaded_added_to_and_evicted() {
    let subject = Subject::open(1, json!({}), |env| {
        env.from_iter([0_i64]).key_by(|_| ()).window(Tumbling::of(Millis(10))).count().print();
    });
    let steps = [(op::LOAD, 0, 2, 0, saved(json!(6))), record(0, 2, 0, 0), bare(op::FIRE, 0, 2, 9)];
    subject.run(0, &steps);
    assert_eq!(printed()[0]["value"], 7);
    subject.run(0, &[bare(op::SAVE, 1, 2, 0), bare(op::SAVE, 0, 2, 0)]);
    assert_eq!(reported(), [(Entry::Value as u8, 0, 2, i64::MIN, json!(7))]);
}

#[test]
fn the_combiner_passes_on_rows_at_its_floor_and_if_small_is_emptied_by_a_checkpoint() {
    let subject = Subject::open(1, json!({"combine": true, "floor": 9}), |env| {
        env.from_iter([0_i64]).map(|number| number).key_by(|_| ()).window(Tumbling::of(Millis(10))).count();
    });
    let partial_counts = || emitted(|bytes| flight::is_partial(bytes).then(|| flight::decode::<u64>(bytes)));
    subject.run(0, &[record(0, 0, 9, 0), record(0, 0, 10, 0), record(0, 0, 19, 0)]);
    assert_eq!(partial_counts(), [None]);
    subject.run(0, &[bare(op::CHECKPOINT, 0, 0, 1)]);
    assert_eq!(partial_counts(), [Some(2)]);
}

#[test]
fn an_iterator_resumes_from_a_restored_position() {
    let subject = Subject::open(0, json!({}), |env| _ = env.from_iter(10..20).print());
    subject.run(0, &[(op::POLL, 0, 2, 0, b"7".to_vec())]);
    assert_eq!(printed(), [17, 18]);
}

/// Keeps positive numbers, shows them at a zero, and drops them at a negative one.
struct Buffer(ListState<i64>);

impl KeyedProcess for Buffer {
    type Key = ();
    type In = i64;
    type Out = Vec<i64>;

    fn on_record(&mut self, number: i64, context: &KeyedContext<(), Vec<i64>>) {
        match number {
            0 => context.emit(self.0.iter().rev().collect()),
            ..0 => self.0.clear(),
            _ => self.0.push(number),
        }
    }
}

#[test]
fn a_lists_newest_elements_reach_the_host_only_when_it_asks() {
    let subject = Subject::open(1, json!({}), |env| {
        env.from_iter([1_i64]).key_by(|_| ()).process(|states| Buffer(states.list("buffer"))).print();
    });
    let entries = |wanted: &[(Entry, u32, Value)]| {
        Vec::from_iter(wanted.iter().map(|(entry, cell, value)| (*entry as u8, *cell, value.clone())))
    };
    let reported = || Vec::from_iter(reported().into_iter().map(|(op, _, cell, _, value)| (op, cell, value)));

    subject.run(0, &[-1, 5, -1, 6, 7, 0].map(|number| record(0, 3, 0, number)));
    assert_eq!(printed(), [json!([7, 6])]);
    assert_eq!(reported(), entries(&[(Entry::Clear, 3, Value::Null), (Entry::Holding, 0, Value::Null)]));

    subject.run(0, &[bare(op::FLUSH, 0, 0, 0)]);
    let flushed = [(Entry::Append, 3, json!(6)), (Entry::Append, 3, json!(7)), (Entry::Release, 3, Value::Null)];
    assert_eq!(reported(), entries(&flushed));

    // The cell may now be another key's, whose list the host has.
    subject.run(0, &[record(0, 3, 0, -1)]);
    assert_eq!(reported(), entries(&[(Entry::Clear, 3, Value::Null), (Entry::Release, 3, Value::Null)]));
}
