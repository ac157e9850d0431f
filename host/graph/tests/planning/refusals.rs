use super::*;

/// Checks that the last of `src`, `time` and these operators is refused, by name.
#[track_caller]
fn refused(operators: &[Value], cause: &str) {
    let operators = [&[source("src"), clock(0)], operators].concat();
    let error = plan(&operators).unwrap_err().to_string();
    let name = format!("operator '{}'", operators.last().unwrap()["name"].as_str().unwrap());
    assert!(error.contains(&name) && error.contains(cause), "{error}");
}

fn process(inputs: Value, process: Value) -> Value {
    operator("keyed", inputs, json!({"process": process}))
}

fn state(name: &str) -> Value {
    json!({"name": name, "kind": "value", "codec": "json"})
}

fn join(inputs: Value, lower: i64) -> Value {
    let join = json!({"lower": lower, "upper": 0, "rows": [{"codec": "json"}, {"codec": "json"}]});
    operator("join", inputs, json!({"interval-join": join}))
}

#[test]
fn documents() {
    let error = |text: &str| Plan::parse(text).unwrap_err().to_string();
    assert!(error(r#"{"version": 7, "new": 1}"#).contains("version 7, and this Tidemill reads version 1"));
    assert!(error("").contains("malformed"));
    assert!(error(&"[".repeat(100_000)).contains("malformed"));
    assert!(error(&" ".repeat(17 << 20)).contains("at most 16 MiB"));
    assert!(error(r#"{"version": 1, "sdk": {"language": "", "version": ""}, "jobs": []}"#).contains("no job"));

    let error = |operators: &[Value]| plan(operators).unwrap_err().to_string();
    assert!(error(&[]).contains("no operators"));
    assert!(error(&vec![source("src"); 1001]).contains("at most 1000"));
    assert!(error(&[source(&"x".repeat(300))]).contains("300 bytes"));
    let stdin = source("src").with("kind/source/connector", json!({"stdin": {}}));
    assert!(error(&[stdin.clone(), stdin.clone()]).contains("standard input 2 times"));
    refused(&[stdin.p(2)], "only one subtask");
}

#[test]
fn inputs() {
    let second = |partitioning| by(partitioning, 1).with("port", 1);
    refused(&[map("a", json!([2]))], "does not come before it");
    refused(&[map("a", json!([]))], "no input on port 0");
    refused(&[map("a", json!([{"from": 0, "output": 1}]))], "last output is 0");
    refused(&[map("a", json!([0, {"from": 0, "port": 2}]))], "last port is 1");
    refused(&[sink("k", json!([0, {"from": 0, "port": 1}]))], "last port is 0");
    refused(&[sink("k", json!([0])), map("a", json!([2]))], "which is a sink");
    refused(&[source("s").with("inputs", json!([{"from": 0}]))], "cannot have inputs");
    refused(&[map("a", json!([by("hash", 0)]))], "has no keys");
    refused(&[process(json!([1]), json!({}))], "Key that stream");
    refused(&[process(json!([by("hash", 1), second("hash"), second("broadcast")]), json!({}))], "mixes");
    refused(&[join(json!([by("hash", 1)]), 0)], "no input on port 1");
    refused(&[join(json!([by("hash", 1), second("broadcast")]), 0)], "Key that stream");
    refused(&[join(json!([by("hash", 1), second("hash")]), 1)], "above its upper bound");
}

#[test]
fn numbers() {
    refused(&[window(1, json!({"tumbling": {"size": 0}}))], "a size of 0");
    refused(&[window(1, json!({"sliding": {"size": 5, "slide": -1}}))], "a slide of -1");
    refused(&[window(1, json!({"sliding": {"size": 20_001, "slide": 2}}))], "10001 windows");
    refused(&[window(1, json!({"session": {"gap": 0}}))], "a gap of 0");
    refused(&[window(1, json!({"session": {"gap": 1}})).with("kind/window/lateness", -1)], "lateness of -1");
    refused(&[window(1, json!({"count": {"size": 2, "slide": 2}})).with("kind/window/lateness", 1)], "no row is late");
    refused(&[clock(0).with("kind/event-time/lag", -1)], "a lag of -1");
    refused(&[source("s").with("kind/source/rate", 0)], "a rate of 0");
    refused(&[source("s").with("kind/source/max-record-bytes", 1 << 30)], "16 MiB");
    refused(&[source("s").p(0)], "parallelism 0");
    refused(&[source("s").p(129)], "max parallelism is 128");
    refused(&[source("s").p(3).with("max-parallelism", 2)], "above its max parallelism");
}

#[test]
fn types_states_and_ids() {
    refused(&[source("s").with("kind/source/type", json!({"list": {"int": {"bits": 65}}}))], "65 bits");
    let deep = (0..32).fold(json!("bool"), |inner, _| json!({"list": inner}));
    refused(&[source("s").with("kind/source/type", deep)], "nested over 32");
    refused(&[source("s1").with("id", "x"), source("s2").with("id", "x")], "the id 'x'");

    let with_states = |states: Vec<Value>| [process(json!([by("hash", 1)]), json!({"states": states}))];
    refused(&with_states(vec![state("n"), state("n")]), "two states named 'n'");
    refused(&with_states((0..256).map(|n| state(&n.to_string())).collect()), "at most 255");
    refused(&with_states(vec![state("n").with("codec", "text")]), "text codec");
    refused(&with_states(vec![state("n").with("ttl", json!({"duration": 0, "time": "event"}))]), "TTL of 0");
    refused(&[map("a", json!([0])).with("kind/function/states", json!([state("n")]))], "kept by key");
}

#[test]
fn time_is_needed_on_every_keyed_input() {
    refused(&[map("a", json!([0, 1])), window(2, json!({"tumbling": {"size": 1}}))], "from 'a' have no event time");
    refused(&[join(json!([by("hash", 1), by("hash", 0).with("port", 1)]), 0)], "from 'src' have no event time");
    let expiring = state("n").with("ttl", json!({"duration": 1, "time": "event"}));
    refused(&[process(json!([by("hash", 0)]), json!({"states": [expiring]}))], "expires by event time");
}

#[test]
fn a_wait_for_a_broadcast_must_be_able_to_end() {
    let waiting = |inputs| process(inputs, json!({"wait-for-broadcast": "end"}));
    let inputs = |rules| json!([by("hash", 1), by("broadcast", rules).with("port", 1)]);
    refused(&[waiting(json!([by("hash", 1)]))], "but has none");
    refused(&[waiting(inputs(0))], "'src' feeds both inputs");
    plan(&[source("src"), clock(0), source("rules"), waiting(inputs(2))]).unwrap();
}

#[test]
fn file_options() {
    let files = |from: usize, options: Value| {
        let connector = json!({"files": options.with("path", "out")});
        [sink("out", json!([from])).with("kind/sink/connector", connector).with("kind/sink/codec", "json")]
    };
    refused(&files(0, json!({"partition-by-time": "%F"})), "partitions its files by time, but records from 'src'");
    refused(&files(1, json!({"partition-by": ["a", "a"]})), "partitions by 'a' twice");
    refused(&files(1, json!({"partition-by": ["a"]})).map(|it| it.with("kind/sink/codec", "text")), "plain strings");
    refused(&files(1, json!({"max-open-files": 0})), "from 1 to 1024");
    let watching = json!({"files": {"path": "in", "watch-interval": 0}});
    refused(&[source("s").with("kind/source/connector", watching)], "a watch interval of 0");
}
