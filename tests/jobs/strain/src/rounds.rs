//! A source that keeps step with the checkpoints, so that what each one holds does not depend on timing.

use std::cell::Cell;
use std::rc::Rc;

use tidemill::{Context, Env, Function, Millis, Next, Source, Stream};

/// The number of a round, and a place in it.
pub type Turn = (u64, u64);

/// Gives `first` turns, and then `later` in each further round. A round begins once the one before is committed.
pub fn rounds(env: &Env, count: u64, first: u64, later: u64) -> Stream<Turn> {
    let phase = Rc::new(Cell::new(Phase::Emitting));
    let turns = env.source(Rounds { count, first, later, phase: phase.clone() }).id("rounds").parallelism(1);
    // It is chained to the source, so both run in one instance and share the cell.
    turns.apply(|_| Witness(phase)).id("witness").parallelism(1)
}

#[derive(Clone, Copy)]
enum Phase {
    Emitting,
    Emitted { round: u64 },
    Saved { checkpoint: u64 },
    Committed,
}

struct Rounds {
    count: u64,
    first: u64,
    later: u64,
    phase: Rc<Cell<Phase>>,
}

impl Source for Rounds {
    type Out = Turn;
    type Split = Turn;

    fn splits(&self) -> Vec<Turn> {
        vec![(0, 0)]
    }

    fn next(&mut self, next: &mut Turn) -> Next<Turn> {
        let (round, place) = *next;
        if place < if round == 0 { self.first } else { self.later } {
            next.1 += 1;
            return Next::Record((round, place));
        }
        match self.phase.get() {
            _ if round + 1 >= self.count => return Next::End,
            Phase::Emitting => self.phase.set(Phase::Emitted { round }),
            Phase::Emitted { .. } | Phase::Saved { .. } => {}
            Phase::Committed => {
                self.phase.set(Phase::Emitting);
                *next = (round + 1, 0);
                return self.next(next);
            }
        }
        Next::Wait(Millis(2))
    }
}

struct Witness(Rc<Cell<Phase>>);

impl Function for Witness {
    type In = Turn;
    type Out = Turn;

    fn on_record(&mut self, turn: Turn, context: &Context<Turn>) {
        context.emit(turn);
    }

    fn on_checkpoint(&mut self, checkpoint: u64, _: &Context<Turn>) {
        if let Phase::Emitted { round } = self.0.get() {
            eprintln!("round {round} ends in checkpoint {checkpoint}");
            self.0.set(Phase::Saved { checkpoint });
        }
    }

    fn on_commit(&mut self, committed: u64) {
        if matches!(self.0.get(), Phase::Saved { checkpoint } if checkpoint <= committed) {
            self.0.set(Phase::Committed);
        }
    }
}
