//! The test plays a process of another release, and both versions are named.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use tidemill_protocol::VERSION;

use super::harness::{Cluster, Server, configured};

const OTHER: u32 = 9999;
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;

/// What either side of HTTP/2 begins with, and then these headers of a gRPC call on the first stream.
fn opening(headers: &[(&str, &str)]) -> Vec<u8> {
    let version = OTHER.to_string();
    let headers = [headers, &[("content-type", "application/grpc"), ("tidemill-protocol", &version)]].concat();
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let block = Vec::from_iter(headers.iter().flat_map(|(name, value)| [vec![0], text(name), text(value)].concat()));
    [&[0, 0, 0, SETTINGS, 0, 0, 0, 0, 0], &[0, 0, block.len() as u8, HEADERS, 4, 0, 0, 0, 1][..], &block].concat()
}

#[test]
fn a_job_manager_and_a_data_port_refuse_another_version() {
    let mut cluster = Cluster::start("");
    let mut call = TcpStream::connect(&cluster.rpc).unwrap();
    let request = opening(&[(":method", "POST"), (":scheme", "http"), (":path", "/tidemill.JobManager/Join")]);
    call.write_all(&[PREFACE, &request].concat()).unwrap();
    cluster.server.says(&format!("the JobManager speaks protocol version {VERSION} and the TaskManager {OTHER}"));
    assert_eq!(cluster.get("/overview")["taskmanagers"], 0);

    let mut worker = cluster.task_manager("a", 1, "");
    let mut call = TcpStream::connect(format!("127.0.0.1:{}", cluster.listed("a").unwrap()["dataPort"])).unwrap();
    call.write_all(&[&b"tidemill"[..], &OTHER.to_be_bytes()].concat()).unwrap();
    let mut answer = Vec::new();
    call.read_to_end(&mut answer).unwrap();
    assert_eq!(answer[8..12], VERSION.to_be_bytes());
    worker.says(&format!("version {OTHER} of the protocol, and this TaskManager version {VERSION}"));
}

#[test]
fn a_task_manager_gives_up_on_a_job_manager_of_another_version() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = format!("jobmanager.rpc.address={}", listener.local_addr().unwrap());
    let mut worker = Server::start("a", &mut configured("taskmanager", &settings));
    let (mut call, _) = listener.accept().unwrap();
    let mut read = |length: usize| {
        let mut bytes = vec![0; length];
        call.read_exact(&mut bytes).map(|()| bytes).unwrap()
    };
    assert_eq!(read(PREFACE.len()), PREFACE);
    loop {
        let head = read(9);
        read(u16::from_be_bytes([head[1], head[2]]).into());
        if head[3] == HEADERS {
            break;
        }
    }
    call.write_all(&opening(&[(":status", "200")])).unwrap();
    worker.says(&format!("the JobManager speaks protocol version {OTHER} and the TaskManager {VERSION}"));
    assert_eq!(worker.ends().code(), Some(1));
}
