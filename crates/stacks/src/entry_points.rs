//! Tells what the runtime's entry points are for, though they have no names.
//!
//! Some show it in their instructions. The others are known by the events that come from under them.

use crate::arch::instructions::{draws_random_bits, flow, saves_argument_registers};
use crate::deed::Deed;
use crate::resolved::{Exit, ResolvedAddress};
use flarewalk_recording::RuntimeWork;
use rustc_hash::FxHashMap;

/// Any work of the runtime's may allocate a little. This many samples are most of a megabyte.
const ALLOCATIONS: u32 = 8;

/// Addresses are those of the runtime's file. No other library is entered so.
#[derive(Default)]
pub(crate) struct EntryPoints {
    /// By the start of a function: what its events tell, and how many allocations it has made.
    heard: FxHashMap<u64, (RuntimeWork, u32)>,
    /// By any address in one.
    known: FxHashMap<u64, RuntimeWork>,
}

impl EntryPoints {
    /// Notes that managed code did `deed` through this place.
    pub fn hear(&mut self, place: &ResolvedAddress, deed: Deed) -> Option<()> {
        let Exit::Native { binary, address } = &place.exit else { return None };
        let is_telling = matches!(deed, Deed::Makes(_) | Deed::Locks);
        (is_telling && place.reached_by == Deed::CallsRuntime).then_some(())?;
        let start = binary.borrow_mut().function_start(*address)?;
        let (work, allocations) = self.heard.entry(start).or_default();
        *allocations = allocations.saturating_add(1);
        let told = match deed {
            Deed::Makes(it) if it.is_thrown => RuntimeWork::ExceptionDispatch,
            Deed::Locks if *work == RuntimeWork::None => RuntimeWork::LockSpin,
            _ if *allocations == ALLOCATIONS && *work == RuntimeWork::None => {
                RuntimeWork::Allocation
            }
            _ => *work,
        };
        if std::mem::replace(work, told) != told {
            self.known.clear();
        }
        Some(())
    }

    /// For a place that managed code called.
    pub fn work(&mut self, place: &ResolvedAddress) -> RuntimeWork {
        let (Exit::Native { binary, address }, Deed::CallsRuntime) =
            (&place.exit, place.reached_by)
        else {
            return RuntimeWork::None;
        };
        let heard = |start| Some(self.heard.get(&start)?.0).filter(|&it| it != RuntimeWork::None);
        let find = || match binary.borrow_mut().function_code(*address)? {
            (_, code) if saves_argument_registers(&code) => Some(RuntimeWork::TypeLoading),
            (_, code) if draws_random_bits(&code) => Some(RuntimeWork::JitProbes),
            // An allocation's fast path raises no event, but ends in a jump to the slow one.
            (start, code) => heard(start).or_else(|| {
                let mut targets = flow(&code, start).filter_map(|it| heard(it.jumps_to?));
                targets.find(|&work| work == RuntimeWork::Allocation)
            }),
        };
        *self.known.entry(*address).or_insert_with(|| find().unwrap_or_default())
    }
}
