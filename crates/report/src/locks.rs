//! The `locks` view.

use super::Report;
use super::json::write_noted;
use super::text::{self, counted, share, time, unless_zero};
use flarewalk_formats::printable;
use flarewalk_query::{Deadlocked, Lock, Locks, Metric, Party, Waits, describe_deadlock};
use std::io::{self, Write};

impl Report<'_> {
    pub(super) fn locks(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(serde::Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            table: Locks<'a>,
            idle_us: u64,
            by_lock: Vec<Lock<'a>>,
            deadlocks: Vec<Vec<Deadlocked<'a>>>,
        }
        let (mut table, deadlocks) = (self.selection.locks(), self.selection.deadlocks());
        table.wait_handles = self.busy.locks().wait_handles;
        let note = self.note(Metric::Lock, table.locks.sites.is_empty());
        if self.options.json {
            table.locks.sites.truncate(self.limit(0));
            table.wait_handles.sites.truncate(self.limit(0));
            let by_lock = self.selection.by_lock().into_iter().take(self.limit(0)).collect();
            return write_noted(
                Json { table, idle_us: self.idle_us, by_lock, deadlocks },
                note,
                out,
            );
        } else if table.locks.sites.len() + table.wait_handles.sites.len() == 0 {
            return text::nothing(note, out);
        }
        for cycle in &deadlocks {
            writeln!(out, "Deadlock: {}\n", printable(&describe_deadlock(cycle)))?;
        }
        self.print_waits(Metric::Lock, &table.locks, self.limit(10), out)?;
        writeln!(out)?;
        if self.idle_us > 0 && table.wait_handles.sites.is_empty() {
            writeln!(out, "{}: only idle ones.", Metric::Wait.title())?;
        } else {
            self.print_waits(Metric::Wait, &table.wait_handles, self.limit(5), out)?;
        }
        self.print_idle(out)
    }

    /// Each lock, with its waiters and holders. Returns whether there was any.
    pub(super) fn print_locks(&self, out: &mut impl Write) -> io::Result<bool> {
        let locks = self.selection.by_lock();
        for lock in locks.iter().take(self.limit(5)) {
            let (name, waits) = (printable(&lock.name), counted(lock.count, "wait"));
            let held = lock.holders.first().map(|it| format!("; held by {}", printable(&it.name)));
            let (total, longest) = (time(lock.wait_us), time(lock.max_wait_us));
            let (held, at) = (held.unwrap_or_default(), self.clock.moment(lock.longest.time_us));
            writeln!(
                out,
                "\n  T{}: {waits}, {total}{held}, longest {longest} at {at}",
                &name[1..]
            )?;
            let mut print = |role: &str, parties: &[Party]| {
                parties.iter().take(self.limit(3)).try_for_each(|it| {
                    let words = format!("{}  {}", it.name, it.place.words().unwrap_or_default());
                    writeln!(
                        out,
                        "    {role} {:>8}  {}",
                        time(it.wait_us),
                        printable(words.trim_end())
                    )
                })
            };
            print("Waiting", &lock.waiters)?;
            print("Holding", &lock.holders)?;
        }
        text::more(locks.len(), self.limit(5), out).map(|()| !locks.is_empty())
    }

    fn print_waits(
        &self,
        metric: Metric,
        waits: &Waits,
        limit: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let title = metric.title();
        let note = self.note(metric, waits.sites.is_empty());
        if let Some(why) = note.filter(|_| waits.sites.is_empty()) {
            let none = if metric.is_recorded(self.recording) { "none" } else { "unknown" };
            return writeln!(out, "{title}: {none}; {why}.");
        }
        let spun = |spin_us| {
            unless_zero(spin_us, |spin_us| format!("; about {} of it spinning", time(spin_us)))
        };
        let (waited, spinning) = (time(waits.wait_us), spun(waits.spin_us));
        writeln!(out, "{title}: {waited} in {}{spinning}", counted(waits.count, "wait"))?;
        note.iter().try_for_each(|note| writeln!(out, "{note}"))?;
        if metric == Metric::Lock && self.print_locks(out)? {
            writeln!(out, "\nBy the stack that waited")?;
        }
        for site in waits.sites.iter().take(limit) {
            let (share, waited) = (share(site.wait_us, waits.wait_us), time(site.wait_us));
            let (waits, longest) = (counted(site.count, "wait"), time(site.max_wait_us));
            if site.count == 0 {
                writeln!(out, "  {share}  about {waited} of spinning")?;
            } else {
                let spinning = spun(site.spin_us);
                writeln!(out, "  {share}  {waited} in {waits}, the longest {longest}{spinning}")?;
            }
            self.print_chain(site.stack, true, out)?;
        }
        text::more(waits.sites.len(), limit, out)
    }
}
