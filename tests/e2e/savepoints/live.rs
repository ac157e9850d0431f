//! A run in the background, steered through its REST API.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::cluster::harness::wait_until;
use crate::support::{Running, tidemill};

pub struct Live {
    child: Child,
    stderr: Lines<BufReader<ChildStderr>>,
    said: String,
    /// What it said before its address, and nobody has waited for yet.
    early: Vec<String>,
    pub address: String,
    pub id: String,
}

impl Live {
    /// The command sets `rest.port`.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut live =
            Self { child, stderr, said: String::new(), early: Vec::new(), address: String::new(), id: String::new() };
        live.address = live.says("REST: http://");
        live.early = live.said.lines().map(str::to_owned).collect();
        live.id = live.http("GET", "/jobs/overview", "").1["jobs"][0]["jid"].as_str().unwrap().into();
        live
    }

    /// Waits for a line with the phrase, and returns what follows that.
    pub fn says(&mut self, phrase: &str) -> String {
        if let Some(rest) = std::mem::take(&mut self.early).iter().find_map(|line| Some(line.split_once(phrase)?.1)) {
            return rest.into();
        }
        for line in self.stderr.by_ref().map(Result::unwrap) {
            self.said += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once(phrase) {
                return rest.into();
            }
        }
        panic!("it never said {phrase:?}:\n{}", self.said)
    }

    pub fn http(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "{method} {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    pub fn checkpoints(&self) -> Value {
        self.http("GET", &format!("/jobs/{}/checkpoints", self.id), "").1
    }

    pub fn completes(&self, count: u64) {
        wait_until("checkpoints", || self.checkpoints()["counts"]["completed"].as_u64().unwrap() >= count);
    }

    /// `tidemill VERB -m ADDRESS JOB_ID`
    pub fn command(&self, verb: &str) -> Command {
        let mut command = tidemill();
        command.args([verb, "-m", &self.address, &self.id]);
        command
    }

    /// Runs `savepoint` or `stop`, and returns the savepoint.
    pub fn save(&self, verb: &str, args: &[&str]) -> String {
        self.command(verb).args(args).succeeds().stdout.trim_end().split_once("Path: ").unwrap().1.into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Expects the exit code, and returns all of standard error.
    #[track_caller]
    pub fn ends(mut self, code: Option<i32>) -> String {
        self.said.extend(self.stderr.by_ref().map(|line| line.unwrap() + "\n"));
        assert_eq!(self.child.wait().unwrap().code(), code, "{}", self.said);
        std::mem::take(&mut self.said)
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
