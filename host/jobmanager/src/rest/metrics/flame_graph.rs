//! Where a vertex's own code spends its time.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tidemill_protocol::Profile;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::machine::Phase;
use crate::now_millis;
use crate::rest::{Answer, Caller, Refusal, Routes, tasks};

const DEFAULT_MILLIS: u64 = 3_000;
const MAX_MILLIS: u64 = 30_000;
const MAX_SUBTASKS: usize = 16;

pub fn routes() -> Routes {
    Routes::default().routes(routes!(flame_graph))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sampling {
    /// The one subtask to sample. Without it, the first 16 that run.
    subtaskindex: Option<u32>,
    /// For how many milliseconds: 3,000 unless given, and at most 30,000.
    duration: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FlameGraph {
    end_timestamp: i64,
    data: Flame,
}

#[derive(Serialize, ToSchema)]
struct Flame {
    name: String,
    /// The samples in this function, and in those that it called.
    value: u64,
    /// By name.
    #[schema(no_recursion)]
    children: Vec<Flame>,
}

impl Flame {
    fn new(name: &str) -> Self {
        Self { name: name.into(), value: 0, children: Vec::new() }
    }

    fn add(&mut self, Profile { functions, stacks }: &Profile) {
        for (stack, count) in stacks {
            let mut flame = &mut *self;
            flame.value += u64::from(*count);
            for name in stack.iter().filter_map(|&function| functions.get(function as usize)) {
                let found = flame.children.binary_search_by(|child| child.name.cmp(name));
                let place = found.unwrap_or_else(|place| {
                    flame.children.insert(place, Self::new(name));
                    place
                });
                flame = &mut flame.children[place];
                flame.value += u64::from(*count);
            }
        }
    }
}

/// Samples the stacks of the job's own code in a vertex, 50 times a second, and then answers
#[utoipa::path(
    get, path = "/jobs/{job}/vertices/{vertex}/flamegraph", tag = "metrics", params(Sampling),
    responses((status = OK, body = FlameGraph)),
)]
async fn flame_graph(
    caller: Caller,
    Path((job, vertex)): Path<(String, String)>,
    Query(Sampling { subtaskindex, duration }): Query<Sampling>,
) -> Answer<FlameGraph> {
    let report = caller.job(&job)?.report();
    let subtasks = tasks::of_vertex(&report.tasks, tasks::find_vertex(&report, &vertex)?);
    let duration = duration.unwrap_or(DEFAULT_MILLIS);
    if !(1..=MAX_MILLIS).contains(&duration) {
        return Err(Refusal::bad_request(format!("duration must be from 1 to {MAX_MILLIS} milliseconds")));
    }
    if let Some(index) = subtaskindex.filter(|&index| index as usize >= subtasks.len()) {
        return Err(Refusal::not_found(format!("there is no subtask {index}: the last is {}", subtasks.len() - 1)));
    }
    let chosen = subtasks.iter().filter(|task| subtaskindex.is_none_or(|index| index == task.subtask.index));
    let running = chosen.filter(|task| task.phase == Phase::Running && !task.is_cancelling);
    let asked = running.filter_map(|task| {
        let peer = task.manager.as_ref()?.peer.id.clone();
        Some(caller.api.manager.profile(peer, report.job, task.subtask, Duration::from_millis(duration)))
    });
    let asked: Vec<_> = asked.take(MAX_SUBTASKS).collect();
    let profiles = try_join_all(asked).await.map_err(Refusal::conflict)?;
    if profiles.is_empty() {
        return Err(Refusal::conflict("only a task that is running can be sampled, and none of these is"));
    }
    let mut data = Flame::new("root");
    profiles.iter().for_each(|profile| data.add(profile));
    Ok(Json(FlameGraph { end_timestamp: now_millis(), data }))
}
