//! Corrects the allocation ticks of .NET 8 and 9 by the agent's counts of what lay between them.
//!
//! The counts tell what a tick on each type truly stands for. While a type has the bytes that this
//! predicts, to within chance, its ticks stay as they are. Once it has not, ticks are moved from the
//! types with too many bytes to those with too few, under the stacks of those types' own ticks.

use flarewalk_recording::{Carrier, StackId, Table, TextId, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

pub const UNPLACED: &str = "[allocation site not sampled]";

const DEVIATIONS: f64 = 3.0;
/// A type's mix follows this many of its latest counts.
const REMEMBERED_COUNTS: u32 = 32;
const MAX_MIX: usize = 64;
const REMEMBERED_SITES: usize = 32;
/// How many moved ticks one tick's stack can vouch for.
const TICKS_PER_WITNESS: u32 = 30;
/// All is forgotten when there are this many, which only a program that makes types reaches.
const MAX_KINDS: usize = 4096;
/// The sums are halved after so many ticks, so that a bias that starts late still shows.
const HALF_LIFE_TICKS: u32 = 1 << 14;

/// A type, and whether its objects are big.
pub type Kind = (TextId, bool);

/// A part of one count.
pub struct Found {
    pub kind: Kind,
    pub objects: u32,
    pub bytes: u32,
}

/// What a tick is taken for, in place of its own object.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Moved {
    pub type_name: TextId,
    pub object_bytes: u64,
    /// Where that type was seen to be allocated, if that is evidence enough.
    pub witness: Option<(ThreadId, StackId)>,
}

#[derive(Default)]
struct Account {
    kind: Kind,
    /// The shares of the accounts in the bytes before a tick of this kind.
    mix: Vec<(usize, f64)>,
    counts: u32,
    object_bytes: u64,
    /// Both are in ticks.
    expected: f64,
    given: f64,
    is_biased: bool,
    sites: VecDeque<(ThreadId, StackId)>,
    vouched: u32,
}

impl Account {
    fn owed(&self) -> f64 {
        self.expected - self.given
    }

    fn check(&mut self) {
        self.is_biased |=
            self.owed().abs() > DEVIATIONS * self.expected.max(self.given).max(1.0).sqrt();
    }
}

#[derive(Default)]
pub(crate) struct Census {
    accounts: Vec<Account>,
    places: FxHashMap<Kind, usize>,
    /// The count that waits for its tick, by thread.
    pending: FxHashMap<ThreadId, Vec<Found>>,
    ticks: u32,
    /// For a tick's stack and a type without a witness, the stack that was found for the type.
    pub makers: FxHashMap<(StackId, TextId), StackId>,
}

impl Census {
    pub fn counted(&mut self, thread: ThreadId, found: Vec<Found>) {
        self.pending.insert(thread, found);
    }

    fn place(&mut self, kind: Kind) -> usize {
        *self.places.entry(kind).or_insert_with(|| {
            self.accounts.push(Account { kind, ..Account::default() });
            self.accounts.len() - 1
        })
    }

    fn learn(&mut self, own: usize, found: &[Found]) {
        let total: f64 = found.iter().map(|part| f64::from(part.bytes)).sum();
        let account = &mut self.accounts[own];
        account.counts = (account.counts + 1).min(REMEMBERED_COUNTS);
        let (weight, mut mix) = (1.0 / f64::from(account.counts), std::mem::take(&mut account.mix));
        mix.iter_mut().for_each(|(_, share)| *share *= 1.0 - weight);
        for part in found.iter().filter(|part| part.bytes > 0) {
            let (place, share) = (self.place(part.kind), weight * f64::from(part.bytes) / total);
            self.accounts[place].object_bytes = (part.bytes / part.objects.max(1)).into();
            match mix.iter_mut().find(|known| known.0 == place) {
                Some(known) => known.1 += share,
                None => mix.push((place, share)),
            }
        }
        mix.sort_unstable_by(|one, other| other.1.total_cmp(&one.1));
        mix.truncate(MAX_MIX);
        self.accounts[own].mix = mix;
    }

    pub fn correct(&mut self, thread: ThreadId, stack: StackId, kind: Kind) -> Option<Moved> {
        self.age();
        let own = self.place(kind);
        if let Some(found) = self.pending.remove(&thread) {
            self.learn(own, &found);
        }
        let mix = std::mem::take(&mut self.accounts[own].mix);
        for &(place, share) in &mix {
            self.accounts[place].expected += share;
            self.accounts[place].check();
        }
        let account = &mut self.accounts[own];
        account.expected += 1.0 - mix.iter().map(|(_, share)| share).sum::<f64>();
        account.check();
        account.vouched =
            (account.vouched + TICKS_PER_WITNESS).min(TICKS_PER_WITNESS * REMEMBERED_SITES as u32);
        account.sites.truncate(REMEMBERED_SITES - 1);
        account.sites.push_front((thread, stack));

        let (has_enough, is_biased) = (account.owed() < 0.5, account.is_biased);
        let owed = |place: &usize| self.accounts[*place].owed();
        let creditors = (mix.iter().map(|part| part.0)).filter(|place| {
            has_enough && owed(place) >= 0.5 && (is_biased || self.accounts[*place].is_biased)
        });
        let creditor = creditors.max_by(|one, other| owed(one).total_cmp(&owed(other)));
        self.accounts[own].mix = mix;
        let account = &mut self.accounts[creditor.unwrap_or(own)];
        account.given += 1.0;
        creditor?;
        let witness = account.sites.get(self.ticks as usize % account.sites.len().max(1));
        let witness = witness.copied().filter(|_| account.vouched > 0);
        account.vouched = account.vouched.saturating_sub(1);
        Some(Moved { type_name: account.kind.0, object_bytes: account.object_bytes, witness })
    }

    fn age(&mut self) {
        self.ticks = self.ticks.wrapping_add(1);
        if self.accounts.len() > MAX_KINDS {
            *self = Self::default();
        } else if self.ticks.is_multiple_of(HALF_LIFE_TICKS) {
            for account in &mut self.accounts {
                (account.expected, account.given) = (account.expected / 2.0, account.given / 2.0);
            }
        }
    }

    pub fn end_thread(&mut self, thread: ThreadId) {
        self.pending.remove(&thread);
        self.accounts.iter_mut().for_each(|account| account.sites.retain(|site| site.0 != thread));
    }

    pub fn carry_over(&mut self, carrier: &mut Carrier) {
        self.pending.clear();
        self.makers.clear();
        for account in &mut self.accounts {
            account.kind.0 = carrier.id(Table::Text, account.kind.0);
            for (thread, stack) in &mut account.sites {
                (*thread, *stack) = (carrier.thread(*thread), carrier.stack(*stack));
            }
        }
        self.places = self.accounts.iter().map(|account| account.kind).zip(0..).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 3,000 ticks go to the second of two equal types, and how many of those have its stack.
    fn corrected(is_on_second: impl Fn(u64) -> bool) -> (usize, usize) {
        let mut census = Census::default();
        let ticks = (0..3000).map(|number| {
            if number % 20 < 2 {
                census.counted(
                    0,
                    [0, 1].map(|id| Found { kind: (id, false), objects: 1, bytes: 24 }).into(),
                );
            }
            // A type's id is also that of the stack which allocates it.
            let id = u32::from(is_on_second(number));
            let moved = census.correct(0, id, (id, false));
            moved.map_or((id, Some(id)), |moved| (moved.type_name, moved.witness.map(|it| it.1)))
        });
        let second: Vec<_> = ticks.filter(|tick| tick.0 == 1).collect();
        (second.len(), second.iter().filter(|tick| tick.1 == Some(1)).count())
    }

    #[test]
    fn a_type_gets_its_bytes_and_only_stacks_that_were_seen() {
        assert_eq!(corrected(|number| number % 2 == 1), (1500, 1500));
        assert!(matches!(corrected(|number| number % 10 == 1), (1490..=1510, 1490..)));
        assert!(matches!(corrected(|_| false), (1490..=1510, 0)));
    }
}
