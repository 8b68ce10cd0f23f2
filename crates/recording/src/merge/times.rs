//! Moves a batch from its run's clock to a recording's.

use crate::batch::Batch;

/// What began before zero begins there. A wait is recorded when it ends, and may have begun long
/// before, so such an interval is cut.
pub fn shift(batch: &mut Batch, by_us: i64) {
    let point = |time: &mut u64| *time = time.saturating_add_signed(by_us);
    let interval = |start: &mut u64, length: &mut u64, by: i64| {
        let end = start.saturating_add(*length).saturating_add_signed(by);
        *start = start.saturating_add_signed(by);
        *length = end - *start;
    };
    for process in &mut batch.processes {
        process.end_us.iter_mut().chain([&mut process.start_us]).for_each(point);
    }
    for thread in &mut batch.threads {
        thread.end_us.iter_mut().chain([&mut thread.start_us]).for_each(point);
    }
    for survivor in &mut batch.survivors {
        survivor.freed_us.iter_mut().chain([&mut survivor.allocation.time_us]).for_each(point);
    }
    for collection in &mut batch.collections {
        interval(&mut collection.time_us, &mut collection.duration_us, by_us);
        collection.pauses.iter_mut().for_each(|pause| point(&mut pause.time_us));
    }
    for wait in batch.waits.iter_mut().chain(&mut batch.holds) {
        interval(&mut wait.time_us, &mut wait.duration_us, by_us);
    }
    for awaits in &mut batch.awaits {
        let whole_us = u128::from(awaits.span_us);
        interval(&mut awaits.time_us, &mut awaits.span_us, by_us);
        let part =
            (u128::from(awaits.duration_us) * u128::from(awaits.span_us)).checked_div(whole_us);
        awaits.duration_us = part.map_or(awaits.duration_us, |part| part as u64);
    }
    for span in &mut batch.call_spans {
        interval(&mut span.time_ns, &mut span.duration_ns, by_us.saturating_mul(1000));
    }
    (batch.allocations.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.native_allocations.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.footprints.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.exceptions.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.compilations.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.calls.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.readings.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.requests.iter_mut().map(|event| &mut event.end_us))
        .chain(batch.served.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.losses.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.costs.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.snapshots.iter_mut().map(|event| &mut event.time_us))
        .chain(batch.end.iter_mut().map(|end| &mut end.time_us))
        .for_each(point);
}
