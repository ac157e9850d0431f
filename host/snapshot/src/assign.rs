//! Matches a snapshot's operators with a job's, and shares their state among its subtasks.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tidemill_graph::plan::{Kind, Source, SourceConnector, State, StateKind, TimeDomain};
use tidemill_graph::{JobGraph, Subtask};
use tidemill_state::groups_of;

use crate::compatibility::{self, states};
use crate::{Error, OperatorState, Part, Result, Run, Snapshot, SplitState, needs_id, operator_ids};

#[derive(Clone, Debug)]
pub struct Assignment {
    /// For each of the job's operators.
    matched: Vec<Option<OperatorState>>,
    kinds: Vec<Kind>,
    files: String,
    number: u64,
    max_parallelism: u32,
    /// Sentences about what is dropped, starts empty or may surprise.
    pub notes: Vec<String>,
}

/// What one task starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRestore {
    /// The folder that holds the runs.
    pub files: String,
    pub number: u64,
    /// Those of the chain's operators that have state to take over.
    pub operators: BTreeMap<usize, OperatorRestore>,
    /// The highest watermark of each window that the task sends to, below which it must not combine.
    pub floors: BTreeMap<usize, i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OperatorRestore {
    pub finished: bool,
    pub watermark: Option<i64>,
    pub splits: Vec<SplitState>,
    /// How many of the source's subtasks have a split.
    pub readers: u32,
    pub keyed: KeyedRestore,
    pub lists: Vec<RestoredList>,
    /// What becomes of each of the snapshot's states. `None` drops it.
    pub states: Vec<Option<StateMove>>,
    pub broadcast_loaded: bool,
    pub pending: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyedRestore {
    /// The runs of each former subtask that may hold some of this one's keys, and the groups to read from them.
    pub stacks: Vec<Vec<Run>>,
    pub groups: Range<u32>,
    /// Of all former senders. The same groups are read from them.
    pub partials: Vec<Run>,
    pub sequence: u64,
    /// Whether the one stack is this subtask's state as it stands, so that later checkpoints can build on it.
    pub unchanged: bool,
}

/// One former subtask's elements of one operator or broadcast state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoredList {
    pub run: Run,
    /// The state's number in the run, and in the job.
    pub from: u8,
    pub to: u8,
    /// Take every `step`-th element, starting with number `first`.
    pub first: u32,
    pub step: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateMove {
    pub to: u8,
    /// Whether it has gained a time to live, which then starts now.
    pub restamp: bool,
}

impl Assignment {
    /// Refuses, with every reason at once, state that cannot be read or that `drop_unmatched` does not allow losing.
    pub fn new(snapshot: &Snapshot, graph: &JobGraph, drop_unmatched: bool) -> Result<Self> {
        let (metadata, operators, ids) = (&snapshot.metadata, &graph.job.operators, operator_ids(&graph.job));
        let (mut matched, mut problems, mut unmatched) = (vec![None; operators.len()], Vec::new(), Vec::new());
        let mut notes = Vec::new();
        for old in &metadata.operators {
            let named = |id: &Option<String>| id.as_ref() == Some(&old.id);
            // A function that has lost all its states has no id of ours, but may have been given one.
            let Some(index) = (0..ids.len()).find(|&it| named(&ids[it]) || named(&operators[it].id)) else {
                unmatched.extend(holds_state(old).then(|| format!("operator '{}' is not in the job", old.id)));
                continue;
            };
            let new = &operators[index].kind;
            if let Err(reason) = check(old, new) {
                problems.extend(holds_state(old).then(|| format!("operator '{}': {reason}", old.id)));
                continue;
            }
            let lost = states(&old.kind).iter().zip(moves(&old.kind, new)).filter(|(_, to)| to.is_none());
            let lost = lost.map(|(state, _)| format!("operator '{}' no longer has the state '{}'", old.id, state.name));
            unmatched.extend(lost.filter(|_| holds_state(old)));
            if matches!((&old.kind, new), (Kind::Source(old), Kind::Source(new)) if keeps_its_input(old, new)) {
                notes.push(format!("source '{}' goes on with the input that it had, not the one now named", old.id));
            }
            matched[index] = Some(old.clone());
        }

        if drop_unmatched {
            notes.extend(unmatched.iter().map(|what| format!("{what}, so that state is dropped")));
        } else {
            problems.extend(unmatched.iter().map(|what| format!("{what}. Put it back, or drop that state with -n")));
        }
        if !problems.is_empty() {
            return Err(Error::Refused { location: snapshot.location(), problems });
        }
        for ((operator, id), _) in operators.iter().zip(&ids).zip(&matched).filter(|(_, old)| old.is_none()) {
            let id = id.as_ref().filter(|_| needs_id(&operator.kind) && !matches!(operator.kind, Kind::Sink(_)));
            notes.extend(id.map(|id| format!("operator '{id}' is new, and starts without state")));
        }
        let kinds = operators.iter().map(|operator| operator.kind.clone()).collect();
        let (number, max_parallelism) = (metadata.number, metadata.max_parallelism);
        Ok(Self { matched, kinds, files: snapshot.files().location(), number, max_parallelism, notes })
    }

    /// Whether the operator takes over state. A source that does is not listed again.
    pub fn restores(&self, operator: usize) -> bool {
        self.matched[operator].is_some()
    }

    /// `graph` is the one that this was made for.
    pub fn task(&self, graph: &JobGraph, subtask: Subtask) -> TaskRestore {
        let vertex = &graph.vertices[subtask.vertex];
        let place = Place { index: subtask.index, parallelism: vertex.parallelism };
        let restore = |&operator: &usize| {
            let old = self.matched[operator].as_ref()?;
            Some((operator, self.operator(old, &self.kinds[operator], place, graph.max_parallelism)))
        };
        let windows = graph.edges.iter().filter(|edge| edge.from == subtask.vertex && edge.combine);
        let floors = windows.map(|edge| graph.vertices[edge.to].operators[0]).filter_map(|window| {
            Some((window, self.matched[window].as_ref()?.subtasks.iter().filter_map(|part| part.watermark).max()?))
        });
        let operators = vertex.operators.iter().filter_map(restore).collect();
        TaskRestore { files: self.files.clone(), number: self.number, operators, floors: floors.collect() }
    }

    /// The forms in which the operator's values may still be stored, besides its present one.
    pub(crate) fn earlier_kinds(&self, operator: usize) -> Vec<Kind> {
        let Some(old) = self.matched[operator].as_ref().filter(|old| old.kind.is_keyed()) else { return Vec::new() };
        let (new, mut earlier) = (&self.kinds[operator], Vec::new());
        for mut kind in old.earlier.iter().chain([&old.kind]).cloned() {
            if let Kind::Process(process) = &mut kind {
                process.states.retain(|state| states(new).iter().any(|kept| kept.name == state.name));
            }
            if kind != *new && !earlier.contains(&kind) {
                earlier.push(kind);
            }
        }
        earlier
    }

    fn operator(&self, old: &OperatorState, new: &Kind, place: Place, groups: u32) -> OperatorRestore {
        let parts = &old.subtasks;
        let own = parts.get(place.index as usize).filter(|_| parts.len() == place.parallelism as usize);
        let predecessors = own.map_or(&parts[..], std::slice::from_ref);
        let states = moves(&old.kind, new);
        let splits = parts.iter().map(|part| part.splits.len());
        let readers = if own.is_some() { splits.filter(|&count| count > 0).count() } else { splits.sum() };
        OperatorRestore {
            finished: predecessors.iter().all(|part| part.finished),
            watermark: predecessors.iter().filter_map(|part| part.watermark).min(),
            splits: place.splits(parts, own),
            readers: readers.min(place.parallelism as usize) as u32,
            keyed: self.keyed(parts, place, groups, &states),
            lists: lists(old, &states, place),
            broadcast_loaded: place.twin(parts).broadcast_loaded,
            pending: place.pending(parts),
            states,
        }
    }

    fn keyed(&self, parts: &[Part], place: Place, groups: u32, states: &[Option<StateMove>]) -> KeyedRestore {
        // With another number of groups, any former subtask may hold any of this one's keys.
        let regrouped = groups != self.max_parallelism;
        let wanted =
            if regrouped { 0..self.max_parallelism } else { groups_of(place.index, groups, place.parallelism) };
        let overlapping = (0..).zip(parts).filter(|&(index, _)| {
            let held = groups_of(index, self.max_parallelism, parts.len() as u32);
            held.start < wanted.end && wanted.start < held.end
        });
        let stay = states.iter().zip(0..).all(|(state, to)| *state == Some(StateMove { to, restamp: false }));
        KeyedRestore {
            stacks: overlapping.map(|(_, part)| part.runs.clone()).collect(),
            groups: wanted,
            partials: parts.iter().flat_map(|part| part.partials.clone()).collect(),
            sequence: parts.iter().map(|part| part.sequence).max().unwrap_or(0),
            unchanged: stay && !regrouped && parts.len() == place.parallelism as usize,
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    index: u32,
    parallelism: u32,
}

impl Place {
    /// A subtask keeps its own. At another parallelism they are dealt out in turn, those with records first.
    fn splits(self, parts: &[Part], own: Option<&Part>) -> Vec<SplitState> {
        let of_a_kind = |watches| parts.iter().flat_map(|part| &part.splits).filter(move |it| it.watches == watches);
        let dealt =
            of_a_kind(false).chain(of_a_kind(true)).skip(self.index as usize).step_by(self.parallelism as usize);
        own.map_or_else(|| dealt.cloned().collect(), |own| own.splits.clone())
    }

    /// A former subtask's parts stay together and in order, and go to the one with its number if there still is one.
    fn pending(self, parts: &[Part]) -> Vec<String> {
        let predecessors = parts.iter().skip(self.index as usize).step_by(self.parallelism as usize);
        predecessors.flat_map(|part| part.pending.clone()).collect()
    }

    /// The former subtask whose broadcast state this one copies.
    fn twin(self, parts: &[Part]) -> &Part {
        &parts[self.index as usize % parts.len()]
    }
}

/// A Kafka source reads the topics that it now names, unless it began with an end.
fn keeps_its_input(old: &Source, new: &Source) -> bool {
    old.connector != new.connector && !matches!(&old.connector, SourceConnector::Kafka(it) if it.end.is_none())
}

fn lists(old: &OperatorState, moves: &[Option<StateMove>], place: Place) -> Vec<RestoredList> {
    let (mut lists, rescaled) = (Vec::new(), old.subtasks.len() != place.parallelism as usize);
    for ((from, state), to) in (0..).zip(states(&old.kind)).zip(moves) {
        let Some(StateMove { to, .. }) = *to else { continue };
        let list = |part: &Part, first, step| Some(RestoredList { run: part.lists.clone()?, from, to, first, step });
        match state.kind {
            StateKind::Operator if rescaled => {
                // Each former subtask starts dealing at another place, so that short lists spread too.
                let first =
                    |index: u32| (place.index + place.parallelism - index % place.parallelism) % place.parallelism;
                lists
                    .extend((0..).zip(&old.subtasks).filter_map(|(it, part)| list(part, first(it), place.parallelism)));
            }
            StateKind::Operator | StateKind::Broadcast => lists.extend(list(place.twin(&old.subtasks), 0, 1)),
            StateKind::Value | StateKind::List | StateKind::Map => {}
        }
    }
    lists
}

fn moves(old: &Kind, new: &Kind) -> Vec<Option<StateMove>> {
    let clock = |state: &State| state.ttl.map(|ttl| ttl.time);
    let find = |old: &State| {
        let (to, new) = (0..).zip(states(new)).find(|(_, new)| new.name == old.name)?;
        Some(StateMove { to, restamp: clock(new).is_some() && clock(new) != clock(old) })
    };
    states(old).iter().map(find).collect()
}

fn check(old: &OperatorState, new: &Kind) -> std::result::Result<(), String> {
    compatibility::check(&old.kind, new)?;
    check_new_ttls(old, new)?;
    let mut earlier = old.earlier.iter().map(|kind| compatibility::check(kind, new));
    earlier.try_for_each(|verdict| verdict.map_err(|reason| format!("for values from an earlier version, {reason}")))
}

/// A new TTL in event time starts at the watermark. With none, all that it covers would expire at once.
fn check_new_ttls(old: &OperatorState, new: &Kind) -> std::result::Result<(), String> {
    let restamped = moves(&old.kind, new).into_iter().flatten().filter(|moved| moved.restamp);
    let mut restamped = restamped.map(|moved| &states(new)[usize::from(moved.to)]);
    let timeless = old.subtasks.iter().any(|part| part.watermark.is_none_or(|watermark| watermark == i64::MIN));
    match restamped.find(|state| timeless && state.ttl.is_some_and(|ttl| ttl.time == TimeDomain::Event)) {
        Some(State { name, .. }) => Err(format!(
            "the state '{name}' has gained a TTL in event time, and the snapshot has no watermark to count it from. \
             Add the TTL from a savepoint of the running job, without draining it"
        )),
        None => Ok(()),
    }
}

/// Whether anything would be lost with it. A source with nothing left would read all of its input again.
fn holds_state(operator: &OperatorState) -> bool {
    let mut parts = operator.subtasks.iter();
    operator.kind.is_source() || parts.any(|part| part.files().next().is_some() || !part.pending.is_empty())
}
