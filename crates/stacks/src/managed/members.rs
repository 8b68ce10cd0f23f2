//! What a heap snapshot needs to know of fields and of handlers.

use super::modules::Assemblies;
use crate::sources::Sources;
use flarewalk_clr::metadata::{split_token, table, token};
use flarewalk_clr::names::{MethodId, Modules};
use flarewalk_recording::{Stack, StackId};

impl Assemblies {
    pub fn field_name(&self, module: u64, field: u32) -> Option<String> {
        Some(self.metadata(module)?.text(table::FIELD, split_token(field).1, 1)?.into_owned())
    }

    /// The line that makes delegates of a method, if its own module has just one such.
    pub fn subscription(&self, handler: &MethodId, sources: &mut Sources) -> Option<StackId> {
        let (module, target) = (handler.module, split_token(handler.token).1);
        let lines = self.lines(module, sources)?;
        let sites = |row| {
            let body = self.body(module, row)?;
            let offsets = body.pointers_to(target).filter(|&offset| !body.unsubscribes_at(offset));
            Some(Vec::from_iter(offsets.map(|offset| (row, offset))))
        };
        let rows = 1..=self.metadata(module)?.rows(table::METHOD_DEF);
        let [(row, offset)] = Vec::from_iter(rows.filter_map(sites).flatten())[..] else {
            return None;
        };
        let method = MethodId {
            module,
            token: token(table::METHOD_DEF, row),
            arguments: Default::default(),
        };
        let frame = sources.out.add_frame(self.frame(module, method.token, method.name(self)?));
        let location = lines.location(row, Some(offset), None, sources);
        Some(sources.out.stack(Stack { frame, location, ..Stack::default() }))
    }
}
