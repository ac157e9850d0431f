//! Twenty small topologies whose chains, edges and slots in Apache Flink are known.
//!
//! `src` and `s1` emit the numbers 0 to 23, and `s2` 100 to 123. A source of parallelism `p` has `p` splits, and its
//! `n`th number is in split `n % p`. Every later operator adds its name and subtask to the record, as in `7 a0 b1`.
//! `win` is keyed by the number modulo 8, and passes its rows on at the end of the input.

use clap::Parser;
use tidemill::{Context, EndOfInput, Env, Files, Next, SideOutput, Sink, Source, Stream};

#[derive(Parser)]
struct Args {
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=20))]
    number: u8,
    /// Each sink writes to the folder of its name in this one. Without it, they print
    #[arg(long)]
    output: Option<String>,
}

type Lines = Stream<String>;

const LATE: SideOutput<String> = SideOutput::new("late");

struct Numbers {
    first: u32,
    splits: u32,
}

impl Source for Numbers {
    type Out = String;
    type Split = u32;

    fn splits(&self) -> Vec<u32> {
        (0..self.splits).collect()
    }

    fn next(&mut self, place: &mut u32) -> Next<String> {
        let taken = std::mem::replace(place, *place + self.splits);
        if taken < 24 { Next::Record((self.first + taken).to_string()) } else { Next::End }
    }
}

fn sign(line: &str, name: &str, context: &Context<String>) {
    context.emit(format!("{line} {name}{}", context.subtask()));
}

trait Steps {
    fn then(&self, name: &'static str, parallelism: u32) -> Lines;

    fn win(&self, parallelism: u32) -> Lines;
}

impl Steps for Lines {
    fn then(&self, name: &'static str, parallelism: u32) -> Lines {
        self.process(move |line, context| sign(&line, name, context)).name(name).parallelism(parallelism)
    }

    fn win(&self, parallelism: u32) -> Lines {
        self.key_by(|line| line.split(' ').next().and_then(|number| number.parse::<u32>().ok()).map(|n| n % 8))
            .window(EndOfInput)
            .late_to(LATE)
            .process(|_, _, lines, context| lines.for_each(|line| sign(&line, "win", context)))
            .name("win")
            .parallelism(parallelism)
    }
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let source = |name: &str, splits| {
        env.source(Numbers { first: if name == "s2" { 100 } else { 0 }, splits }).name(name).parallelism(splits)
    };
    let end = |lines: Lines, name: &str, parallelism| -> Sink {
        let to_folder = args.output.as_ref().map(|output| lines.write(Files::text(format!("{output}/{name}"))));
        to_folder.unwrap_or_else(|| lines.print()).name(name).parallelism(parallelism)
    };
    let src = |parallelism| source("src", parallelism);
    let sink = |lines, parallelism| end(lines, "sink", parallelism);
    let b = || src(2).then("a", 2).then("b", 2);
    let grouped = |first: &str, second: &str| {
        source("s1", 2).slot_sharing_group(first).union(&source("s2", 1).slot_sharing_group(second))
    };
    match args.number {
        1 => sink(src(2).then("map", 2).win(2), 1),
        2 => sink(src(6).then("map", 6).win(6), 1),
        3 => sink(src(2).then("map", 2).win(2), 2),
        4 => sink(src(1).win(1), 1),
        5 => sink(b(), 2),
        6 => sink(b().disable_chaining(), 2),
        7 => sink(b().start_new_chain(), 2),
        8 => {
            env.disable_chaining();
            sink(b(), 2)
        }
        9 => sink(b().slot_sharing_group("x"), 2),
        10 => sink(src(2).then("a", 3).slot_sharing_group("x").win(4), 1).slot_sharing_group("default"),
        11 => sink(src(1).then("a", 4).then("b", 4), 2),
        12 => sink(src(2).rebalance().then("a", 2).rescale().then("b", 4).broadcast().then("c", 4).global(), 4),
        13 => sink(source("s1", 2).union(&source("s2", 1)).then("a", 2), 2),
        14 => sink(grouped("x", "y").then("a", 2), 2),
        15 => sink(grouped("x", "x").then("a", 2), 2),
        16 => {
            let both = source("s1", 2).connect(&source("s2", 2));
            sink(both.map(|line| line + " left", |line| line + " right").name("co").parallelism(2), 2)
        }
        17 => {
            let numbers = src(2);
            end(numbers.then("a", 2), "k1", 2);
            end(numbers.then("b", 2), "k2", 1)
        }
        18 => {
            let windows = src(2).win(2);
            sink(windows.clone(), 2);
            end(windows.side_output(LATE), "late", 2)
        }
        19 => sink(b().max_parallelism(64), 2),
        _ => sink(src(2).forward().then("a", 3), 3),
    };
}
