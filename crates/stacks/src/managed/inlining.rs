//! The frames and lines at one place in JIT code.

use super::modules::Assemblies;
use crate::deed::Deed;
use crate::resolved::{ResolvedAddress, Site, is_helper, is_program_code};
use crate::sources::Sources;
use flarewalk_clr::metadata::split_token;
use flarewalk_clr::names::MethodId;
use flarewalk_protocol::{Code, Inlinee, Mapping, Method};
use flarewalk_recording::{Builder, Frame, FrameId};

/// The mapping for an offset in the function or handler that starts at `start`. A prologue belongs
/// to the statement that follows it.
pub fn mapping_at(mappings: &[Mapping], start: u32, offset: u32) -> Option<Mapping> {
    let (before, after) =
        mappings.split_at(mappings.partition_point(|mapping| mapping.offset <= offset));
    before.last().filter(|last| last.offset >= start).or(after.first()).copied()
}

/// The methods that are inlined at a mapping, with their numbers, innermost first.
fn inlined_at(code: &Code, mapping: Mapping) -> Vec<(u32, &Inlinee)> {
    let (mut chain, mut number) = (Vec::new(), mapping.inlinee);
    while number != 0 {
        let inlinee = code.map.inlinees.get(number as usize - 1);
        let Some(inlinee) = inlinee.filter(|inlinee| inlinee.parent < number) else {
            return Vec::new();
        };
        chain.push((number, inlinee));
        number = inlinee.parent;
    }
    chain
}

fn defined(code: &Code) -> Option<&MethodId> {
    match &code.method {
        Method::Defined(id) => Some(id),
        Method::Named { .. } => None,
    }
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
        let method = defined(code).map(|id| (id.module, id.token));
        let start = code.funclet_at(offset).map_or(0, |funclet| funclet.offset);
        // Handlers come after the body, from the innermost to the outermost.
        let is_outermost = code.funclets.iter().all(|funclet| funclet.offset <= start);
        let mapping = mapping_at(&code.map.mappings, start, offset);
        let called = match method {
            _ if is_helper(&sources.out.frame_at(frame).name) => None,
            Some((module, token)) => self.deed_of_calling(module, token),
            None if sources.out.frame_at(frame).name.contains("IL_STUB_PInvoke") => {
                Some(Deed::CallsNative)
            }
            None => Some(Deed::CallsDelegate),
        };
        let unmapped = Mapping { offset, il: None, inlinee: 0 };
        ResolvedAddress {
            sites: self.sites(code, frame, mapping.unwrap_or(unmapped), sources),
            handler: (start > 0).then(|| self.handler(method, is_outermost)),
            reached_by: called.unwrap_or_default(),
            mapped: mapping
                .filter(|_| code.edited.is_none())
                .map(|mapping| (code.start, Mapping { offset, ..mapping })),
            ..ResolvedAddress::default()
        }
    }

    /// The sites at a mapping that do this, if they are not those of the mapping itself.
    pub fn sites_doing(
        &self,
        code: &Code,
        frame: FrameId,
        at: Mapping,
        deed: Deed,
        sources: &mut Sources,
    ) -> Option<Vec<Site>> {
        if deed != Deed::CallsRuntime {
            return Some(self.sites(code, frame, self.culprit(code, at, deed)?, sources));
        }
        self.enters_monitor(code, at).then(|| {
            let name = "System.Threading.Monitor.Enter(object, ref bool)";
            let enter = sources.out.add_frame(Frame {
                name: name.into(),
                module: self.core_library(),
                namespace_parts: 2,
                type_parts: 1,
                ..Frame::default()
            });
            [self.sites(code, frame, at, sources), vec![Site::bare(enter)]].concat()
        })
    }

    /// The compiled method, and then those inlined at a mapping.
    fn sites(
        &self,
        code: &Code,
        mut frame: FrameId,
        mapping: Mapping,
        sources: &mut Sources,
    ) -> Vec<Site> {
        let mut method = defined(code).filter(|_| code.edited.is_none());
        let mut chain = inlined_at(code, mapping);
        let mut sites = Vec::new();
        loop {
            let callee = chain.pop();
            let location = method.and_then(|method| {
                let lines = self.lines(method.module, sources)?;
                let row = split_token(method.token).1;
                let il = callee.map_or(mapping.il, |(number, _)| self.call_of(code, number));
                lines.location(row, il, code.tier.as_deref(), sources)
            });
            sites.push(Site { frame, location });
            let Some((_, callee)) = callee else { return sites };
            let Some(inlined) = self.inlined_frame(&callee.method, sources.out) else {
                return sites;
            };
            (method, frame) = (Some(&callee.method), inlined);
        }
    }

    /// `None` for a method without a name, or of the runtime's plumbing.
    fn inlined_frame(&self, method: &MethodId, out: &mut Builder) -> Option<FrameId> {
        *self.known.inlined.borrow_mut().entry(method.clone()).or_insert_with(|| {
            let frame = self.frame(method.module, method.token, method.name(self)?);
            is_program_code(&frame.name).then(|| out.add_frame(frame))
        })
    }
}
