//! Names for code that a JIT other than .NET's has made, from the file that it writes for `perf`.

use crate::os;
use crate::resolved::{ResolvedAddress, Site};
use flarewalk_recording::{Builder, FrameKind, Module, Origin};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

/// How often it looks for the file, and for code that has replaced what it knows.
const PERIOD: Duration = Duration::from_millis(50);
const MAX_LINE_BYTES: u64 = 4096;
const MAX_FUNCTIONS: usize = 1 << 20;

struct Function {
    end: u64,
    name: Box<str>,
    place: Option<Rc<ResolvedAddress>>,
}

pub(crate) struct PerfMap {
    pid: u32,
    /// The process lived then.
    seen: SystemTime,
    polled: Option<Instant>,
    file: Option<BufReader<File>>,
    /// As much of a line as has been written.
    line: Vec<u8>,
    functions: BTreeMap<u64, Function>,
}

impl PerfMap {
    pub fn new(pid: u32) -> Self {
        let (polled, file, line, functions) = Default::default();
        Self { pid, seen: SystemTime::now(), polled, file, line, functions }
    }

    /// Forgets the ids of the builder's old tables.
    pub fn carry_over(&mut self) {
        self.functions.values_mut().for_each(|function| function.place = None);
    }

    pub fn holds(&self, address: u64) -> bool {
        self.functions.range(..=address).next_back().is_some_and(|(_, it)| address < it.end)
    }

    pub fn resolve(&mut self, out: &mut Builder, address: u64) -> Option<Rc<ResolvedAddress>> {
        let is_due = self.polled.is_none_or(|polled| polled.elapsed() > PERIOD);
        if is_due || self.file.is_some() && !self.holds(address) {
            self.read_on();
        }
        let (_, function) =
            self.functions.range_mut(..=address).next_back().filter(|it| address < it.1.end)?;
        let describe = || {
            let (name, origin) = readable(&function.name);
            let module = if origin == Origin::Own { "JIT code" } else { "Node.js" }.into();
            let module =
                out.module(Module { name: module, origin: origin.into(), ..Module::default() });
            let sites = vec![Site::bare(out.frame(&name, Some(module), FrameKind::Native))];
            Rc::new(ResolvedAddress { sites, ..ResolvedAddress::default() })
        };
        Some(function.place.get_or_insert_with(describe).clone())
    }

    fn read_on(&mut self) -> Option<()> {
        self.polled = Some(Instant::now());
        if self.file.is_none() {
            self.file = os::open_perf_map(self.pid, self.seen).map(BufReader::new);
        }
        while self.file.as_mut()?.take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line).ok()? > 0 {
            if self.line.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                self.add(String::from_utf8_lossy(&line).trim_end());
            }
            self.line.truncate(MAX_LINE_BYTES as usize);
        }
        Some(())
    }

    /// A line is a start, a length and a name. It replaces whatever had its addresses.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut words = line.splitn(3, ' ');
        let mut number = || u64::from_str_radix(words.next()?.trim_start_matches("0x"), 16).ok();
        let start = number()?;
        let end = start.checked_add(number().filter(|&len| len > 0)?)?;
        while let Some((&old, _)) =
            self.functions.range(..end).next_back().filter(|it| it.1.end > start)
        {
            self.functions.remove(&old);
        }
        let name = words.next().filter(|_| self.functions.len() < MAX_FUNCTIONS)?.into();
        self.functions.insert(start, Function { end, name, place: None });
        Some(())
    }
}

/// V8 writes `JS:*total /app/cart.js:12:7`, where the sign is the tier. Each is `total (cart.js:12)`.
fn readable(name: &str) -> (String, Origin) {
    let script = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"];
    let rest = script.iter().find_map(|it| name.strip_prefix(it));
    let Some((function, place)) =
        rest.and_then(|it| it.trim_start_matches(['*', '~', '^', '+', '\'']).split_once(' '))
    else {
        return (name.to_owned(), Origin::Own);
    };
    let origin = if place.starts_with("node:") { Origin::Framework } else { Origin::Own };
    let file = place.rsplit('/').next().unwrap_or(place);
    let line = file.rsplit_once(':').map_or(file, |(line, _column)| line);
    (format!("{} ({line})", if function.is_empty() { "anonymous" } else { function }), origin)
}
