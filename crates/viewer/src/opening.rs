//! What the page shows first.

use flarewalk_query::{GroupBy, Metric};

#[derive(Default)]
pub struct Opening {
    pub metric: Option<Metric>,
    pub own_code: bool,
    pub group_by: GroupBy,
    pub inverted: bool,
    pub idle: bool,
}

impl Opening {
    /// The end of an address, as `web/src/state/route.ts` reads it. Empty for the usual start.
    pub fn fragment(&self) -> String {
        let group = format!("{:?}", self.group_by).to_lowercase();
        let parts = [
            (self.metric.is_some() || self.inverted).then(|| "tab=flame".to_owned()),
            self.metric.map(|metric| format!("metric={metric}")),
            self.own_code.then(|| "own=1".to_owned()),
            (self.group_by != GroupBy::Method).then(|| format!("group={group}")),
            self.inverted.then(|| "inverted=1".to_owned()),
            self.idle.then(|| "idle=1".to_owned()),
        ];
        let joined = parts.into_iter().flatten().collect::<Vec<_>>().join("&");
        if joined.is_empty() { joined } else { format!("#{joined}") }
    }
}
