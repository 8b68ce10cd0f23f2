//! The frames and lines at one place in JIT code.

use super::modules::Assemblies;
use super::pdb::Line;
use crate::resolved::ShortName;
use crate::resolved::{ResolvedAddress, Site, is_program_code};
use crate::sources::Sources;
use flarewalk_clr::metadata::split_token;
use flarewalk_clr::names::MethodId;
use flarewalk_protocol::{Code, Inlinee, Mapping, Method};
use flarewalk_recording::{Builder, FrameId, FrameKind};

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
    /// What the metadata tells of an offset in JIT code, whose method has this frame.
    pub fn compiled(
        &self,
        code: &Code,
        frame: FrameId,
        offset: u32,
        sources: &mut Sources,
    ) -> ResolvedAddress {
        let method = match &code.method {
            Method::Defined(id) => Some(id),
            Method::Named { .. } => None,
        };
        let short_name = method.and_then(|id| self.short_name(id));
        let Some((mapping, chain)) = inlined_at(code, offset) else {
            return ResolvedAddress {
                sites: vec![Site::bare(frame)],
                short_name,
                ..ResolvedAddress::default()
            };
        };
        let outer_calls = method.map_or(Vec::new(), |compiled| {
            let inlined = chain.iter().rev().map(|inlinee| &inlinee.method);
            self.outer_calls(&[compiled].into_iter().chain(inlined).collect::<Vec<_>>())
        });
        let sites = self.sites(code, (method, frame), mapping, chain, sources);
        ResolvedAddress { sites, short_name, outer_calls, ..ResolvedAddress::default() }
    }

    /// The compiled method, and then those of `chain`.
    fn sites<'a>(
        &self,
        code: &Code,
        (mut method, mut frame): (Option<&'a MethodId>, FrameId),
        mapping: Mapping,
        mut chain: Vec<&'a Inlinee>,
        sources: &mut Sources,
    ) -> Vec<Site> {
        let mut sites = Vec::new();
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
            let Some(inlined) = self.inlined_frame(&callee.method, sources.out) else {
                return sites;
            };
            (method, frame) = (Some(&callee.method), inlined);
        }
    }

    /// `None` for a method without a name, or of the runtime's plumbing.
    fn inlined_frame(&self, method: &MethodId, out: &mut Builder) -> Option<FrameId> {
        *self.known.inlined.borrow_mut().entry(method.clone()).or_insert_with(|| {
            let name = Some(method.name(self)?.to_string()).filter(|name| is_program_code(name))?;
            Some(out.frame(&name, self.record(method.module), FrameKind::Managed))
        })
    }

    /// The runtime's word for where a call is counts only if there is such a call. Without it, the
    /// line is known if no other line of the caller calls a method of that name.
    fn line_of_call(
        &self,
        caller: &MethodId,
        callee: &Inlinee,
        line_of: impl Fn(u32) -> Option<Line>,
    ) -> Option<Line> {
        let (calls, name) = (self.calls(caller)?, Some(self.short_name(&callee.method)?));
        let names = [name, Some(ShortName::new("Invoke"))];
        if calls.iter().any(|call| call.offset == callee.call && names.contains(&call.name)) {
            return line_of(callee.call);
        }
        let mut lines =
            calls.iter().filter(|call| call.name == name).map(|call| line_of(call.offset));
        let first = lines.next()?;
        lines.all(|line| line == first).then_some(first)?
    }
}
