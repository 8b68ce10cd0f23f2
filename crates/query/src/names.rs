//! What things are called in results. Names are the target's own text: escape them on output.

use crate::plumbing::bare_name;
use crate::scope::scopes;
use crate::{Category, GroupBy};
use flarewalk_recording::{
    FrameId, FrameKind, Location, Module, Process, Recording, Stack, StackId, TextId, Thread,
    ThreadId,
};
use serde::{Deserialize, Serialize, Serializer};
use std::borrow::Cow;

/// What a node of a tree stands for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(tag = "kind", content = "id", rename_all = "snake_case")]
pub enum Label {
    #[default]
    Root,
    Thread(ThreadId),
    Frame(FrameId),
    /// The type that was allocated or thrown.
    Type(TextId),
    /// Stands in for a stack without frames.
    NoStack,
    /// In a tree by line, a frame at a line: the first stack that ends there, inlined or not as this is.
    Line(StackId),
    /// The type, namespace or assembly of a frame, which is the first in it.
    Group(GroupBy, FrameId),
    Category(Category),
}

impl Label {
    pub fn name(self, recording: &Recording) -> Cow<'_, str> {
        match self {
            Self::Root => "all".into(),
            Self::Thread(id) => thread_name(&recording.threads[id as usize]),
            Self::Frame(id) => recording.frames[id as usize].name.as_str().into(),
            Self::Line(id) => Self::Frame(recording.stacks[id as usize].frame).name(recording),
            Self::Type(id) => recording.texts[id as usize].as_str().into(),
            Self::NoStack => "[no stack]".into(),
            Self::Category(category) => category.bracketed().into(),
            Self::Group(by, id) => {
                let frame = &recording.frames[id as usize];
                let module = Self::Frame(id).module(recording).map(|module| &*module.name);
                match (by, scopes(frame)) {
                    (GroupBy::Namespace, Some(["", _])) => "[no namespace]",
                    (GroupBy::Namespace, Some([name, _])) | (GroupBy::Type, Some([_, name])) => {
                        name
                    }
                    _ => module.unwrap_or(&frame.name),
                }
                .into()
            }
        }
    }

    pub fn module(self, recording: &Recording) -> Option<&Module> {
        let Self::Frame(id) = self.without_line(recording) else { return None };
        Some(&recording.modules[recording.frames[id as usize].module? as usize])
    }

    pub fn category(self, recording: &Recording) -> Category {
        match self.without_line(recording) {
            Self::Frame(id) | Self::Group(_, id) => Category::of_frame(recording, id),
            Self::Category(category) => category,
            Self::Type(_) => Category::Type,
            _ => Category::Unknown,
        }
    }

    pub fn without_line(self, recording: &Recording) -> Self {
        match self {
            Self::Line(id) => Self::Frame(recording.stacks[id as usize].frame),
            _ => self,
        }
    }

    /// The file and line, in a tree by line.
    pub fn location(self, recording: &Recording) -> Option<Location> {
        let Self::Line(id) = self else { return None };
        Some(recording.locations[recording.stacks[id as usize].location? as usize])
    }

    /// Whether this is part of a stack, rather than a heading over stacks.
    pub fn is_frame(self) -> bool {
        !matches!(self, Self::Root | Self::Thread(_))
    }
}

pub fn thread_name(thread: &Thread) -> Cow<'_, str> {
    match thread.name.as_str() {
        "" => format!("thread {}", thread.os_id).into(),
        name => name.into(),
    }
}

/// The program's file name, or for `dotnet app.dll` the application's, without `.dll`.
pub fn process_name(process: &Process) -> &str {
    let mut names = process.command.iter().filter_map(|word| word.rsplit(['/', '\\']).next());
    match names.next() {
        Some(host @ ("dotnet" | "dotnet.exe")) => {
            names.find_map(|name| name.strip_suffix(".dll")).unwrap_or(host)
        }
        Some(name) => name,
        None => process.app_domain.as_deref().unwrap_or("process"),
    }
}

/// A stack in a table's row. It serializes as its frames' names, root first.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    recording: &'a Recording,
    pub id: StackId,
}

/// The innermost line of a stack.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Place<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl Place<'_> {
    /// Such as `Cart.cs:40`.
    pub fn words(self) -> Option<String> {
        let name = self.file?.rsplit(['/', '\\']).next()?;
        Some(
            self.line
                .filter(|&line| line > 0)
                .map_or(format!("{name}:?"), |line| format!("{name}:{line}")),
        )
    }
}

/// The program's own code above such a frame only passes a request on.
pub(crate) fn is_middleware(name: &str) -> bool {
    name.strip_prefix("Microsoft.AspNetCore.").is_some_and(|rest| rest.contains("Middleware."))
}

/// What waits, throws and collects on behalf of its caller.
pub(crate) fn is_mechanism(name: &str) -> bool {
    ["System.Threading.", "System.Runtime.", "System.GC.", "Interop."]
        .iter()
        .any(|it| name.starts_with(it))
}

/// A method by its type and its own name, such as `Cart.Add`.
pub(crate) fn short(name: &str) -> String {
    if name.starts_with("lambda_method") {
        return "[a compiled expression, such as a handler's]".into();
    }
    let bare = if name.starts_with('[') { name.to_owned() } else { bare_name(name) };
    let words: Vec<_> = bare.split('.').collect();
    let kept = 2 + words.iter().filter(|word| word.is_empty() || word.contains('#')).count();
    words[words.len().saturating_sub(kept)..].join(".")
}

impl<'a> Chain<'a> {
    pub fn place(self) -> Place<'a> {
        self.place_of(self.recording.walk(self.id).find(|entry| entry.location.is_some()))
    }

    fn place_of(self, entry: Option<&Stack>) -> Place<'a> {
        let Recording { locations, files, .. } = self.recording;
        let at = entry.and_then(|entry| Some(locations[entry.location? as usize]));
        Place { file: at.map(|at| &*files[at.file as usize].path), line: at.map(|at| at.line) }
    }

    fn managed(self) -> impl Iterator<Item = &'a Stack> {
        let Self { recording, id } = self;
        recording
            .walk(id)
            .filter(|it| recording.frames[it.frame as usize].kind() == FrameKind::Managed)
    }

    /// The innermost entry that is the program's own code.
    pub(crate) fn own_entry(self) -> Option<&'a Stack> {
        let mut inside = self.managed().take_while(|it| !is_middleware(self.name_of(it)));
        inside.find(|it| {
            let label = Label::Frame(it.frame);
            label.module(self.recording).is_some()
                && label.category(self.recording) == Category::Own
        })
    }

    pub(crate) fn own_place(self) -> Place<'a> {
        self.place_of(self.own_entry())
    }

    fn name_of(self, entry: &Stack) -> &'a str {
        &self.recording.frames[entry.frame as usize].name
    }

    fn short_name_of(self, entry: &Stack) -> String {
        short(self.name_of(entry))
    }

    /// Of that entry, or else of the nearest to the leaf.
    pub(crate) fn short_name(self) -> Option<String> {
        let caller = self.managed().find(|it| !is_mechanism(self.name_of(it)));
        let entry = self
            .own_entry()
            .or(caller)
            .or(self.managed().next())
            .or(self.recording.walk(self.id).next());
        entry.map(|entry| self.short_name_of(entry))
    }

    /// The same with the method that it calls, such as `Rates.Reload → Thread.Sleep`.
    pub(crate) fn doing(self) -> Option<String> {
        let (name, own) = (self.short_name()?, self.own_entry());
        let callee =
            own.and_then(|own| self.managed().take_while(|it| !std::ptr::eq(*it, own)).last());
        Some(
            callee
                .map_or(name.clone(), |callee| format!("{name} → {}", self.short_name_of(callee))),
        )
    }

    pub fn new(recording: &'a Recording, id: StackId) -> Self {
        Self { recording, id }
    }

    pub fn leaf_first(self) -> impl Iterator<Item = &'a str> {
        let Self { recording, id } = self;
        recording.walk(id).map(|stack| recording.frames[stack.frame as usize].name.as_str())
    }
}

impl Serialize for Chain<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.leaf_first().collect::<Vec<_>>().into_iter().rev())
    }
}
