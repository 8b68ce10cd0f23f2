//! What perf events are asked to write, and how it is read.

use crate::arch::{PC, PERF_REGISTER_MASK, PERF_REGISTERS};
use crate::os::perf;
use flarewalk_clr::bytes::Bytes;
use flarewalk_ring::Capture;
use perf_event_open_sys::bindings::{self as kernel, perf_event_attr};

/// Every record but a sample ends with the thread, the time and the event.
const TRAILER_BYTES: usize = 24;

pub struct Record {
    pub process: u32,
    pub thread: u32,
    pub time_ns: u64,
    pub event: u64,
    pub kind: Kind,
}

pub enum Kind {
    /// The registers, and the stack from its pointer up. `None` where there is no 64-bit user code.
    Sample(Option<(Box<Capture>, Vec<u8>)>),
    Mapped(Mapped),
    Executed,
    Started {
        thread: u32,
    },
    Ended,
    /// The CPU time of a thread that has ended, on one core, if it had the event from its birth.
    Counted(u64),
    Lost(u64),
}

/// Memory that has become executable.
pub struct Mapped {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub inode: u64,
    pub path: String,
}

pub fn attributes(period_ns: u64, stack_bytes: u32) -> perf_event_attr {
    let mut attributes = perf::clock(period_ns);
    attributes.sample_type = u64::from(
        kernel::PERF_SAMPLE_TID
            | kernel::PERF_SAMPLE_TIME
            | kernel::PERF_SAMPLE_ID
            | kernel::PERF_SAMPLE_REGS_USER
            | kernel::PERF_SAMPLE_STACK_USER,
    );
    attributes.sample_regs_user = PERF_REGISTER_MASK;
    attributes.sample_stack_user = stack_bytes;
    attributes.set_sample_id_all(1);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_task(1);
    attributes
}

pub fn parse(tag: u32, flags: u16, bytes: &[u8]) -> Option<Record> {
    let is_sample = tag == kernel::PERF_RECORD_SAMPLE;
    let mut origin =
        Bytes::at(bytes, if is_sample { 0 } else { bytes.len().checked_sub(TRAILER_BYTES)? })?;
    let (process, thread, time_ns, event) =
        (origin.u32()?, origin.u32()?, origin.u64()?, origin.u64()?);
    let after_ids = Bytes::at(bytes, 8)?;
    let kind = match tag {
        _ if is_sample => Kind::Sample(sample(origin)),
        kernel::PERF_RECORD_MMAP2 => Kind::Mapped(mapped(after_ids)?),
        kernel::PERF_RECORD_COMM if u32::from(flags) & kernel::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            Kind::Executed
        }
        // A child process inherits no event.
        kernel::PERF_RECORD_FORK if Bytes(bytes).u32()? == process => {
            Kind::Started { thread: { after_ids }.u32()? }
        }
        kernel::PERF_RECORD_EXIT => Kind::Ended,
        kernel::PERF_RECORD_READ => Kind::Counted({ after_ids }.u64()?),
        kernel::PERF_RECORD_LOST => Kind::Lost({ after_ids }.u64()?),
        _ => return None,
    };
    Some(Record { process, thread, time_ns, event, kind })
}

fn sample(mut bytes: Bytes) -> Option<(Box<Capture>, Vec<u8>)> {
    (bytes.u64()? == u64::from(kernel::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
    let mut capture = Box::new(Capture::default());
    for number in PERF_REGISTERS {
        match bytes.u64()? {
            pc if number == PC => capture.pc = pc,
            value => capture.set(number, value),
        }
    }
    let room = bytes.u64()?;
    let stack = bytes.take(room as usize)?;
    Some((capture, stack.get(..bytes.u64()? as usize)?.to_vec()))
}

fn mapped(mut bytes: Bytes) -> Option<Mapped> {
    let (start, len, offset, _device, inode) =
        (bytes.u64()?, bytes.u64()?, bytes.u64()?, bytes.u64()?, bytes.u64()?);
    let _generation_and_flags = bytes.take(16)?;
    let path = bytes.0.split(|&byte| byte == 0).next()?;
    Some(Mapped {
        start,
        end: start + len,
        offset,
        inode,
        path: String::from_utf8_lossy(path).into_owned(),
    })
}
