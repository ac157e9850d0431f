//! What jobs do with state: expiry, timers, operator state and broadcast state, across stops and rescaling.

pub mod everything;
mod fraud;
mod large;
pub mod partials;

use std::ops::Range;
use std::time::Duration;

use crate::examples::{Language, assert_same, in_every_language};
use crate::stateful::{HASHMAP, ROCKSDB, entries, joined, listing, scenario};
use crate::support::Running;

in_every_language!(
    state_expires_in_event_time_at_any_batch_size,
    state_expires_in_processing_time_across_a_restore,
    a_ttl_can_be_turned_on_for_existing_state,
    one_off_keys_leave_nothing_in_the_checkpoint,
    timers_fire_once_across_a_restore,
    a_source_and_a_sink_in_the_job_go_on_after_rescaling
);

/// What the `ttl` scenario prints for these numbers. `lives(written, number)` says whether a write is still seen.
fn ttl_model(numbers: Range<i64>, lives: impl Fn(i64, i64) -> bool) -> Vec<String> {
    let line = |number: i64| {
        let writes = || (number % 3..number.min(30)).step_by(3);
        let alive = |written: &i64| lives(*written, number);
        let [even, odd] = [0, 1].map(|rest| writes().filter(|it| it % 2 == rest).last().filter(alive));
        let (value, list) = (joined(writes().last().filter(alive)), joined(writes().filter(alive)));
        format!("{number} value={value} list={list} map={} entry={}", joined(even.into_iter().chain(odd)), joined(even))
    };
    numbers.map(line).collect()
}

/// The watermark before a number is that number less two.
fn lives_for(ttl: i64) -> impl Fn(i64, i64) -> bool {
    move |written, number| written + ttl > number - 2
}

fn state_expires_in_event_time_at_any_batch_size(language: Language) {
    let job = scenario(language, "ttl").args("--ttl-in event --millis 10");
    let expected = ttl_model(0..60, lives_for(10));
    assert!(expected.contains(&"36 value=27 list=27 map=27 entry=".to_owned()));
    for (batch, parallelism, backend) in [(1, 1, ROCKSDB), (7, 2, HASHMAP), (1024, 1, HASHMAP)] {
        let options = format!("-D execution.batch-size={batch} -p {parallelism} {backend}");
        assert_same(&expected, &job.options(&options).finish(), &options);
    }
    let first = job.options("-p 1").stop_at(32);
    let rest = job.options("-p 2").options(ROCKSDB).from(&first.savepoint).finish();
    assert_same(&expected, &[first.printed, rest].concat(), "across a restore");
}

fn state_expires_in_processing_time_across_a_restore(language: Language) {
    let job = scenario(language, "ttl").options("-p 1").args("--ttl-in processing");
    let first = job.stop_at(30);
    assert_same(&ttl_model(0..30, |_, _| true), &first.printed, "before the stop");
    std::thread::sleep(Duration::from_millis(500));
    for backend in [HASHMAP, ROCKSDB] {
        let restored = job.options(backend).from(&first.savepoint);
        assert_same(&ttl_model(30..60, |_, _| true), &restored.finish(), "within an hour");
        assert_same(&ttl_model(30..60, |_, _| false), &restored.args("--millis 500").finish(), "after half a second");
    }
}

fn a_ttl_can_be_turned_on_for_existing_state(language: Language) {
    let job = scenario(language, "ttl").options("-p 2");
    let first = job.stop_at(30);
    let restored = job.from(&first.savepoint);
    // It starts at the savepoint's watermark.
    let expected = ttl_model(30..60, |_, number| lives_for(10)(28, number));
    for backend in [HASHMAP, ROCKSDB] {
        assert_same(&expected, &restored.options(backend).args("--ttl-in event --millis 10").finish(), backend);
    }
    assert_same(&ttl_model(30..60, |_, _| true), &restored.args("--ttl-in processing").finish(), "processing time");

    let drained = job.pause_at(30, 1).stop("-d");
    let mut plan = job.args("--ttl-in event").from(&drained.savepoint).command("plan");
    plan.fails_with(&["operator 'expiring'", "no watermark"]);
}

fn one_off_keys_leave_nothing_in_the_checkpoint(language: Language) {
    const KEYS: u64 = 4000;
    let numbers: String = (0..KEYS).map(|number| format!("{number}\n")).collect();
    for (backend, ttl) in [(HASHMAP, "event"), (ROCKSDB, "event"), (ROCKSDB, "processing --millis 300")] {
        let job = scenario(language, "fleeting").options("-p 2").options(backend).args(&format!("--ttl-in {ttl}"));
        let mut live = job.start();
        live.feed(&numbers);
        let full = live.until("the keys are in a checkpoint", |live| {
            // In processing time they may be gone before a checkpoint sees them, but the last window stays open.
            let wanted = if ttl == "event" { &["value", "list", "map", "aggregate", "row"][..] } else { &[] };
            let listing = live.checkpoint();
            let all_read = listing["operators"].as_array().unwrap().iter().any(|it| it["watermark"] == KEYS - 2);
            (all_read && wanted.iter().all(|kind| entries(&listing, kind) == KEYS)).then_some(listing)
        });
        assert!(ttl != "event" || full["bytes"].as_u64().unwrap() > 100 * KEYS, "{full:#}");
        live.feed("100000000\n");
        let mut tries = 0;
        let emptied = live.until("the keys have left", |live| {
            let listing = live.checkpoint();
            let gone = ["value", "list", "map", "aggregate", "row"].iter().all(|kind| entries(&listing, kind) <= 1);
            tries += u32::from(gone);
            assert!(tries < 20, "{backend}, {ttl}: the keys have left, but not their files: {listing:#}");
            (listing["bytes"].as_u64().unwrap() < KEYS).then_some(listing)
        });
        assert_eq!(entries(&emptied, "row"), 1, "the window that is still open");
        live.finish();
    }
}

fn timers_fire_once_across_a_restore(language: Language) {
    let expected: Vec<_> = (0..40).flat_map(|key| [format!("event {key}"), format!("processing {key}")]).collect();
    // The odd keys' timers must still be waiting at the stop, however slow the machine.
    let stop_within = |millis: u64| {
        let job = scenario(language, "timers").args(&format!("--millis {millis}"));
        let first = job.options("-p 2").stop_at(40);
        let held = listing(&first.savepoint);
        assert_eq!(entries(&held, "event-timer"), 16);
        (entries(&held, "processing-timer") >= 20).then_some((job, first))
    };
    let (job, first) = [1000, 5000, 30_000].into_iter().find_map(stop_within).unwrap();
    for options in [format!("-p 3 {HASHMAP}"), format!("-p 1 {ROCKSDB}")] {
        // No record follows, so no key comes again.
        let mut live = job.options(&options).from(&first.savepoint).pause_at(40, 1);
        live.until("the processing-time timers have fired", |live| {
            let printed = [first.printed.clone(), live.printed()].concat();
            (printed.iter().filter(|line| line.starts_with("processing")).count() >= 40).then_some(())
        });
        let rest = live.stop("-d");
        assert_same(&expected, &[first.printed.clone(), rest.printed].concat(), &options);
        let held = listing(&rest.savepoint);
        assert_eq!(entries(&held, "event-timer") + entries(&held, "processing-timer"), 0);
    }
}

fn a_source_and_a_sink_in_the_job_go_on_after_rescaling(language: Language) {
    let committed = |numbers: Range<i64>| numbers.map(|number| format!("committed {number}")).collect::<Vec<_>>();
    let job = scenario(language, "hooks").args("--splits 4");
    let live = job.options("-p 2").pause_at(20, 4);
    assert_same(&[], &live.printed(), "before any checkpoint");
    let first = live.stop("");
    assert_same(&committed(0..20), &first.printed, "at the stop");

    // A sink cannot know whether what its snapshot holds was committed, so it is told again.
    let mut live = job.options("-p 3").from(&first.savepoint).pause_at(40, 4);
    live.checkpoint();
    live.until("the checkpoint is committed", |live| (live.printed().len() >= 40).then_some(()));
    let second = live.stop("");
    assert_same(&committed(0..40), &second.printed, "at three subtasks");
    assert_same(&committed(40..60), &job.options("-p 1").from(&second.savepoint).finish(), "at one subtask");
}
