//! Writes a recording that is in memory as one segment.

use super::Writer;
use crate::batch::Batch;
use crate::recording::Recording;
use crate::snapshot::Snapshot;
use crate::tables::End;
use prost::Message;
use std::io::{self, Write};

/// A batch is closed once it holds about this many bytes.
const BATCH_BYTES: usize = 1 << 20;

impl Recording {
    /// Gives the recording as batches, from which a merger makes the same again.
    pub fn each_batch(&self, mut take: impl FnMut(Batch) -> io::Result<()>) -> io::Result<()> {
        let take = &mut take;
        let run = Some(self.run.clone());
        take(Batch { run, notes: self.notes.clone(), ..Batch::default() })?;
        list(&self.modules, |batch| &mut batch.modules, take)?;
        list(&self.texts, |batch| &mut batch.texts, take)?;
        list(&self.files, |batch| &mut batch.files, take)?;
        list(&self.locations, |batch| &mut batch.locations, take)?;
        list(&self.frames, |batch| &mut batch.frames, take)?;
        list(&self.labels, |batch| &mut batch.labels, take)?;
        list(&self.stacks[1..], |batch| &mut batch.stacks, take)?;
        list(&self.processes, |batch| &mut batch.processes, take)?;
        list(&self.threads, |batch| &mut batch.threads, take)?;
        records(self.samples.iter(), |batch| &mut batch.samples, take)?;
        list(&self.allocations, |batch| &mut batch.allocations, take)?;
        list(&self.survivors, |batch| &mut batch.survivors, take)?;
        list(&self.exceptions, |batch| &mut batch.exceptions, take)?;
        list(&self.collections, |batch| &mut batch.collections, take)?;
        list(&self.compilations, |batch| &mut batch.compilations, take)?;
        list(&self.waits, |batch| &mut batch.waits, take)?;
        list(&self.calls, |batch| &mut batch.calls, take)?;
        list(&self.call_spans, |batch| &mut batch.call_spans, take)?;
        list(&self.awaits, |batch| &mut batch.awaits, take)?;
        list(&self.requests, |batch| &mut batch.requests, take)?;
        list(&self.served, |batch| &mut batch.served, take)?;
        list(&self.holds, |batch| &mut batch.holds, take)?;
        list(&self.native_allocations, |batch| &mut batch.native_allocations, take)?;
        list(&self.footprints, |batch| &mut batch.footprints, take)?;
        list(&self.readings, |batch| &mut batch.readings, take)?;
        list(&self.costs, |batch| &mut batch.costs, take)?;
        list(&self.losses, |batch| &mut batch.losses, take)?;
        records(self.snapshots.iter().flat_map(pieces), |batch| &mut batch.snapshots, take)?;
        let exit_code = self.end.and_then(|end| end.exit_code);
        take(Batch { end: Some(End { time_us: self.duration_us, exit_code }), ..Batch::default() })
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut writer = Writer::new(out)?;
        self.each_batch(|batch| writer.write(&batch))
    }
}

fn list<T: Message + Clone>(
    all: &[T],
    field: fn(&mut Batch) -> &mut Vec<T>,
    take: &mut impl FnMut(Batch) -> io::Result<()>,
) -> io::Result<()> {
    records(all.iter().cloned(), field, take)
}

fn records<T: Message>(
    all: impl Iterator<Item = T>,
    field: fn(&mut Batch) -> &mut Vec<T>,
    take: &mut impl FnMut(Batch) -> io::Result<()>,
) -> io::Result<()> {
    let (mut batch, mut bytes) = (Batch::default(), 0);
    for record in all {
        bytes += 2 + record.encoded_len();
        field(&mut batch).push(record);
        if bytes >= BATCH_BYTES {
            take(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if bytes > 0 { take(batch) } else { Ok(()) }
}

/// The first piece has all but the objects.
fn pieces(whole: &Snapshot) -> impl Iterator<Item = Snapshot> {
    const OBJECTS: usize = 1 << 16;
    let Snapshot { id, process, time_us, pause_us, objects, at_exit, .. } = *whole;
    let (missing, roots, fields) =
        (whole.missing.clone(), whole.roots.clone(), whole.fields.clone());
    let head = Snapshot {
        id,
        process,
        time_us,
        pause_us,
        objects,
        missing,
        roots,
        fields,
        at_exit,
        ..Snapshot::default()
    };
    let (mut references, mut held_in) = (&whole.references[..], &whole.reference_fields[..]);
    let lists = whole.type_names.chunks(OBJECTS).zip(whole.bytes.chunks(OBJECTS));
    let rest =
        lists.zip(whole.reference_counts.chunks(OBJECTS)).map(move |((names, bytes), counts)| {
            let len = counts.iter().map(|&count| count as usize).sum();
            Snapshot {
                id,
                process,
                type_names: names.into(),
                bytes: bytes.into(),
                reference_counts: counts.into(),
                references: references.split_off(..len).unwrap_or_default().into(),
                reference_fields: held_in.split_off(..len).unwrap_or_default().into(),
                ..Snapshot::default()
            }
        });
    [head].into_iter().chain(rest)
}
