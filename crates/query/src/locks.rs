//! Time waited, by stack.

use crate::rank::RankBy;
use crate::{Chain, Place, Selection, add, sum};
use flarewalk_recording::WaitKind;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Clone, Serialize)]
pub struct WaitSite<'a> {
    pub count: u64,
    pub wait_us: u64,
    /// The part of `wait_us` in which threads spun, which is an estimate.
    pub spin_us: u64,
    pub max_wait_us: u64,
    #[serde(flatten)]
    pub place: Place<'a>,
    pub stack: Chain<'a>,
}

#[derive(Clone, Serialize)]
pub struct Waits<'a> {
    pub count: u64,
    pub wait_us: u64,
    pub spin_us: u64,
    pub sites: Vec<WaitSite<'a>>,
}

#[derive(Clone, Serialize)]
pub struct Locks<'a> {
    /// These add up to the metric `lock`.
    pub locks: Waits<'a>,
    /// These add up to the metric `wait`.
    pub wait_handles: Waits<'a>,
}

impl<'a> Selection<'a> {
    pub fn locks(&self) -> Locks<'a> {
        Locks { locks: self.waits(WaitKind::Lock), wait_handles: self.waits(WaitKind::Handle) }
    }

    fn waits(&self, kind: WaitKind) -> Waits<'a> {
        let mut sites = FxHashMap::default();
        for wait in &self.recording.waits {
            if wait.kind() == kind
                && self.has_site(wait.thread, wait.stack, None)
                && let Some(span) = self.clip(wait.time_us, wait.duration_us)
            {
                let (stack, waited_us) = (self.chain_by_line(wait.stack), span.end - span.start);
                let empty = || WaitSite {
                    count: 0,
                    wait_us: 0,
                    spin_us: 0,
                    max_wait_us: 0,
                    place: stack.place(),
                    stack,
                };
                let site = sites.entry(stack.id).or_insert_with(empty);
                add(&mut site.wait_us, waited_us);
                if wait.spinning {
                    add(&mut site.spin_us, waited_us);
                } else {
                    (site.count, site.max_wait_us) =
                        (site.count + 1, site.max_wait_us.max(waited_us));
                }
            }
        }
        let mut sites: Vec<_> = sites.into_values().collect();
        sites.rank_by(|site| (Reverse(site.wait_us), site.stack.id));
        Waits {
            count: sum(sites.iter().map(|site| site.count)),
            wait_us: sum(sites.iter().map(|site| site.wait_us)),
            spin_us: sum(sites.iter().map(|site| site.spin_us)),
            sites,
        }
    }
}
