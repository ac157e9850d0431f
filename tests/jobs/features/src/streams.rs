use serde::{Deserialize, Serialize};
use tidemill::{Aggregate, Context, EndOfInput, Env, Function, OperatorState, SideOutput};

pub fn operators(env: &Env) {
    const ODD: SideOutput<String> = SideOutput::new("odd");
    const UNREAD: SideOutput<u8> = SideOutput::new("unread");
    let numbers = env.from_iter(1..=4_u32);
    let even = numbers.process(|number, context| {
        context.emit_to(UNREAD, 0);
        if number % 2 == 0 { context.emit(number) } else { context.emit_to(ODD, format!("odd {number}")) }
    });
    let words = env.from_iter(["a".to_owned(), "b".to_owned()]);
    let both = even.connect(&words).map(|number| format!("left {number}"), |word| format!("right {word}"));
    let sums = numbers.key_by(|number| number % 2).reduce(|sum, number| *sum += number).map(|sum| format!("sum {sum}"));
    let twice = numbers.filter(|&number| number > 3).flat_map(|number| [number; 2]);
    let halves = twice.filter_map(|number| number.checked_div(2).map(|half| format!("half {half}")));
    both.union(&even.side_output(ODD)).union(&sums).union(&halves).print();
}

/// A sink that commits in two phases.
struct Batches {
    open: Vec<u32>,
    prepared: OperatorState<(u64, Vec<u32>)>,
}

impl Function for Batches {
    type In = u32;
    type Out = String;

    fn on_record(&mut self, number: u32, _: &Context<String>) {
        self.open.push(number);
    }

    fn on_end(&mut self, context: &Context<String>) {
        context.emit(format!("ended in subtask {} of {}", context.subtask(), context.parallelism()));
    }

    fn on_checkpoint(&mut self, id: u64, _: &Context<String>) {
        self.prepared.push((id, std::mem::take(&mut self.open)));
    }

    fn on_commit(&mut self, id: u64) {
        let done = self.prepared.update(|batches| batches.extract_if(.., |batch| batch.0 <= id).collect::<Vec<_>>());
        done.into_iter().flat_map(|batch| batch.1).for_each(|number| println!("committed {number}"));
    }
}

pub fn hooks(env: &Env) {
    env.from_iter(1..=3).apply(|states| Batches { open: Vec::new(), prepared: states.list("prepared") }).print();
}

pub fn two_jobs(env: &Env) {
    env.new_job("one").from_iter([1]).print();
    env.new_job("two").from_iter([2]).print();
}

pub fn end_of_input(env: &Env) {
    let numbers = env.from_iter(0..10_000_u64).key_by(|number| (number % 2 == 0, None::<String>));
    numbers.window(EndOfInput).count().map(|all| format!("count {:?} {}", all.key, all.value)).print();
    let greatest = numbers.window(EndOfInput).reduce(|most, number| *most = number.max(*most));
    greatest.map(|all| format!("max {} from {} to {}", all.value, all.start, all.end)).print();
}

/// Takes 64 KiB in the combiner, and nothing once it has been sent.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bulky {
    rows: u64,
    #[serde(skip)]
    ballast: Vec<u8>,
}

impl Aggregate<u32> for Bulky {
    const ANY_ORDER: bool = true;

    fn add(&mut self, _: &u32) {
        self.rows += 1;
        self.ballast.resize(64 << 10, 1);
    }

    fn merge(&mut self, later: Self) {
        self.rows += later.rows;
    }
}

pub fn large_partials(env: &Env) {
    let by_number = env.from_iter(0..8192).key_by(|&number| number).window(EndOfInput).aggregate::<Bulky>();
    let by_rows = by_number.key_by(|window| window.value.rows).window(EndOfInput).count();
    by_rows.map(|keys| format!("{} keys with {} row", keys.value, keys.key)).print();
}
