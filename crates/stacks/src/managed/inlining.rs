//! The frames and lines at one place in JIT code.

use super::arguments::ShortName;
use super::modules::Assemblies;
use super::pdb::Line;
use crate::sources::Sources;
use crate::space::{Site, is_program_code};
use flarewalk_clr::metadata::{split_token, table};
use flarewalk_clr::names::{MethodId, Modules};
use flarewalk_protocol::{Code, Inlinee, Mapping, Method};
use flarewalk_recording::{FrameId, FrameKind};

/// The mapping for an offset in the function or handler that starts at `start`. A prologue belongs
/// to the statement that follows it.
pub fn mapping_at(mappings: &[Mapping], start: u32, offset: u32) -> Option<Mapping> {
    let (before, after) =
        mappings.split_at(mappings.partition_point(|mapping| mapping.offset <= offset));
    before.last().filter(|last| last.offset >= start).or(after.first()).copied()
}

/// The mapping at an offset, and the methods inlined there, innermost first.
fn inlined_at(code: &Code, offset: u32) -> Option<(Mapping, Vec<&Inlinee>)> {
    let start = code.funclet_at(offset).map_or(0, |funclet| funclet.offset);
    let mapping = mapping_at(&code.map.mappings, start, offset)?;
    let (mut chain, mut number) = (Vec::new(), mapping.inlinee);
    while number != 0 {
        let inlinee = code.map.inlinees.get(number as usize - 1);
        let inlinee = inlinee.filter(|inlinee| inlinee.parent < number)?;
        chain.push(inlinee);
        number = inlinee.parent;
    }
    Some((mapping, chain))
}

impl Assemblies {
    /// See [`Assemblies::outer_calls`].
    pub fn outer_calls_at(&self, code: &Code, offset: u32) -> Vec<(ShortName, usize)> {
        let (Method::Defined(compiled), Some((_, chain))) =
            (&code.method, inlined_at(code, offset))
        else {
            return Vec::new();
        };
        let inlined = chain.iter().rev().map(|inlinee| &inlinee.method);
        self.outer_calls(&[compiled].into_iter().chain(inlined).collect::<Vec<_>>())
    }

    /// The compiled method, whose frame is given, and then those inlined at an offset.
    pub fn sites(
        &self,
        code: &Code,
        frame: FrameId,
        offset: u32,
        sources: &mut Sources,
    ) -> Vec<Site> {
        let Some((mapping, mut chain)) = inlined_at(code, offset) else {
            return vec![Site::bare(frame)];
        };
        let mut method = match &code.method {
            Method::Defined(id) => Some(id),
            Method::Named { .. } => None,
        };
        let (mut frame, mut sites) = (frame, Vec::new());
        loop {
            let callee = chain.pop();
            let location = method.and_then(|method| {
                let lines = self.lines(method.module, sources)?;
                let line_of = |il| lines.pdb.line(split_token(method.token).1, il);
                let line = match callee {
                    Some(callee) => self.line_of_call(method, callee, line_of),
                    None => line_of(mapping.il?),
                };
                lines.location(line?, code.tier.as_deref(), sources)
            });
            sites.push(Site { frame, location });
            let Some(callee) = callee else { return sites };
            let name = callee.method.name(self).map(|name| name.to_string());
            let Some(name) = name.filter(|name| is_program_code(name)) else { return sites };
            frame = sources.out.frame(&name, self.record(callee.method.module), FrameKind::Managed);
            method = Some(&callee.method);
        }
    }

    /// The runtime's word for where a call is counts only if there is such a call. Without it, the
    /// line is known if no other line of the caller calls a method of that name.
    fn line_of_call(
        &self,
        caller: &MethodId,
        callee: &Inlinee,
        line_of: impl Fn(u32) -> Option<Line>,
    ) -> Option<Line> {
        let (metadata, calls) = (self.metadata(caller.module)?, self.calls(caller)?);
        let name = self.metadata(callee.method.module)?.text(
            table::METHOD_DEF,
            split_token(callee.method.token).1,
            3,
        )?;
        // An explicit implementation has its interface in its name.
        let last_part = |name: &str| name.rsplit('.').next().map(str::to_owned);
        let is = |call: &super::il::Call, name: &str| {
            call.name(metadata).is_some_and(|called| last_part(&called) == last_part(name))
        };
        if calls
            .iter()
            .any(|call| call.offset == callee.call && (is(call, &name) || is(call, "Invoke")))
        {
            return line_of(callee.call);
        }
        let mut lines =
            calls.iter().filter(|call| is(call, &name)).map(|call| line_of(call.offset));
        let first = lines.next()?;
        lines.all(|line| line == first).then_some(first)?
    }
}
