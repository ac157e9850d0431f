use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use tidemill::{EndOfInput, Env, SideOutput};

pub fn unstable_plan(env: &Env) {
    env.from_iter(0..3).name(format!("numbers-{}", RandomState::new().hash_one(0))).print();
}

pub fn panic(env: &Env, after_emitting: bool) {
    env.from_iter(0..3)
        .process(move |number, context| {
            context.emit(number);
            assert!(!after_emitting, "first gave up");
        })
        .name("first")
        .parallelism(1)
        .for_each(move |_| assert!(after_emitting, "second gave up"))
        .name("second")
        .parallelism(1);
}

pub fn unknown_side_output(env: &Env) {
    env.from_iter(0..3).map(|number| number + 1).side_output(SideOutput::<u8>::new("late")).print();
}

pub fn impossible_allocation(env: &Env) {
    env.from_iter(0..3).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(isize::MAX as usize)))).name("greedy");
}

/// Turns one record into 500 MB, and counts them after a shuffle.
pub fn flood(env: &Env) {
    env.from_iter([()])
        .flat_map(|()| std::iter::repeat_n("x".repeat(10_000), 50_000))
        .rebalance()
        .filter(|text| !text.is_empty())
        .key_by(String::len)
        .window(EndOfInput)
        .count()
        .map(|lengths| format!("{} of {} bytes", lengths.value, lengths.key))
        .print();
}
