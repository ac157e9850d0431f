//! The crate `tidemill-client`, as a program uses it: the same steps, embedded and on a cluster.

use std::fs;
use std::path::Path;
use std::time::Duration;

use tidemill_client::{Client, ErrorKind, Job, Package, Run, State, Stream};
use tokio::time::{sleep, timeout};

use crate::cluster::counting::{SPREAD, counted};
use crate::cluster::harness::Cluster;
use crate::support::{BINARY, job, sorted_lines};

async fn writes_more(job: &Job) {
    while job.progress().await.unwrap().records_written < 200 {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn use_everything(client: &Client, folder: &Path) {
    let path = |name: &str| folder.join(name).to_str().unwrap().to_owned();
    let [words, spread] = ["examples/wordcount", SPREAD].map(|it| Run::new(Package::read(job(it)).unwrap()));
    assert!(client.submit(words.clone().args(["--help"])).await.unwrap().help.unwrap().contains("--input"));
    let refused = client.submit(Run::new(Package::new("junk", "junk"))).await.unwrap_err();
    assert!(refused.kind() == ErrorKind::Invalid && refused.to_string().contains("not WebAssembly"), "{refused}");
    assert_eq!(client.job(&"0".repeat(32)).await.unwrap_err().kind(), ErrorKind::NotFound);

    fs::write(path("in.txt"), "to be or\nnot to be\n").unwrap();
    let bounded = client.submit(words.args(["--input", &path("in.txt")]).attached()).await.unwrap().jobs.remove(0);
    let (mut log, mut printed) = (bounded.log(), String::new());
    while let Some(page) = log.next().await.unwrap() {
        printed.extend(page.entries.into_iter().filter(|it| it.stream == Stream::Stdout).map(|it| it.text));
    }
    assert_eq!(sorted_lines(&printed), ["be,2", "not,1", "or,1", "to,2"]);
    let end = bounded.wait().await.unwrap();
    assert_eq!((end.state, end.records_read, end.resume_from), (State::Finished, 2, None));
    assert_eq!(bounded.cancel().await.unwrap_err().kind(), ErrorKind::Failed);

    let endless = spread.clone().args(["--output", &path("out"), "--rate", "2000", "count"]).parallelism(1);
    let endless = endless.set("execution.checkpointing.dir", path("checkpoints"));
    let first = client.submit(endless.clone()).await.unwrap().jobs.remove(0);
    writes_more(&first).await;
    assert_eq!(first.checkpoint().await.unwrap(), 1);
    let savepoint = first.savepoint(Some(&path("saved"))).await.unwrap();
    let plan = client.plan(endless.clone().resume_from(&savepoint)).await.unwrap();
    assert_eq!((plan.jobs[0].subtasks, &plan.restore.unwrap().from), (2, &savepoint));
    client.dispose_savepoint(&savepoint).await.unwrap();
    assert!(!Path::new(&savepoint).exists());

    first.rescale(2).await.unwrap();
    writes_more(&first).await;
    let second = first.upgrade(spread, Some(&path("saved"))).await.unwrap().job;
    writes_more(&client.job(second.id()).await.unwrap()).await;
    second.suspend().await.unwrap();
    let suspended = second.wait().await.unwrap().resume_from.unwrap();
    let third = client.submit(endless.clone().resume_from(suspended)).await.unwrap().jobs.remove(0);
    writes_more(&third).await;
    let savepoint = third.stop(Some(&path("saved"))).await.unwrap();
    assert_eq!(third.wait().await.unwrap().stopped_at.as_ref(), Some(&savepoint));
    assert!(counted(&folder.join("out")).iter().sum::<u64>() >= 800);

    let last = client.submit(endless.resume_from(savepoint)).await.unwrap().jobs.remove(0);
    last.cancel().await.unwrap();
    assert_eq!(last.wait().await.unwrap().state, State::Cancelled);
    let listed = client.list().await.unwrap();
    assert_eq!([&listed[0].id, &listed.last().unwrap().id], [bounded.id(), last.id()]);
    assert!(listed.iter().all(|job| job.state.has_ended()), "{listed:?}");
    client.close().await;
}

#[tokio::test]
async fn jobs_run_in_the_program() {
    assert!(Client::builder().embedded().err().unwrap().to_string().contains("compile_if_asked"));
    let folder = tempfile::tempdir().unwrap();
    let client = Client::builder().compiler(BINARY).set("taskmanager.numberOfTaskSlots", "2").embedded().unwrap();
    timeout(Duration::from_secs(900), use_everything(&client, &folder.path().canonicalize().unwrap())).await.unwrap();
}

#[test]
fn jobs_run_on_a_cluster() {
    let cluster = Cluster::in_one_process(2, "");
    let (client, runtime) =
        (Client::builder().connect(&cluster.rest).unwrap(), tokio::runtime::Runtime::new().unwrap());
    runtime
        .block_on(async { timeout(Duration::from_secs(900), use_everything(&client, &cluster.path(""))).await })
        .unwrap();
}

#[test]
fn the_manuals_example_is_the_one_that_is_compiled() {
    let read = |path: &str| fs::read_to_string(crate::support::root().join(path)).unwrap();
    assert!(read("docs/embedding.md").contains(read("host/client/examples/run.rs").split_once("\n\n").unwrap().1));
}
