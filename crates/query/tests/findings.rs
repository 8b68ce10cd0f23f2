//! What looks like an ailment and is none, each beside the nearest thing that is one.

use flarewalk_query::{FindingKind, Selection};
use flarewalk_recording::*;

const MS: u64 = 1000;
const THREADS: u32 = 8;

/// The findings for one second of eight threads on two cores.
fn found(fill: impl Fn(&mut Builder)) -> Vec<FindingKind> {
    let mut builder = Builder::default();
    builder.batch.run = Some(Run { cores: 2, ..Run::default() });
    builder.batch.end = Some(End { time_us: 1000 * MS, exit_code: None });
    let engine = Engine::CpuTimer.into();
    builder.process(Process { runtime_events: true, engine, ..Process::default() });
    (0..THREADS).for_each(|_| _ = builder.thread(Thread::default()));
    fill(&mut builder);
    let recording = builder.finish().unwrap();
    Selection::all(&recording).findings().iter().map(|finding| finding.kind).collect()
}

fn stack(builder: &mut Builder, names: &[&str]) -> StackId {
    let kind =
        |name: &str| if name.starts_with("lib") { FrameKind::Native } else { FrameKind::Managed };
    let frames: Vec<_> = names.iter().map(|name| builder.frame(name, None, kind(name))).collect();
    builder.stack_of(frames)
}

#[test]
fn waiting_for_a_task_matters_only_if_it_takes_the_pool() {
    const POOL: &str = "System.Threading.ThreadPoolWorkQueue.Dispatch()";
    const WAIT: &str = "System.Threading.Tasks.Task.InternalWaitCore(int)";
    let blocked = |threads: u32, names: &[&str]| {
        found(|b| {
            let stacks = [stack(b, &[POOL]), stack(b, names)];
            b.batch.samples.extend((0..THREADS).map(|thread| Sample {
                thread,
                stack: stacks[usize::from(thread < threads)],
                wall_us: 900_000,
                blocked: true,
                ..Sample::default()
            }));
        })
    };
    assert_eq!(blocked(6, &[POOL, "Get()", WAIT]), [FindingKind::SyncOverAsync]);
    assert_eq!(blocked(3, &[POOL, "Get()", WAIT]), []);
    assert_eq!(blocked(6, &["Main()", WAIT]), []);
    assert_eq!(blocked(6, &[POOL, "System.Threading.Tasks.Parallel.For(int)", WAIT]), []);
}

#[test]
fn a_lock_that_each_thread_waits_for_once_is_not_contended() {
    let waited = |times: u32| {
        found(|b| {
            let (stack, duration_us) = (stack(b, &["Get()"]), 400 * MS / u64::from(times));
            let wait = |n| Wait { thread: n % THREADS, stack, duration_us, ..Wait::default() };
            b.batch.waits.extend((0..THREADS * times).map(wait));
        })
    };
    assert_eq!(waited(10), [FindingKind::ContendedLock]);
    assert_eq!(waited(1), []);
}

#[test]
fn pauses_in_which_the_collector_waits_for_a_core_are_not_its_fault() {
    let paused = |leaf| {
        found(|b| {
            let stack = stack(b, &["Main()", leaf]);
            for time_us in (0..10).map(|n| n * 100 * MS) {
                let (reason, duration_us) = ("small allocation".into(), 40 * MS);
                let pauses = vec![Pause { time_us, duration_us }];
                b.batch.collections.push(Collection { reason, pauses, ..Collection::default() });
                let (cpu_us, wall_us) = (20_000, 20_000);
                b.batch.samples.push(Sample {
                    time_us,
                    stack,
                    cpu_us,
                    wall_us,
                    ..Sample::default()
                });
            }
        })
    };
    assert_eq!(paused("libcoreclr.so+0x10"), [FindingKind::GcPauses]);
    assert_eq!(paused("Work()"), []);
}

#[test]
fn a_heap_that_levels_off_or_grows_in_phases_is_no_leak() {
    let grew = |megabytes: [u64; 4], types: [&str; 4]| {
        found(|b| {
            for (at, time_us) in [200, 400, 700, 900].map(|ms| ms * MS).into_iter().enumerate() {
                let generation_bytes = vec![0, 0, megabytes[at] * 1_000_000];
                let full = Collection {
                    time_us,
                    generation: 2,
                    generation_bytes,
                    ..Collection::default()
                };
                b.batch.collections.push(full);
                let type_name = b.text(types[at]);
                b.batch.allocations.push(Allocation {
                    time_us,
                    type_name,
                    bytes: 1,
                    ..Allocation::default()
                });
            }
        })
    };
    assert_eq!(grew([20, 50, 90, 120], ["Order"; 4]), [FindingKind::HeapGrowth]);
    assert_eq!(grew([20, 110, 118, 120], ["Order"; 4]), []);
    assert_eq!(grew([20, 120, 50, 120], ["Order"; 4]), []);
    assert_eq!(grew([20, 50, 90, 120], ["Token", "Token", "Symbol", "Symbol"]), []);
}

#[test]
fn a_collection_that_a_tool_asks_for_is_not_the_programs() {
    let induced = |caller| {
        found(|b| {
            let (stack, reason) = (stack(b, &[caller]), "induced".into());
            b.batch.collections = vec![Collection { stack, reason, ..Collection::default() }; 10];
        })
    };
    assert_eq!(induced("System.GC.Collect()"), [FindingKind::InducedCollections]);
    assert_eq!(induced("libcoreclr.so+0x10"), []);
}

#[test]
fn a_process_is_near_the_limit_only_if_it_is_what_fills_the_container() {
    let filled = |resident_bytes, used_bytes| {
        found(|b| {
            let container = Some(Container { limit_bytes: 1000, used_bytes });
            b.batch.footprints.push(Footprint {
                resident_bytes,
                container,
                ..Footprint::default()
            });
        })
    };
    assert_eq!(filled(900, 950), [FindingKind::NearLimit]);
    assert_eq!(filled(800, 850), []);
    assert_eq!(filled(100, 950), []);
}
