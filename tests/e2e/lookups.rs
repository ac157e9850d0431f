//! The lookup operator, against an HTTP server of the test's own.

pub mod service;

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::cluster::harness::Cluster;
use crate::examples::{Language, in_every_language};
use crate::recovery::Site;
use crate::stateful::Job;
use crate::support::{Ran, Running, part_lines};
use service::Service;

in_every_language!(
    the_job_sees_answers_skips_and_failures_in_order,
    a_failure_that_is_not_handled_fails_the_job,
    text_stays_text,
    results_are_exact_through_kills_and_rescales
);

pub fn path(language: Language) -> &'static str {
    match language {
        Language::Rust => "tests/jobs/lookups",
        Language::Python => "tests/jobs/lookups/python",
        Language::TypeScript => "tests/jobs/lookups/ts",
    }
}

/// Rows of a time and a text.
pub fn rows<T: AsRef<str>>(rows: impl IntoIterator<Item = (i64, T)>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let lines = rows.into_iter().map(|(at, text)| format!("{}\n", json!({"at": at, "text": text.as_ref()})));
    fs::write(&file, lines.collect::<String>()).unwrap();
    file
}

pub fn scenario(language: Language, name: &str, url: &str, input: &Path) -> Job {
    Job::at(path(language)).options("-p 1").args(&format!("--scenario {name} --url {url} --input {}", input.display()))
}

/// What is printed after each row's time, which must be its place.
pub fn outcomes(ran: &Ran) -> Vec<&str> {
    let lines = ran.stdout.lines().enumerate();
    lines.map(|(place, line)| line.strip_prefix(&format!("{place} ")).unwrap_or_else(|| panic!("{ran:?}"))).collect()
}

fn enrich(service: &Service, texts: &[&str], args: &str) -> Ran {
    let input = rows((0..).zip(texts));
    scenario(Language::Rust, "enrich", &service.url(), input.path()).args(args).command("run").succeeds()
}

fn the_job_sees_answers_skips_and_failures_in_order(language: Language) {
    let (service, elsewhere) = (Service::start(), Service::start());
    let away = format!("away-{}", elsewhere.address.port());
    let cases = [
        ("slow-200", "slow-200:1", 1),
        ("plain", "plain:1", 1),
        ("skip", "nothing", 0),
        ("missing", "nothing", 1),
        ("flaky", "flaky:1", 3),
        ("broken", "refused:500", 3),
        ("forbidden", "refused:403", 1),
        ("cut", "unavailable:", 3),
        ("misfit", "bad-answer:", 1),
        ("negative", "bad-answer:", 1),
        ("padded-2000000", "bad-answer:", 1),
        ("endless", "bad-answer:", 1),
        ("moved", "here:1", 1),
        ("loop", "refused:302", 6),
        (&away, "refused:302", 1),
        ("..", "bad-request:", 0),
        ("last", "last:1", 1),
    ];
    let input = rows((0..).zip(cases.map(|case| case.0)));
    let url = format!("http://reader:hunter2@{}/things/?key=hunter2", service.address);
    let mut command = scenario(language, "enrich", &url, input.path()).command("run");
    let proxies = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    command.envs(proxies.map(|name| (name, format!("http://{}", elsewhere.address))));
    let ran = command.env_remove("no_proxy").env_remove("NO_PROXY").succeeds();

    assert_eq!(outcomes(&ran), cases.map(|case| case.1));
    assert_eq!(cases.map(|case| service.calls(case.0)), cases.map(|case| case.2));
    assert!(elsewhere.seen().is_empty(), "{:?}", elsewhere.seen());
    let plain = service.seen().into_iter().find(|seen| seen.line == "GET /things/plain?key=hunter2 HTTP/1.1").unwrap();
    assert_eq!(plain.headers["authorization"], "Basic cmVhZGVyOmh1bnRlcjI=");
    for phrase in ["field size", "cannot be negative", "not for you", "over 1048576 bytes", "the last of 3 attempts"] {
        assert!(ran.stderr.contains(phrase), "{phrase}: {}", ran.stderr);
    }
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}

fn a_failure_that_is_not_handled_fails_the_job(language: Language) {
    let (service, input) = (Service::start(), rows([(0, "plain"), (1, "forbidden")]));
    let job = scenario(language, "strict", &service.url(), input.path());
    job.command("run").fails_with(&["operator 'lookup'", "answered 403 Forbidden"]);
}

fn text_stays_text(language: Language) {
    let texts = ["../a b?c=d&e#f+%2e@é", "a\r\nHost: elsewhere"];
    let (service, input) = (Service::start(), rows((0..).zip(texts)));
    let ran = scenario(language, "echo", &service.url(), input.path()).command("run").succeeds();
    assert_eq!(outcomes(&ran), ["201 a, b 2", "bad-request:"]);

    let [seen] = &service.seen()[..] else { panic!("{:?}", service.seen()) };
    let (segment, value) = ("..%2Fa%20b%3Fc%3Dd%26e%23f%2B%252e%40%C3%A9", "..%2Fa+b%3Fc%3Dd%26e%23f%2B%252e%40%C3%A9");
    assert_eq!(seen.line, format!("POST /things/{segment}?q={value} HTTP/1.1"));
    assert_eq!((&*seen.headers["x-text"], &*seen.headers["content-type"]), (texts[0], "application/json"));
    assert_eq!(serde_json::from_str::<String>(&seen.body).unwrap(), texts[0]);
}

/// The input is rebalanced, which would let chance decide about late rows, so it has none.
fn results_are_exact_through_kills_and_rescales(language: Language) {
    assert_eq!(survive_kills(language, [1, 3, 2, 2], |at, back| (at - back).max(at / 100 * 100)), 0);
}

#[test]
fn the_same_rows_are_late_through_kills() {
    assert!(survive_kills(Language::Rust, [1; 4], |at, back| at - back) > 50);
}

/// The windows show that each record left under the watermark that it came with. Returns the number of late rows.
fn survive_kills(language: Language, parallelisms: [u32; 4], disorder: fn(i64, i64) -> i64) -> usize {
    let (service, mut site, rng) = (Service::start(), Site::new(), &mut Rng::with_seed(7));
    let texts = ["skip", "missing", "forbidden", "plain", "slow-1", "slow-5", "slow-20"];
    let given: Vec<_> = (0..3_000).map(|at| (disorder(at, rng.i64(0..30)), rng.choice(texts).unwrap())).collect();
    let (mut expected, mut counts, mut highest) = (Vec::new(), BTreeMap::new(), -1_000);
    for &(at, text) in &given {
        let outcome = match text {
            "skip" | "missing" => "nothing".into(),
            "forbidden" => "refused:403".into(),
            _ => format!("{text}:1"),
        };
        expected.push(format!("rows/{at} {outcome}"));
        let start = at.div_euclid(100) * 100;
        if start + 100 <= highest {
            expected.push(format!("late/{at} {outcome}"));
        } else {
            *counts.entry((start, outcome)).or_insert(0) += 1;
        }
        highest = highest.max(at);
    }
    expected.extend(counts.iter().map(|((start, outcome), count)| format!("counts/{start} {outcome} {count}")));

    let input = rows(given);
    let command = |site: &Site, parallelism: u32, args: &str| {
        let options = format!("-p {parallelism} -Dexecution.checkpointing.interval=50ms -Drestart-strategy.type=none");
        let mut command: Command = site.resume(&options, path(language));
        command.args(["--scenario", "enrich", "--concurrency", "32", "--url", &service.url(), "--input"]);
        command.arg(input.path()).args(args.split_whitespace());
        command
    };
    let lives = ["--rate 200", "--rate 200 --unordered", "--rate 200 --cache 50"];
    for (parallelism, args) in parallelisms.into_iter().zip(lives) {
        let before = site.published_lines().len();
        let mut process = site.start(&mut command(&site, parallelism, args));
        assert!(process.runs_until(|_| site.published_lines().len() >= before + 100), "{}", process.stderr());
        assert!(process.kill());
        site.assert_published_within(&expected, args);
    }
    assert!(site.published_lines().len() < expected.len());
    command(&site, parallelisms[3], "--unordered").succeeds();
    site.assert_finished(&expected, "at the end");
    expected.iter().filter(|line| line.starts_with("late/")).count()
}

#[test]
fn calls_run_at_once_up_to_the_limit() {
    let service = Service::start();
    let texts: Vec<_> = ["crowd"; 5].into_iter().chain(["slow-5"; 100]).collect();
    assert_eq!(outcomes(&enrich(&service, &texts, "--concurrency 5")).len(), texts.len());
    assert_eq!(service.peak(), 5);
}

#[test]
fn an_unordered_record_overtakes_others_but_no_watermark() {
    // Each of the times 10 and 20 raises the watermark for the rows after it.
    let input = rows([(10, "first"), (9, "held"), (8, "overtaker"), (20, "riser"), (19, "behind")]);
    let service = Service::start();
    let mut live = scenario(Language::Rust, "enrich", &service.url(), input.path()).args("--unordered").start();
    live.until("all but two are out", |live| (live.printed().len() >= 3 && service.calls("behind") == 1).then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(live.printed(), ["10 first:1", "20 riser:1", "8 overtaker:1"]);
    service.release();
    assert_eq!(live.finish().len(), 5);
}

/// If it went idle with its source, the other input's time would pass the row that it holds.
#[test]
fn a_lookup_that_holds_a_record_is_not_idle() {
    let (service, folder) = (Service::start(), tempfile::tempdir().unwrap());
    for (name, row) in [("a", (10, "held")), ("b", (1_000, "ahead"))] {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::copy(rows([row]), folder.path().join(name).join("rows")).unwrap();
    }
    let mut live = scenario(Language::Rust, "idle", &service.url(), folder.path()).start();
    live.until("it has called", |_| (service.calls("held") == 1).then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(1));
    service.release();
    live.until("the row's window has fired", |live| (live.printed() == ["held 1"]).then_some(()));
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let ((service, own), (_, another)) = (Service::with_tls(), Service::with_tls());
    let (roots, input) = (NamedTempFile::new().unwrap(), rows([(0, "plain")]));
    let job = scenario(Language::Rust, "enrich", &service.url().replace("http:", "https:"), input.path());
    for (trusted, outcome, calls) in [(another, "unavailable:", 0), (own, "plain:1", 1)] {
        fs::write(&roots, trusted).unwrap();
        let ran = job.command("run").env("SSL_CERT_FILE", roots.path()).env_remove("SSL_CERT_DIR").succeeds();
        assert_eq!((outcomes(&ran), service.calls("plain")), (vec![outcome], calls));
    }
}

#[test]
fn a_cluster_refuses_a_host_that_is_not_granted() {
    let (granted, other) = (Service::start(), Service::start());
    let cluster = Cluster::in_one_process(1, &format!("sandbox.http-hosts={}", granted.address));
    fs::copy(rows([(0, "plain")]), cluster.path("rows")).unwrap();
    let run = |url: &str| {
        let args = format!("--scenario enrich --url {url} --input {{dir}}/rows --output {{dir}}/out");
        cluster.run("-p 1", path(Language::Rust), &args)
    };
    // What comes before the @ is a user and a password, however much it looks like the granted host.
    for url in [other.url(), format!("http://{}@{}", granted.address, other.address)] {
        run(&url).fails_with(&["'lookup'", &format!("not been granted {}", other.address)]);
    }
    run(&granted.url()).succeeds();
    assert_eq!(part_lines(cluster.path("out/rows")), ["0 plain:1"]);
    assert!(other.seen().is_empty());
}

#[test]
fn metrics_count_calls_retries_hits_and_failures() {
    let service = Service::start();
    let cluster = Cluster::in_one_process(1, &format!("sandbox.http-hosts={}", service.address));
    let texts = ["plain", "plain", "plain", "plain", "skip", "flaky", "forbidden", "held"];
    fs::copy(rows((0..).zip(texts)), cluster.path("rows")).unwrap();
    let args = format!("--scenario enrich --url {} --input {{dir}}/rows --cache 600000", service.url());
    let job = cluster.submit("-p 1", path(Language::Rust), &args);
    job.runs();
    let vertex = job.get("")["vertices"][1]["id"].as_str().unwrap().to_owned();
    let names = "numLookupCacheHits,numLookupCalls,numLookupFailures,numLookupRetries";
    job.runs_until("all but the last are counted", || {
        let metrics = job.get(&format!("/vertices/{vertex}/subtasks/metrics?get={names}"));
        metrics.as_array().unwrap().iter().map(|metric| metric["sum"].as_f64()).eq([3.0, 4.0, 1.0, 2.0].map(Some))
    });
}

#[test]
fn the_cache_keeps_answers_within_its_limits_and_no_failures() {
    let calls = |texts: &[&str], args: &str| {
        let service = Service::start();
        assert_eq!(outcomes(&enrich(&service, texts, args)).len(), texts.len());
        service.calls(texts[0])
    };
    assert_eq!(calls(&["slow-100"; 50], "--cache 600000"), 1);
    assert_eq!(calls(&["plain"; 5], ""), 5);
    let in_turn = "--concurrency 1 --cache 600000";
    assert_eq!(calls(&["missing", "b", "missing"], in_turn), 1);
    assert_eq!(calls(&["forbidden", "b", "forbidden"], in_turn), 2);
    assert_eq!(calls(&["misfit", "b", "misfit"], in_turn), 2);
    assert_eq!(calls(&["a", "b", "a", "c", "a", "d", "e", "a"], &format!("{in_turn} --entries 2")), 2);
    assert_eq!(calls(&["a", "slow-100", "a"], "--concurrency 1 --cache 50"), 2);
}

#[test]
fn a_silent_or_absent_service_is_a_failure() {
    let service = Service::start();
    let ran = enrich(&service, &["held"], "--timeout 300 --attempts 2");
    assert_eq!(outcomes(&ran), ["timeout:"]);
    assert!(ran.stderr.contains("did not answer within 300ms (the last of 2 attempts)"), "{}", ran.stderr);

    // The port of a connection stays taken, and nothing listens on it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (url, input) = (format!("http://{}", taken.local_addr().unwrap()), rows([(0, "plain")]));
    assert_eq!(
        outcomes(&scenario(Language::Rust, "enrich", &url, input.path()).command("run").succeeds()),
        ["unavailable:"]
    );
}

/// With one record it waits for the end of the input, and with many for room. The calls would take an hour to fail.
#[test]
fn cancel_does_not_wait_for_a_silent_service() {
    for count in [1, 5_000] {
        let (service, input) = (Service::start(), rows((0..count).map(|at| (at, "held"))));
        let mut live =
            scenario(Language::Rust, "enrich", &service.url(), input.path()).args("--timeout 3600000").start();
        live.until("it has called", |_| (service.calls("held") as i64 == count.min(8)).then_some(()));
        live.order("cancel").succeeds();
        let stderr = live.ended();
        assert!(!stderr.contains("did not stop") && !stderr.contains("failed"), "{stderr}");
    }
}

/// The answers together are ten times the slot, and the slow first one keeps all that follow it waiting.
#[test]
fn large_answers_slow_the_job_and_do_not_exhaust_its_slot() {
    let texts = (0..320).map(|at| (at, if at == 0 { "slow-1000".into() } else { format!("padded-1000000-{at}") }));
    let (service, input) = (Service::start(), rows(texts));
    let job = scenario(Language::Rust, "enrich", &service.url(), input.path()).args("--concurrency 256 --cache 600000");
    let ran = job.options("-D taskmanager.memory.managed.size=32mb").command("run").succeeds();
    assert_eq!(outcomes(&ran).iter().filter(|outcome| outcome.ends_with(":1")).count(), 320);
}

#[test]
fn bad_settings_are_refused_at_submit_and_no_password_is_shown() {
    let input = rows([(0, "plain")]);
    for (url, args, phrase) in [
        ("ftp://reader:hunter2@127.0.0.1", "", "neither http nor https"),
        ("http://reader:hunter2@127.0.0.1:port", "", "invalid port"),
        ("http://reader:hunter2@127.0.0.1:1", "--concurrency 0", "Choose from 1 to 1024"),
        ("http://reader:hunter2@127.0.0.1:1", "--attempts 0", "makes 0 attempts"),
    ] {
        let job = scenario(Language::Rust, "enrich", url, input.path()).args(args);
        assert!(!job.command("run").fails_with(&["'lookup'", phrase]).stderr.contains("hunter2"));
    }
    let plan = scenario(Language::Rust, "enrich", "http://reader:hunter2@127.0.0.1:1", input.path());
    for plan in [plan.options("--json"), plan] {
        let shown = plan.command("plan").succeeds().stdout;
        assert!(shown.contains("lookup") && !shown.contains("hunter2"), "{shown}");
    }
}
