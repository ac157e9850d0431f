//! Lookups in PostgreSQL and the upsert sink, against a real server.

mod server;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cluster::harness::{Cluster, wait_until};
use crate::cluster::proxy::Proxy;
use crate::examples::{Language, assert_same, in_every_language};
use crate::lookups::{outcomes, path, rows, scenario};
use crate::recovery::{Site, files_under};
use crate::stateful::inspect;
use crate::support::{Running, job, part_lines, root, run, tidemill};
use server::Database;

in_every_language!(values_go_to_a_table_and_come_back, the_table_is_exact_after_the_job_and_the_server_are_killed);

const SCHEMA: &str = include_str!("../../examples/devices/data/schema.sql");
const COLUMNS: &str = "(id bigint PRIMARY KEY, name varchar(40) NOT NULL, note text, price numeric CHECK (price <> 13), \
    seen timestamp, ratio float8, sold boolean, tags text[], place jsonb, blob bytea, other int DEFAULT 7)";
const BY_VALUES: &str = "WHERE name = $1 AND seen = $2 AND tags = $3 AND place = $4 AND blob = $5 \
    AND note IS NOT DISTINCT FROM $6;";

/// An ordinary item with these members changed.
fn item(id: i64, changes: Value) -> Value {
    let mut item = json!({
        "id": id, "name": format!("item {id}"), "note": null, "price": "1.50", "seen": "2024-02-29T12:00:00.250Z",
        "ratio": 0.1, "sold": false, "tags": [], "place": {"city": "Oslo", "floors": [1, 2]},
    });
    item.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    item
}

fn items(items: impl IntoIterator<Item = Value>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, items.into_iter().map(|item| format!("{item}\n")).collect::<String>()).unwrap();
    file
}

fn command(language: Language, name: &str, url: &str, input: &NamedTempFile, sql: &str) -> Command {
    let mut command = scenario(language, name, url, input.path()).command("run");
    command.args(["--sql", sql]);
    command
}

fn values_go_to_a_table_and_come_back(language: Language) {
    let Some(database) = Database::new() else { return };
    let (table, quoted) = ("Odd \"items\"; --", "\"Odd \"\"items\"\"; --\"");
    database
        .sql(&format!("CREATE TABLE {quoted} {COLUMNS}; INSERT INTO {quoted} (id, name, other) VALUES (0, 'old', 8)"));
    let awkward = json!({
        "name": "'); DROP TABLE x; -- \\ \"é\" 😀", "note": "", "price": "-12345678901234567890.123456789012345678900",
        "seen": "1969-12-31T23:59:59.999+02:00", "ratio": 1e300, "sold": true, "tags": ["a,b", "\"{\\}", "NULL", ""],
    });
    let input = items([item(0, json!({})), item(1, awkward)]);
    let expected = [
        r#"0|item 0||t|1.50|2024-02-29 12:00:00.25|0.1|f|{}|{"city": "Oslo", "floors": [1, 2]}|t|8"#,
        concat!(
            r#"1|'); DROP TABLE x; -- \ "é" 😀||f|-12345678901234567890.123456789012345678900|1969-12-31 21:59:59.999|"#,
            r#"1e+300|t|{"a,b","\"{\\}","NULL",""}|{"city": "Oslo", "floors": [1, 2]}|t|7"#
        ),
    ];
    let columns =
        "id, name, note, note IS NULL, price, seen, ratio, sold, tags, place, blob = convert_to(name, 'UTF8'), other";
    for _ in 0..2 {
        command(language, "store", &database.url(), &input, table).succeeds();
        assert_eq!(database.sql(&format!("SELECT {columns} FROM {quoted} ORDER BY id")), expected);
    }

    fs::File::options()
        .append(true)
        .open(&input)
        .unwrap()
        .write_all(item(2, json!({})).to_string().as_bytes())
        .unwrap();
    let ran =
        command(language, "fetch", &database.url(), &input, &format!("SELECT * FROM {quoted} {BY_VALUES}")).succeeds();
    assert_eq!(outcomes(&ran), ["same", "same", "nothing"]);
}

fn the_table_is_exact_after_the_job_and_the_server_are_killed(language: Language) {
    let Some(database) = Database::alone() else { return };
    database.sql(SCHEMA);
    database.sql("INSERT INTO devices SELECT 'd' || n, 'site ' || n % 7 FROM generate_series(0, 44) n");
    let (site, rng, mut csv) = (Site::new(), &mut Rng::with_seed(8), "at,device\n".to_owned());
    let (mut last_heard, mut expected) = (BTreeMap::new(), Vec::new());
    let place = |device: u32| if device < 45 { format!("site {}", device % 7) } else { String::new() };
    for second in (0..6_000).map(|number| number * 20) {
        let device = rng.u32(..50);
        csv += &format!("{},d{device}\n", second * 1_000);
        if let Some(since) = last_heard.insert(device, second).filter(|since| second - since > 15 * 60) {
            expected.push(format!("d{device}|{since}|{second}|{}", place(device)));
        }
    }
    expected.extend(last_heard.iter().map(|(&device, since)| format!("d{device}|{since}||{}", place(device))));
    fs::write(site.path("input.csv"), csv).unwrap();

    let start = |parallelism: u32, args: &str| {
        let mut command = tidemill();
        command.args(["run", "-p", &parallelism.to_string(), "-Dexecution.checkpointing.interval=100ms"]);
        command.arg(format!("-Dexecution.checkpointing.dir={}", site.checkpoints().display()));
        if site.latest_checkpoint() > 0 {
            command.arg("-s").arg(site.checkpoints());
        }
        command.arg(job(&language.example("devices"))).args(["--database", &database.url(), "--input"]);
        site.start(command.arg(site.path("input.csv")).args(args.split_whitespace()))
    };
    let count = || database.sql("SELECT count(*) FROM outages")[0].parse::<usize>().unwrap();
    let progress = |process: &mut crate::recovery::Process| {
        let (rows, checkpoint) = (count(), site.latest_checkpoint());
        let has_moved = |_: &_| site.latest_checkpoint() >= checkpoint + 3 && count() > rows + 20;
        assert!(process.runs_until(has_moved), "{}", process.stderr());
    };
    let mut process = start(2, "--rate 200");
    progress(&mut process);
    assert!(process.kill());
    // With the job dead, nothing would write again what the server had only claimed to have.
    database.crash();
    process = start(3, "--rate 200");
    progress(&mut process);
    database.crash();
    progress(&mut process);
    assert!(process.kill() && count() < expected.len());

    for file in files_under(&site.checkpoints()) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("hunter2"), "{file:?}");
    }
    assert!(!inspect(&site.checkpoints(), "--json").succeeds().stdout.contains("hunter2"));
    process = start(1, "");
    assert!(process.end().success(), "{}", process.stderr());
    let seconds = "extract(epoch FROM since)::bigint, extract(epoch FROM until)::bigint";
    assert_same(&expected, &database.sql(&format!("SELECT device, {seconds}, site FROM outages")), "the outages");
}

#[test]
fn the_example_runs_as_its_page_says() {
    let Some(database) = Database::new() else { return };
    database.sql(&fs::read_to_string(root().join("examples/devices/data/schema.sql")).unwrap());
    run(&[], "examples/devices").args(["--database", &database.url()]).succeeds();
    let open = "SELECT device, site FROM outages WHERE until IS NULL AND device IN ('pump-3', 'valve-9') ORDER BY 1";
    assert_eq!(database.sql(open), ["pump-3|River intake", "valve-9|"]);
}

#[test]
fn the_last_record_of_a_key_wins_and_bad_ones_fail_or_are_skipped() {
    let Some(database) = Database::new() else { return };
    database.sql(&format!("CREATE TABLE items {COLUMNS}"));
    let versions = (0..1_000).map(|number| item(number % 7, json!({"name": format!("version {number}")})));
    let bad =
        [json!({"name": "n".repeat(41)}), json!({"price": "13"}), json!({"note": "\0"}), json!({"price": "13.0"})];
    let phrases = [r#"field "name""#, "items_price_check", r#"field "note""#];
    for (changes, phrase) in bad.iter().zip(phrases) {
        let input = items([item(1, json!({})), item(2, changes.clone()), item(3, json!({}))]);
        command(Language::Rust, "store", &database.url(), &input, "items").fails_with(&["operator 'write'", phrase]);
    }
    let input =
        items(versions.chain((5..).zip(bad).map(|(id, changes)| item(id, changes))).chain([item(9, json!({}))]));
    let ran = command(Language::Rust, "store", &database.url(), &input, "items").arg("--skip").succeeds();
    let names = [994, 995, 996, 997, 998, 999, 993].map(|number| format!("version {number}"));
    assert_eq!(database.sql("SELECT name FROM items ORDER BY id"), [&names[..], &["item 9".into()]].concat());
    assert!(ran.stderr.contains("4 skipped"), "{}", ran.stderr);
}

#[test]
fn a_mismatch_is_refused_at_submit_by_name() {
    let Some(database) = Database::new() else { return };
    // No record is needed to find any of them.
    let (url, input) = (database.url(), items([]));
    let refused = |name: &str, url: &str, sql: &str, phrases: &[&str]| {
        let stderr = command(Language::Rust, name, url, &input, sql).fails_with(phrases).stderr;
        assert!(!stderr.contains("hunter2") && !stderr.contains("subtask"), "{stderr}");
    };
    for (number, (old, new, phrase)) in [
        ("sold boolean", "sold text", r#"the field "sold" is a boolean, and its column has the type text"#),
        ("tags text[]", "tags int[]", r#"the field "tags" is a list in which each element is a string"#),
        ("note text", "remark text", r#"the field "note" has no column"#),
    ]
    .into_iter()
    .enumerate()
    {
        database.sql(&format!("CREATE TABLE t{number} {}", COLUMNS.replace(old, new)));
        refused("store", &url, &format!("t{number}"), &["'write'", phrase]);
        refused(
            "fetch",
            &url,
            &format!("SELECT * FROM t{number} {BY_VALUES}").replace("note IS", "name IS"),
            &["'lookup'", phrase],
        );
    }
    database.sql(&format!("CREATE TABLE keyless {}", COLUMNS.replace("PRIMARY KEY", "")));
    refused("store", &url, "keyless", &[r#"no primary key or unique index on exactly "id""#]);
    database.sql(&format!("CREATE TABLE needy {}", COLUMNS.replace("DEFAULT 7", "NOT NULL")));
    refused("store", &url, "needy", &[r#"the column "other" of "needy" needs a value"#]);
    refused("store", &url, "absent", &[r#""absent" does not exist"#]);
    refused("names", &url, "SELEC 1", &["syntax error"]);
    refused("names", &url, "SELECT 'a', 'b'", &["gives 2 columns"]);
    refused("names", &url.replace("%40", "x"), "SELECT 'a'", &["password authentication failed"]);
    refused("names", &url.replace("%40", "@hunter2"), "SELECT 'a'", &["percent-encoded"]);
    refused("names", "warehouse", "SELECT 'a'", &["not been granted a connection named 'warehouse'"]);
}

#[test]
fn the_job_sees_rows_and_failures_and_the_cache_spares_the_server() {
    let Some(database) = Database::new() else { return };
    database.sql("CREATE SEQUENCE calls");
    let query = "SELECT CASE $1 WHEN 'null' THEN NULL WHEN 'long' THEN repeat('x', 2000000) \
        WHEN 'error' THEN (1 / (n - 1))::text WHEN 'count' THEN nextval('calls')::text ELSE $1 || n END \
        FROM generate_series(1, CASE $1 WHEN 'none' THEN 0 WHEN 'many' THEN 200000 ELSE 2 END) n";
    let cases = [
        ("' OR 1=1 --", "[' OR 1=1 --1,' OR 1=1 --2]"),
        ("none", "[]"),
        ("count", "[1,2]"),
        ("null", "bad-answer:"),
        ("long", "bad-answer:"),
        ("many", "bad-answer:"),
        ("error", "refused:22012"),
        ("count", "[1,2]"),
    ];
    let input = rows((0..).zip(cases.map(|case| case.0)));
    let mut names = command(Language::Rust, "names", &database.url(), &input, query);
    assert_eq!(outcomes(&names.args(["--cache", "600000"]).succeeds()), cases.map(|case| case.1));

    let mut slow = command(Language::Rust, "names", &database.url(), &input, "SELECT $1::text FROM pg_sleep(3600)");
    assert_eq!(outcomes(&slow.args(["--timeout", "300", "--attempts", "1"]).succeeds()), ["timeout:"; 8]);

    database.sql(&format!("CREATE TABLE items {COLUMNS}"));
    let input = items([item(0, json!({"name": "twin"})), item(1, json!({"name": "twin"})), item(2, json!({}))]);
    command(Language::Rust, "store", &database.url(), &input, "items").succeeds();
    database.sql("UPDATE items SET sold = NULL WHERE id = 2");
    let ran = command(Language::Rust, "fetch", &database.url(), &input, &format!("SELECT * FROM items {BY_VALUES}"))
        .succeeds();
    assert_eq!(outcomes(&ran), ["bad-answer:"; 3]);
    assert!(ran.stderr.contains("more than one row") && ran.stderr.contains("field sold"), "{}", ran.stderr);
}

#[test]
fn tls_verifies_the_server_when_it_is_asked_to() {
    let Some(database) = Database::new() else { return };
    let (input, by_address) = (rows([(0, "x")]), database.url());
    let by_name = format!("{}?hostaddr=127.0.0.1", by_address.replace("127.0.0.1", "localhost"));
    let trusting = format!("sslmode=verify-full&sslrootcert={}", database.certificate().display());
    let query = "SELECT ssl::text || $1 FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let ask = |url: String| command(Language::Rust, "names", &url, &input, query);
    for url in [by_address.clone(), format!("{by_address}?sslmode=require"), format!("{by_name}&{trusting}")] {
        assert_eq!(outcomes(&ask(url).succeeds()), ["[truex]"]);
    }
    ask(format!("{by_address}?{trusting}")).fails_with(&["not valid for name"]);
    ask(format!("{by_name}&sslmode=verify-full")).fails_with(&["certificate"]);
    ask(format!("{by_address}?sslmode=disable")).fails_with(&["no encryption"]);
}

#[test]
fn a_tenant_uses_a_named_connection_and_no_url_of_its_own() {
    let Some(database) = Database::new() else { return };
    database.sql(&format!("CREATE TABLE items {COLUMNS}"));
    let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
    let dir = folder.path().display();
    // The tenant is not granted the folder of the certificate.
    let url = database.url().replace("127.0.0.1", "localhost");
    let url = format!("{url}?hostaddr=127.0.0.1&sslrootcert={}", database.certificate().display());
    fs::write(folder.path().join("shop.yaml"), format!("type: postgres\nurl: {url}\n")).unwrap();
    let add = format!("tenant add team --file {dir}/tenants.yaml --path {dir}/work --connection shop={dir}/shop.yaml");
    let printed = tidemill().args(add.split(' ')).succeeds().stdout;
    let token = printed.split_whitespace().find(|word| word.starts_with("tidemill_")).unwrap();
    fs::create_dir(folder.path().join("work")).unwrap();
    fs::copy(items([item(0, json!({}))]), folder.path().join("work/items")).unwrap();

    let cluster = Cluster::in_one_process(1, &format!("security.tenants-file={dir}/tenants.yaml"));
    let run = |scenario: &str, url: &str, sql: &str| {
        let args = format!("--scenario {scenario} --url {url} --input {dir}/work/items --output {dir}/work/out");
        let mut command = cluster.run("-p 1", path(Language::Rust), &args);
        command.args(["--sql", sql]).env("TIDEMILL_REST_TOKEN", token);
        command
    };
    let query = format!("SELECT * FROM items {BY_VALUES}");
    for (scenario, sql) in [("store", "items"), ("fetch", &query)] {
        assert!(!run(scenario, &database.url(), sql).fails_with(&["named connection"]).stderr.contains("hunter2"));
        run(scenario, "shop", sql).succeeds();
    }
    assert_eq!(part_lines(folder.path().join("work/out/rows")), ["0 same"]);
}

/// A table whose only row is called "old", and a session that has locked it until its input is closed.
fn locked_table(database: &Database) -> Child {
    database.sql(&format!("CREATE TABLE items {COLUMNS}; INSERT INTO items (id, name) VALUES (1, 'old')"));
    let mut locker = database.psql().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    locker.stdin.as_mut().unwrap().write_all(b"BEGIN; SELECT FROM items FOR UPDATE;\n").unwrap();
    wait_for_sessions(database, 1, "backend_xid IS NOT NULL AND state = 'idle in transaction'");
    locker
}

fn wait_for_sessions(database: &Database, count: usize, condition: &str) {
    let query = format!("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND {condition}");
    wait_until(condition, || database.sql(&query).len() == count);
}

/// The write would wait an hour for the lock.
#[test]
fn cancel_does_not_wait_for_a_blocked_write_which_then_never_commits() {
    let Some(database) = Database::new() else { return };
    let (mut locker, input) = (locked_table(&database), items([item(1, json!({}))]));
    let mut live =
        scenario(Language::Rust, "store", &database.url(), input.path()).args("--sql items --timeout 3600000").start();
    wait_for_sessions(&database, 1, "wait_event_type = 'Lock'");
    live.order("cancel").succeeds();
    let stderr = live.ended();
    assert!(!stderr.contains("did not stop") && !stderr.contains("failed"), "{stderr}");

    locker.wait().unwrap();
    wait_for_sessions(&database, 0, "application_name = 'tidemill'");
    assert_eq!(database.sql("SELECT name FROM items"), ["old"]);
}

#[test]
fn a_task_manager_that_was_given_up_and_does_not_know_it_commits_nothing() {
    let Some(database) = Database::new() else { return };
    let (mut locker, input) = (locked_table(&database), items([item(1, json!({}))]));
    let cluster = Cluster::start("heartbeat.timeout=2s");
    let rpc = Proxy::start("127.0.0.1:0", cluster.rpc.clone());
    let settings = format!("jobmanager.rpc.address={} heartbeat.timeout=1h", rpc.address);
    let mut unaware = cluster.task_manager("unaware", 1, &settings);
    fs::copy(&input, cluster.path("items")).unwrap();
    let args = format!("--scenario store --url {} --input {{dir}}/items --sql items --timeout 3600000", database.url());
    let job = cluster.submit("-p 1 -Drestart-strategy.type=fixed-delay", path(Language::Rust), &args);
    wait_for_sessions(&database, 1, "wait_event_type = 'Lock'");

    rpc.cut();
    wait_until("it is given up", || cluster.listed("unaware").is_none());
    locker.wait().unwrap();
    wait_for_sessions(&database, 1, "application_name = 'tidemill' AND state = 'idle in transaction'");
    unaware.kill();
    wait_for_sessions(&database, 0, "application_name = 'tidemill'");
    assert_eq!(database.sql("SELECT name FROM items"), ["old"]);

    let _spare = cluster.task_manager("spare", 1, "");
    job.reaches("FINISHED");
    assert_eq!(database.sql("SELECT name FROM items"), ["item 1"]);
}
