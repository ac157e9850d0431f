//! Counts the words of some text.

use clap::Parser;
use tidemill::{EndOfInput, Env, Files, Print};

/// Gives word,count for each run of ASCII letters and digits, in lower case
#[derive(Parser)]
struct Args {
    /// A text file, or a folder of them
    #[arg(long)]
    input: String,
    /// A folder for the counts. Without it, they are printed
    #[arg(long)]
    output: Option<String>,
}

#[tidemill::main]
fn main(env: &Env, args: Args) {
    let counts = env
        .read(Files::text(args.input))
        .id("lines")
        .process(|mut line, context| {
            line.make_ascii_lowercase();
            for word in line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
                context.emit(word.to_owned());
            }
        })
        .name("words")
        .key_by(|word| word.clone())
        .window(EndOfInput)
        .count()
        .id("word-counts")
        .map(|word| (word.key, word.value));

    match args.output {
        Some(output) => counts.write(Files::csv(output)).id("counts"),
        None => counts.write(Print::csv()).id("counts"),
    };
}
