//! The command line, as a user meets it.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::tempdir;

use crate::support::{BINARY, Ran, Running, job, part_lines, root, run, sorted_lines, tidemill};

const WORDCOUNT: &str = "examples/wordcount";
const DEPARTURES: &str = "examples/departures";

fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> String {
    fs::write(folder.join(name), contents).unwrap();
    folder.join(name).to_str().unwrap().to_owned()
}

fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A job that would take half a minute, once it has printed its first result.
fn slow_job() -> Child {
    let mut child = spawn(run(&[], DEPARTURES).args(["--rate", "200"]));
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn help_before_the_job_is_ours_and_after_it_the_jobs() {
    let help = tidemill().arg("--help").succeeds().stdout;
    assert!(["new", "build", "run", "plan"].iter().all(|it| help.contains(&format!("\n  {it} "))), "{help}");
    assert!(!help.contains("compile"), "{help}");
    assert!(tidemill().args(["run", "--help"]).succeeds().stdout.contains("--parallelism"));

    let help = run(&[], DEPARTURES).arg("--help").succeeds().stdout;
    assert!(help.contains("--lag-minutes") && !help.contains("--parallelism"), "{help}");
    run(&[], DEPARTURES).args(["-p", "2"]).fails_with(&["-p"]);
}

#[test]
fn a_flag_of_ours_after_the_job_gets_a_hint() {
    let refusal = |args: &[&str]| run(&[], "tests/jobs/strain").args(args).fails_with(&["unexpected argument"]).stderr;
    assert!(refusal(&["-p", "2"]).ends_with("If -p is meant for tidemill, put it before the job\n"));
    assert!(refusal(&["-Drest.port=0"]).contains("If -D is meant"));
    assert!(!refusal(&["--speed"]).contains("meant for tidemill"));
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    for (args, cause) in [
        (&["run"][..], "<JOB>"),
        (&["run", "--paralelism", "2", "job.wasm"], "--parallelism"),
        (&["run", "-p", "0", "job.wasm"], "1..=32768"),
        (&["new", "x", "--lang", "cobol"], "rust, python, ts"),
        (&["biuld"], "'build'"),
    ] {
        let ran = tidemill().args(args).fed(b"");
        assert!(ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn bad_settings_are_refused_with_a_remedy() {
    run(&["-Dparallelism.defualt=2"], DEPARTURES).fails_with(&["nearest one is parallelism.default"]);
    run(&["-D", "taskmanager.memory.managed.size=lots"], DEPARTURES).fails_with(&["\"lots\"", "512mb"]);
    run(&["--config", "absent.yaml"], DEPARTURES).fails_with(&["absent.yaml", "No such file"]);
    run(&["-p", "129"], DEPARTURES).fails_with(&["parallelism 129", "pipeline.max-parallelism"]);
}

#[test]
fn the_flag_wins_over_a_definition_and_that_over_the_file() {
    let folder = tempdir().unwrap();
    let config = write(folder.path(), "config.yaml", "parallelism:\n  default: 5\npipeline.name: renamed\n");
    for (options, slots) in [(&[][..], 5), (&["-Dparallelism.default=4"], 4), (&["-p3", "-Dparallelism.default=4"], 3)]
    {
        let plan = tidemill().args(["plan", "--config", &config]).args(options).arg(job(DEPARTURES)).succeeds().stdout;
        assert!(plan.starts_with("renamed: ") && plan.contains(&format!(" {slots} slots\n")), "{plan}");
    }
}

#[test]
fn what_is_not_a_job_is_refused() {
    let folder = tempdir().unwrap();
    for (bytes, cause) in [
        (&b"hello"[..], "not WebAssembly"),
        (b"\0asm\x01\0\0\0", "core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "not a Tidemill job"),
        (b"\0asm\x0d\0\x01\0\x01\xff", "is damaged"),
        (b"\0asm\x0d\0\x01\0\x07\x02\x01\xff", "could not be compiled"),
    ] {
        tidemill().args(["run", &write(folder.path(), "job.wasm", bytes)]).fails_with(&["job.wasm", cause]);
    }
    tidemill().args(["run", "absent.wasm"]).fails_with(&["absent.wasm", "No such file"]);
}

#[test]
fn a_missing_input_stops_a_run_but_not_a_plan() {
    let ran = run(&[], WORDCOUNT).args(["--input", "absent.txt"]).fails_with(&["absent.txt"]);
    assert_eq!(ran.stdout, "");
    tidemill().arg("plan").arg(job(WORDCOUNT)).args(["--input", "absent.txt"]).succeeds();
}

#[test]
fn results_go_to_stdout_and_only_the_summary_to_stderr() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.txt", "to be or\nnot to be\n");
    let ran = run(&["-Dpipeline.name=words"], WORDCOUNT).args(["--input", &input]).succeeds();
    assert_eq!(sorted_lines(&ran.stdout), ["be,2", "not,1", "or,1", "to,2"]);
    let said: Vec<_> = ran.stderr.lines().filter(|line| !line.starts_with("Compiling")).collect();
    assert!(said.len() == 1 && said[0].starts_with("words finished in "), "{said:?}");
    assert!(said[0].ends_with(" s: 2 records read, 4 written, 0 late, 0 skipped"), "{said:?}");
}

#[test]
fn the_summary_counts_the_late_rows() {
    let output = tempdir().unwrap();
    let ran = run(&["-p", "3"], DEPARTURES).arg("--output").arg(output.path()).succeeds();
    let late = part_lines(output.path().join("late")).len();
    assert!(late > 0 && ran.stderr.replace(',', "").contains(&format!(" {late} late")), "{late}: {}", ran.stderr);
}

#[test]
fn a_built_file_is_compiled_once() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("new/words.wasm");
    tidemill().args(["build", WORDCOUNT, "-o"]).arg(&file).succeeds();
    tidemill().arg("build").arg(&file).arg("-o").arg(&file).succeeds();
    let compiles = || {
        let mut command = tidemill();
        command.env("TIDEMILL_CACHE_DIR", folder.path()).arg("run").arg(&file).arg("--help");
        command.succeeds().stderr.contains("Compiling words")
    };
    assert_eq!([compiles(), compiles()], [true, false]);
}

#[test]
fn a_failed_job_publishes_nothing() {
    let folder = tempdir().unwrap();
    let week = fs::read_to_string(root().join(DEPARTURES).join("data/week.csv")).unwrap();
    let input = write(folder.path(), "in.csv", format!("{week}not,a,flight\n"));
    let mut command = run(&[], DEPARTURES);
    command.args(["--input", &input, "--output"]).arg(folder.path()).fails_with(&["failed after", "in.csv"]);
    for output in ["hourly", "late"] {
        assert_eq!(fs::read_dir(folder.path().join(output)).into_iter().flatten().count(), 0);
    }
}

#[test]
fn slots_share_the_managed_memory() {
    let options = ["-p1", "-Dtaskmanager.numberOfTaskSlots=4", "-Dtaskmanager.memory.managed.size=128mb"];
    run(&options, "examples/misbehave").args(["--mode", "hog"]).fails_with(&["budget of 32 MiB"]);
}

#[test]
fn a_test_can_replace_sources_and_sinks() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.jsonl", "\"a b\"\n\"b\\nb\"\n");
    let source = format!("-Dpipeline.replace-source.lines={input}");
    let sink = format!("-Dpipeline.replace-sink.counts={}/out", folder.path().display());
    let ran = run(&[&source, &sink], WORDCOUNT).args(["--input", "absent.txt"]).succeeds();
    assert_eq!(ran.stdout, "");
    assert_eq!(part_lines(folder.path().join("out")), [r#"["a",1]"#, r#"["b",3]"#]);

    let mut unmatched = run(&["-Dpipeline.replace-source.text=x"], WORDCOUNT);
    unmatched.args(["--input", "absent.txt"]).fails_with(&["replace-source.text", "The job has 'lines'"]);
}

#[test]
fn a_signal_cancels_the_job() {
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let child = slow_job();
        signal(&child, sent);
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(ran.code == Some(code) && ran.stderr.contains("was cancelled after"), "{ran:?}");
    }
}

#[test]
fn ctrl_c_ends_a_job_whose_output_nobody_reads() {
    let folder = tempdir().unwrap();
    let input = write(folder.path(), "in.txt", (0..200_000).map(|n| format!("{n}\n")).collect::<String>());
    let mut child = spawn(run(&[], WORDCOUNT).args(["--input", &input]));
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_closed_stdout_ends_the_job_quietly() {
    let mut child = slow_job();
    drop(child.stdout.take());
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.code == Some(141) && ran.stderr.lines().all(|line| line.starts_with("Compiling")), "{ran:?}");
}

#[test]
fn on_a_terminal_the_progress_line_gives_way_to_results() {
    let results = sorted_lines(&run(&[], DEPARTURES).succeeds().stdout);
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", r#""$BINARY" run "$JOB" --rate 3000"#, "/dev/null"]);
    script.current_dir(root()).env("BINARY", BINARY).env("JOB", job(DEPARTURES));
    let shown = script.env("SHELL", "/bin/sh").env("TERM", "xterm").succeeds().stdout;

    let is_progress = |text: &&str| ["% | ", " records | ", "/s | watermark 2013-"].iter().all(|it| text.contains(it));
    assert!(shown.split('\r').filter(is_progress).count() > 1, "{shown:?}");
    // What stays on a line of the screen is what came after it was last erased.
    let mut screen: Vec<_> = shown.lines().map(|line| line.rsplit("\r\x1b[K").next().unwrap()).collect();
    assert!(screen.pop().unwrap().starts_with("departures finished in "), "{shown:?}");
    screen.sort_unstable();
    assert_eq!(screen, results);
}

#[test]
fn the_manuals_plan_is_the_real_one() {
    let plan = tidemill().args(["plan", "-p", "2", DEPARTURES]).succeeds().stdout;
    let manual = fs::read_to_string(root().join("docs/cli.md")).unwrap();
    assert!(manual.contains(&format!("$ tidemill plan -p 2 {DEPARTURES}\n{plan}```")), "{plan}");
}

#[test]
fn every_job_of_a_package_is_run_and_summed_up() {
    let ran = run(&[], "tests/jobs/features").arg("two-jobs").succeeds();
    assert_eq!(sorted_lines(&ran.stdout), ["1", "2"]);
    assert!(ran.stderr.contains("one finished in ") && ran.stderr.contains("two finished in "), "{}", ran.stderr);
}

#[test]
fn the_summary_counts_dead_letters_and_far_future_timestamps() {
    let mut copy = run(&[], "tests/jobs/copy");
    let ran = copy.args(["--input", "-", "--from", "json-lines", "--on-bad-record", "dead-letter"]).fed(b"{\n[\n");
    assert!(ran.code == Some(0) && ran.stderr.ends_with(" 0 skipped, 2 dead letters\n"), "{ran:?}");
    let ran = run(&[], "tests/jobs/features").arg("max-ahead").succeeds();
    assert!(ran.stderr.ends_with(" 1 far-future timestamp\n"), "{}", ran.stderr);
}
