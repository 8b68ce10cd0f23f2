//! Segments open alone, and together give what one long segment would.

use flarewalk_recording::*;

const SECOND: u64 = 1_000_000;

/// In second `n`, a lasting thread runs `Step n` under `Main`, and a new one throws `Error n` and ends.
/// An object of the first of those stays alive. `cuts` says before which seconds a segment starts.
fn seconds(count: u64, renews: bool, mut cuts: impl FnMut(u64) -> bool) -> Vec<Batch> {
    let (mut out, mut segmenter) = (Builder::default(), Segmenter::default());
    out.batch.run = Some(Run { started_unix_us: 100 * SECOND, ..Run::default() });
    out.process(Process { notes: vec!["Lasting.".into()], ..Process::default() });
    let thread = out.thread(Thread { name: "main".into(), ..Thread::default() }).id;
    out.batch.notes.push("Passing.".into());
    let mut main = out.frame("Main", None, FrameKind::Managed);
    let second = |n| {
        let step = out.frame(&format!("Step {n}"), None, FrameKind::Managed);
        let (time_us, stack, wall_us) = (n * SECOND, out.stack_of([main, step]), SECOND as u32);
        out.batch.samples.push(Sample {
            time_us,
            thread,
            stack,
            cpu_us: 7,
            wall_us,
            blocked: false,
        });
        let (name, end_us) = (format!("brief {n}"), Some(time_us + 1));
        let thread = out.thread(Thread { name, start_us: time_us, end_us, ..Thread::default() }).id;
        let type_name = out.text(&format!("Error {n}"));
        out.batch.exceptions.push(Exception {
            time_us,
            thread,
            stack,
            type_name,
            ..Exception::default()
        });
        if n == 0 {
            out.survivor(Allocation {
                thread,
                stack,
                type_name,
                bytes: 9,
                ..Allocation::default()
            });
        }
        let (time_us, cpu_us) = (time_us + SECOND, 7 * (n + 1));
        out.batch.readings.push(Reading { time_us, cpu_us, ..Reading::default() });
        let batch = segmenter.take(&mut out);
        match cuts(n + 1) {
            true if renews => {
                segmenter.renew(&mut out, |carrier| main = carrier.id(Table::Frame, main))
            }
            true => segmenter.cut(),
            false => {}
        }
        batch
    };
    (0..count).map(second).collect()
}

fn merged(batches: &[Batch]) -> Recording {
    let mut merger = Merger::default();
    batches.iter().for_each(|batch| merger.append(batch.clone()).unwrap());
    merger.finish()
}

fn frame_names(recording: &Recording) -> Vec<&str> {
    let mut names: Vec<_> = recording.frames.iter().map(|frame| frame.name.as_str()).collect();
    names.sort_unstable();
    names
}

#[test]
fn where_it_is_cut_changes_nothing() {
    let whole = merged(&seconds(12, false, |_| false));
    assert_eq!((whole.threads.len(), whole.readings.len(), whole.survivors.len()), (13, 12, 1));
    for (renews, every) in [(false, 1), (true, 1), (true, 5)] {
        assert_eq!(merged(&seconds(12, renews, |n| n % every == 0)), whole);
    }
}

#[test]
fn a_segment_opens_alone_with_only_what_it_uses() {
    for renews in [false, true] {
        let last = merged(&seconds(100, renews, |n| n % 2 == 0)[98..]);
        assert_eq!(frame_names(&last), ["Main", "Step 0", "Step 98", "Step 99"]);
        assert_eq!(last.texts, ["Error 0", "Error 98", "Error 99"]);
        assert_eq!((last.run.started_unix_us, last.duration_us), (198 * SECOND, 2 * SECOND));
        let threads = Vec::from_iter(last.threads.iter().map(|thread| thread.name.as_str()));
        assert_eq!(threads, ["main", "brief 0", "brief 98", "brief 99"]);
        assert_eq!(Vec::from_iter(last.readings.iter().map(|r| r.cpu_us)), [7, 14]);
        assert_eq!((last.notes, last.survivors[0].allocation.bytes), (vec!["Lasting.".into()], 9));
    }
}

#[test]
fn a_wait_from_before_the_segment_is_cut_to_it() {
    let mut batches = seconds(3, false, |_| true);
    batches[2].waits.push(Wait { duration_us: 2 * SECOND + 5, ..Wait::default() });
    assert_eq!(merged(&batches[2..]).waits[0].duration_us, 5);
    assert_eq!(merged(&batches).waits[0].duration_us, 2 * SECOND + 5);
}

#[test]
fn the_processes_of_two_runs_stay_apart_and_share_one_clock() {
    let (first, mut second) = (seconds(2, false, |_| false), seconds(1, false, |_| false));
    second[0].run.as_mut().unwrap().started_unix_us += 10 * SECOND;
    let both = merged(&[first, second].concat());
    assert_eq!((both.processes.len(), both.duration_us), (2, 11 * SECOND));
    assert_eq!(frame_names(&both), ["Main", "Step 0", "Step 1"]);
}

#[test]
fn a_window_has_exactly_the_last_events() {
    let mut window = Window::new(3 * SECOND);
    for batch in seconds(100, true, |n| n % 8 == 0) {
        assert!(!window.push(&batch).unwrap());
    }
    let last = window.recording().unwrap();
    let thrown =
        Vec::from_iter(last.exceptions.iter().map(|e| last.texts[e.type_name as usize].as_str()));
    assert_eq!(thrown, ["Error 97", "Error 98", "Error 99"]);
    assert_eq!((last.duration_us, last.samples.len()), (3 * SECOND, 3));
    assert_eq!(Vec::from_iter(last.readings.iter().map(|r| r.cpu_us)), [7, 14, 21]);
    assert!(last.frames.len() < 8);
}
