//! The test plays the JobManager. Real tasks are run by the end-to-end tests.

use std::sync::Arc;
use std::time::Duration;

use tidemill_graph::{JobGraph, PlanOptions, Subtask};
use tidemill_protocol::*;
use tidemill_sandbox::Compiler;
use tokio::runtime::Handle;

use super::*;

const SLOT: Allocation = Allocation { job: JobId([1; 16]), number: 1 };

async fn started(timeout: Duration) -> (Arc<TaskManager>, LinkToTaskManager) {
    let compiler = Compiler { program: "unused".into(), args: Vec::new() };
    let mut config = Config::new(<_>::default()).unwrap();
    config.heartbeats = Heartbeats { interval: Duration::from_millis(1), timeout };
    let sandbox = Sandbox::new("unused".into(), compiler, config.sandbox, Handle::current());
    let options = Options { slots: 2, sandbox, storage: config.storage(&Handle::current()), config, console: None };
    let (manager, (theirs, mut ours)) = (Arc::new(TaskManager::new(options, String::new())), in_memory());
    let (serving, fetch): (_, rpc::Fetch) = (manager.clone(), Arc::new(|_| Box::pin(async { Ok(b"other".to_vec()) })));
    tokio::spawn(async move { serving.serve(theirs, fetch).await });
    assert_eq!(ours.incoming.recv().await, Some(ToJobManager::Register(manager.member.clone(), vec![None, None])));
    (manager, ours)
}

async fn registered(timeout: Duration) -> LinkToTaskManager {
    started(timeout).await.1
}

async fn ask(link: &mut LinkToTaskManager, message: ToTaskManager) -> ToJobManager {
    link.outgoing.send(message).unwrap();
    link.incoming.recv().await.unwrap()
}

#[tokio::test]
async fn a_slot_is_offered_reported_and_freed() {
    let link = &mut registered(Duration::MAX).await;
    let (request, held) = (|allocation| ToTaskManager::RequestSlot { slot: 1, allocation }, vec![None, Some(SLOT)]);
    assert_eq!(ask(link, request(SLOT)).await, ToJobManager::OfferSlot(SLOT));
    assert_eq!(ask(link, request(Allocation { number: 2, ..SLOT })).await, ToJobManager::Slots(held.clone()));
    assert_eq!(ask(link, ToTaskManager::Heartbeat).await, ToJobManager::Heartbeat { slots: held, tasks: Vec::new() });
    assert_eq!(ask(link, ToTaskManager::FreeSlot(SLOT)).await, ToJobManager::Slots(vec![None, None]));
}

#[tokio::test]
async fn a_task_whose_package_arrives_damaged_fails() {
    let job = r#"{"operators": [{"name": "source", "kind": {"job-source": {"splits": []}}}]}"#;
    let job = JobSpec {
        tenant: None,
        name: "test".into(),
        package: [0xab; 32],
        args: Vec::new(),
        plan: "".into(),
        place: 0,
        graph: JobGraph::new(serde_json::from_str(job).unwrap(), &PlanOptions::default()).unwrap().into(),
        batch_records: 1,
        buffer_timeout: Duration::ZERO,
        backend: <_>::default(),
        grants: Arc::new(tidemill_grants::Grants::all()),
    };
    let task = TaskSpec {
        subtask: Subtask { vertex: 0, index: 0 },
        slot: SLOT,
        splits: Vec::new(),
        readers: 0,
        restore: None,
    };
    let deployment = Deployment {
        attempt: Attempt { job: SLOT.job, number: 1 },
        job: job.into(),
        shared: None,
        placement: <_>::default(),
        tasks: vec![task],
    };
    let link = &mut registered(Duration::MAX).await;
    ask(link, ToTaskManager::RequestSlot { slot: 0, allocation: SLOT }).await;
    let answer = ask(link, ToTaskManager::Deploy(deployment)).await;
    let ToJobManager::Task { state: TaskState::Ended(Outcome::Failed(cause)), .. } = answer else {
        panic!("{answer:?}")
    };
    assert!(cause.contains("package abab") && cause.contains("damaged"), "{cause}");
}

#[tokio::test]
async fn it_leaves_a_job_manager_that_is_silent_or_gone() {
    assert_eq!(registered(Duration::from_millis(5)).await.incoming.recv().await, None);

    let LinkToTaskManager { outgoing, mut incoming } = registered(Duration::MAX).await;
    drop(outgoing);
    assert_eq!(incoming.recv().await, None);
}

#[tokio::test]
async fn a_draining_one_stays_until_its_slots_are_given_back() {
    let (manager, mut link) = started(Duration::MAX).await;
    ask(&mut link, ToTaskManager::RequestSlot { slot: 0, allocation: SLOT }).await;
    manager.drain();
    assert_eq!(link.incoming.recv().await, Some(ToJobManager::Draining));
    assert_eq!(ask(&mut link, ToTaskManager::FreeSlot(SLOT)).await, ToJobManager::Slots(vec![None, None]));
    assert_eq!(link.incoming.recv().await, None);
}
