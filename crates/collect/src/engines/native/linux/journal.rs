//! What there is to tell of one process, kept until it can be told in order of time.

use super::event::{Entry, Event, Stack};
use flarewalk_processor::Body;
use flarewalk_protocol::Message;
use flarewalk_ring::linux::now_ns;

#[derive(Default)]
pub struct Journal(Vec<(u64, Event)>);

impl Journal {
    pub fn add(&mut self, time_ns: u64, event: Event) {
        self.0.push((time_ns, event));
    }

    pub fn send(&mut self, thread: u32, message: Message<'static>) {
        self.send_at(now_ns(), thread, message, None);
    }

    pub fn send_at(
        &mut self,
        time_ns: u64,
        thread: u32,
        message: Message<'static>,
        stack: Option<Stack>,
    ) {
        self.add(
            time_ns,
            Event::Entry(Box::new(Entry { thread, time_ns, body: Body::Message(message), stack })),
        );
    }

    /// A start, which is told before anything that perf has yet to say of the thread.
    pub fn send_first(&mut self, time_ns: u64, thread: u32, message: Message<'static>) {
        self.add(
            0,
            Event::Entry(Box::new(Entry {
                thread,
                time_ns,
                body: Body::Message(message),
                stack: None,
            })),
        );
    }

    /// An end, which is told after all else of the thread.
    pub fn send_last(&mut self, time_ns: u64, thread: u32, message: Message<'static>) {
        self.add(
            now_ns(),
            Event::Entry(Box::new(Entry {
                thread,
                time_ns,
                body: Body::Message(message),
                stack: None,
            })),
        );
    }

    /// A running sample, which stands for the thread's CPU clock up to `cpu_ns`.
    pub fn ran(&mut self, time_ns: u64, thread: u32, cpu_ns: u64, stack: Stack) {
        let (body, stack) = (Body::Ran { cpu_ns }, Some(stack));
        self.add(time_ns, Event::Entry(Box::new(Entry { thread, time_ns, body, stack })));
    }

    /// Something that concerns no thread.
    pub fn tell(&mut self, time_ns: u64, body: Body<'static>) {
        self.add(time_ns, Event::Entry(Box::new(Entry { thread: 0, time_ns, body, stack: None })));
    }

    pub fn retain(&mut self, keep: impl Fn(&Event) -> bool) {
        self.0.retain(|(_, event)| keep(event));
    }

    pub fn take_until(&mut self, time_ns: u64) -> Vec<Event> {
        self.0.sort_by_key(|entry| entry.0);
        let count = self.0.partition_point(|entry| entry.0 <= time_ns);
        self.0.drain(..count).map(|entry| entry.1).collect()
    }
}
