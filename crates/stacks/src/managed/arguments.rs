//! Finds the calls that the JIT's mappings give to the wrong method.
//!
//! In `Use(Make())`, with `Make` inlined, no mapping marks the way back to the statement. So the call
//! of `Use` lies in the last stretch of `Make`, which would pass for its caller. The IL tells
//! otherwise: `Make` calls nothing of that name, and its caller does so just after it.

use super::modules::Assemblies;
use crate::resolved::ShortName;
use flarewalk_clr::names::{MethodId, Modules};

/// How many calls after an argument's the one that takes it is sought.
const REACH: usize = 3;

impl Assemblies {
    pub fn short_name(&self, method: &MethodId) -> Option<ShortName> {
        ShortName::of(self.metadata(method.module)?, method.token)
    }

    fn called(&self, method: &MethodId) -> Option<Vec<ShortName>> {
        self.calls(method)?.iter().map(|call| call.name).collect()
    }

    /// `chain` is a compiled method and those inlined at one place. Returns each callee that only an
    /// outer one can be calling there, with how many of the chain are then its callers.
    pub(super) fn outer_calls(&self, chain: &[&MethodId]) -> Vec<(ShortName, usize)> {
        let (mut found, mut inner) = (Vec::new(), Vec::new());
        let mut calls = chain.last().filter(|_| chain.len() > 1).and_then(|last| self.called(last));
        for depth in (1..chain.len()).rev() {
            // A delegate can lead anywhere.
            let known = calls.filter(|calls| !calls.contains(&ShortName::new("Invoke")));
            let Some(known) = known else { break };
            inner.extend(known);
            calls = self.called(chain[depth - 1]);
            let (outer, argument) =
                (calls.as_deref().unwrap_or(&[]), self.short_name(chain[depth]));
            for at in (0..outer.len()).filter(|&at| Some(outer[at]) == argument) {
                let next = outer[at + 1..].iter().take(REACH);
                found.extend(next.filter(|name| !inner.contains(name)).map(|&name| (name, depth)));
            }
        }
        found
    }
}
