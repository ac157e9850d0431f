//! No released key, command, flag, route or name in an SDK goes away.

use std::collections::BTreeSet;
use std::{env, fs};

use serde_json::Value;

use crate::support::{Running, root, tidemill};

fn text(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// Other tests keep the manual's keys and routes in step with the code.
fn keys() -> Vec<String> {
    let manual = text("docs/configuration.md");
    let cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    cells.map(|(key, _)| format!("key {key}")).collect()
}

fn routes() -> Vec<String> {
    let document: Value = text("docs/openapi.json").parse().unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = paths.flat_map(|(path, item)| item.as_object().unwrap().keys().map(move |method| (path, method)));
    methods
        .filter(|(_, method)| *method != "parameters")
        .map(|(path, method)| format!("route {path} {method}"))
        .collect()
}

/// The command's flags, and those of its subcommands.
fn flags(command: &str) -> Vec<String> {
    let help = tidemill().args(command.split(' ').skip(1)).arg("-h").succeeds().stdout;
    let section = |heading: &'static str| {
        let lines = help.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty());
        // A description that goes on in the next line is indented further.
        lines.filter(|line| !line.starts_with("       ")).map(str::split_whitespace)
    };
    let own = section("Options:").flat_map(|words| words.take_while(|word| word.starts_with('-')).take(2));
    let own = own.map(|flag| flag.trim_end_matches([',', '.'])).filter(|flag| !matches!(*flag, "-h" | "--help"));
    let subcommands = section("Commands:").filter_map(|mut words| words.next()).filter(|name| *name != "help");
    let mut names = vec![format!("command {command}")];
    names.extend(own.map(|flag| format!("command {command} {flag}")));
    names.extend(subcommands.flat_map(|name| flags(&format!("{command} {name}"))));
    names
}

/// The words that stand between each `start` and the next `end`, but for the paths that lead to them.
fn exports(sdk: &str, path: &str, start: &str, end: char) -> Vec<String> {
    let source = text(path);
    let lists = source.split(start).skip(1).filter_map(|rest| Some(rest.split_once(end)?.0));
    let lists = lists.filter_map(|list| list.rsplit(['{', ':']).next());
    let words = lists.flat_map(|list| list.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    words.filter(|word| !word.is_empty()).map(|word| format!("{sdk} {word}")).collect()
}

/// With `UPDATE_MANUAL=1` it adds the new ones to the list, which is done for each release.
#[test]
fn every_released_name_is_still_there() {
    const RELEASED: &str = "tests/fixtures/released-names.txt";
    let kinds = [
        keys(),
        routes(),
        flags("tidemill"),
        exports("rust", "sdk/rust/tidemill/src/lib.rs", "\npub use ", ';'),
        exports("python", "sdk/python/tidemill/__init__.py", "__all__ = [", ']'),
        exports("typescript", "sdk/js/src/index.ts", "export ", '}'),
    ];
    let (present, released) = (BTreeSet::from_iter(kinds.concat()), text(RELEASED));
    let gone = Vec::from_iter(released.lines().filter(|&name| !present.contains(name)));
    assert!(gone.is_empty(), "users may rely on these: {gone:#?}");
    if env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(root().join(RELEASED), String::from_iter(present.into_iter().map(|name| name + "\n"))).unwrap();
    }
}
