//! What every keyed operator's state has in common: a store, a share of the slot, and a way in and out of snapshots.

use tidemill_budget::{Account, Reservation};
use tidemill_snapshot::{OperatorRestore, Part, read_runs};
use tidemill_state::layout::StoredKey;
use tidemill_state::run::Cursor;
use tidemill_state::{BackendOptions, Delta, Journal, Partial, Scope, Store, key_group, subtask_of};

use super::Head;
use crate::Task;
use crate::chain::Chain;
use crate::error::{Error, Result};

/// Asking RocksDB for the size of its files takes its lock.
const CHARGES_A_LOOK_AT_DISK: u64 = 16;

pub(crate) struct KeyedState {
    pub(super) store: Store,
    operator: usize,
    options: BackendOptions,
    groups: u32,
    account: Account,
    reservation: Reservation,
    files: Reservation,
    charges: u64,
    /// Whether the journal has been given up until the next checkpoint.
    starts_over: bool,
}

/// An entry of a snapshot.
#[derive(Clone, Copy)]
pub(crate) struct Restored<'a> {
    pub(super) stored_key: &'a [u8],
    pub(super) parsed: StoredKey<'a>,
    pub(super) value: &'a [u8],
    pub(super) operator: &'a OperatorRestore,
}

impl Restored<'_> {
    pub(super) fn scope<S: Scope>(bytes: &[u8]) -> Result<S> {
        S::read(bytes).ok_or_else(Self::foreign)
    }

    pub(super) fn foreign() -> Error {
        Error::failed("the snapshot holds an entry that this kind of operator does not write")
    }
}

impl KeyedState {
    pub(super) fn open(task: &Task) -> Result<Self> {
        let graph = task.exchange.graph();
        let in_slot =
            |&(_, it): &(usize, &tidemill_graph::Vertex)| it.slot_sharing_group == task.vertex().slot_sharing_group;
        let vertices = graph.vertices.iter().enumerate().filter(in_slot);
        let sharers = vertices.filter(|&(vertex, _)| graph.head(vertex).kind.is_keyed()).count();
        let (kind, scratch) = (task.state.backend, task.state.scratch.clone());
        let options = BackendOptions { kind, scratch, memory: task.budget.limit() / sharers };
        let name = format!("the state of '{}'", graph.head(task.vertex).name);
        let (account, files) = (task.budget.account(&name), task.budget.disk_account(name).reservation());
        let (store, operator, groups) = (Store::open(&options)?, task.vertex().operators[0], graph.max_parallelism);
        Ok(Self {
            store,
            operator,
            options,
            groups,
            reservation: account.reservation(),
            account,
            files,
            charges: 0,
            starts_over: false,
        })
    }

    /// Counts the store against the slot, with `more` for the operator's tables and timers.
    pub(super) fn charge(&mut self, more: usize) -> Result<()> {
        self.leave_headroom(more)?;
        self.charges += 1;
        if self.charges.is_multiple_of(CHARGES_A_LOOK_AT_DISK) {
            self.files.resize(self.store.bytes_on_disk()).map_err(|error| Error::from(error).at(self.operator))?;
        }
        self.reservation.resize(self.store.footprint() + more).map_err(|error| Error::from(error).at(self.operator))
    }

    /// What the slot's guests will take cannot be known beforehand, and they never give it back. So caches give way.
    fn leave_headroom(&mut self, more: usize) -> Result<()> {
        // Caches shrink while less than this part of the slot is free, down to this part of the size that they began with.
        const HEADROOM_SHARE: usize = 6;
        const LEAST_SHARE: usize = 8;
        let budget = self.account.budget();
        while let Some(memory) = self.store.spills_beyond().map(|memory| memory - memory / 4)
            && memory > self.options.memory / LEAST_SHARE
            && let others = budget.used() - self.reservation.bytes()
            && others + self.store.footprint() + more > budget.limit() - budget.limit() / HEADROOM_SHARE
        {
            self.store.shrink_to(memory)?;
        }
        Ok(())
    }

    /// For when most of the state is about to be deleted: writing what is left then costs less than noting each deletion.
    pub(super) fn have_next_checkpoint_start_over(&mut self) {
        self.starts_over |= self.store.journal.take().is_some();
    }

    fn start_journal(&mut self) {
        let memory = self.store.spills_beyond().unwrap_or(self.options.memory);
        let options = BackendOptions { memory, ..self.options.clone() };
        self.store.journal.get_or_insert_with(|| Journal::new(&options, self.groups, self.account.clone()));
    }
}

/// Gives the head its state, if the task has any to take over. Returns its watermark.
pub(crate) fn restore(task: &Task, chain: &mut Chain, head: &mut impl Head) -> Result<i64> {
    let Some(state) = head.state() else { return Ok(i64::MIN) };
    let has_checkpoints = task.state.shared.is_some();
    // Unless it can build on the restored runs, the next checkpoint must hold all that they do.
    if has_checkpoints && task.kept_runs().is_none() {
        state.start_journal();
    }
    let Some((restore, operator)) = task.restore.as_ref().zip(task.restored_head()) else { return Ok(i64::MIN) };
    state.store.sequence = operator.keyed.sequence;
    let (groups, parallelism, files) = (state.groups, task.vertex().parallelism, task.storage.folder(&restore.files)?);

    let watermark = operator.watermark.unwrap_or(i64::MIN);
    head.resume(chain, watermark, operator)?;
    let is_ours = |key: &[u8]| subtask_of(key_group(key, groups), groups, parallelism) == task.subtask;
    let mut unaccounted = 0;
    for stack in &operator.keyed.stacks {
        let mut entries = read_runs(&files, stack, operator.keyed.groups.clone())?;
        while entries.advance()? {
            let entry = entries.entry();
            let (Some(value), parsed) = (entry.value, StoredKey::parse(entry.key)) else { continue };
            let parsed = parsed.ok_or_else(Restored::foreign)?;
            if is_ours(parsed.key) {
                head.restore(chain, Restored { stored_key: entry.key, parsed, value, operator })?;
            }
            unaccounted += entry.key.len() + value.len();
            if chain.steps.is_full() || unaccounted >= 64 << 10 {
                unaccounted = 0;
                task.control.0.give_way()?;
                head.run_steps(chain)?;
            }
        }
    }
    head.run_steps(chain)?;
    if let Some(state) = head.state().filter(|_| has_checkpoints) {
        state.start_journal();
    }
    // These are changes, which no restored run has.
    for run in &operator.keyed.partials {
        let mut packs = read_runs(&files, std::slice::from_ref(run), operator.keyed.groups.clone())?;
        while packs.advance()? {
            task.control.0.give_way()?;
            let partials = Partial::all_of(packs.entry()).ok_or_else(Restored::foreign)?;
            for partial in partials.into_iter().filter(|partial| is_ours(partial.key)) {
                head.restore_partial(chain, partial)?;
                if chain.steps.is_full() {
                    head.run_steps(chain)?;
                }
            }
        }
    }
    head.run_steps(chain)?;
    Ok(watermark)
}

/// The changes since the last checkpoint or, where none have been noted, the whole state.
pub(crate) fn snapshot(chain: &mut Chain, head: &mut impl Head, part: &mut Part) -> Result<Option<Delta>> {
    let Some(state) = head.state() else { return Ok(None) };
    let (everything, starts_over) = (state.store.journal.is_none(), std::mem::take(&mut state.starts_over));
    if everything {
        state.start_journal();
        state.store.journal.iter_mut().for_each(Journal::start_over);
        state.store.note_everything()?;
    }
    head.save(chain, everything)?;
    part.broadcast_loaded = head.has_loaded_broadcast();
    let all_is_in_store = head.keeps_nothing();
    Ok(head.state().and_then(|KeyedState { store, .. }| {
        part.sequence = store.sequence;
        if all_is_in_store && store.is_known_to_be_empty() {
            store.journal.iter_mut().for_each(Journal::start_over);
        }
        let changes = store.journal.as_mut().map(Journal::seal);
        store.journal.take_if(|_| everything && !starts_over);
        changes
    }))
}
