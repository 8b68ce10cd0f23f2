//! What the managed hook's messages and the task events do.

use super::Processor;
use super::stacks::At;
use crate::awaits::{Moment, Tasks};
use crate::events::Site;
use crate::output::Output;
use flarewalk_clr::task_events::TaskEvent;
use flarewalk_protocol::{Hook, SiteMark};
use flarewalk_recording::Builder;
use flarewalk_stacks::Deed;

const SILENT: &str = "it ran no start-up hook, as when it is trimmed or has start-up hooks or `EventSource` support off";
const PAUSED: &str = "Requests came so fast that awaits were followed for only a part of the time. \
    Add `--async` to follow all, at a higher cost.";

impl Processor {
    pub(super) fn take_hook(&mut self, output: &mut Output, at: At, news: Hook) {
        let (requests, out) = (&mut self.requests, &mut output.builder);
        match news {
            Hook::Ready => self.unhooked = None,
            Hook::Endpoint(number, name) => _ = requests.endpoints.insert(number, name),
            Hook::Span(number, name) => _ = requests.spans.insert(number, name),
            Hook::Began(context) => requests.began(at.time_us, context),
            Hook::Finished(told) => {
                requests.finished(out, at.time_us, told, |os_id| self.state.known_thread(os_id))
            }
            Hook::Called { name, duration_us } => requests.phase(
                at.context,
                at.time_us.saturating_sub(duration_us)..at.time_us,
                Some(name),
            ),
            Hook::Following(true) => self.tasks = Some(Tasks::default()),
            Hook::Following(false) => {
                self.finish_tasks(output);
                if !self.finished && !std::mem::replace(&mut self.has_paused, true) {
                    self.warn(output, PAUSED.into());
                }
            }
        }
    }

    pub(super) fn take_task(
        &mut self,
        out: &mut Builder,
        at: At,
        event: TaskEvent,
        mark: Option<SiteMark>,
    ) {
        let Site { time_us, thread, stack } = self.marked_site(out, at, Deed::Unknown, mark);
        if let Some(tasks) = &mut self.tasks {
            tasks.take(out, Moment { time_us, thread, context: at.context }, stack, event);
        }
        self.book_awaits(out);
    }

    fn book_awaits(&mut self, out: &mut Builder) {
        let Some(tasks) = &mut self.tasks else { return };
        tasks.ended.drain(..).for_each(|ended| self.requests.awaited(out, ended));
        if let Some((context, span_us)) = tasks.queueing.take() {
            self.requests.phase(context, span_us, None);
        }
    }

    pub(super) fn finish_tasks(&mut self, output: &mut Output) {
        self.tasks.iter_mut().for_each(|tasks| tasks.finish(self.latest_us));
        self.book_awaits(&mut output.builder);
        if self.tasks.take().is_some_and(|tasks| tasks.overflowed) {
            let note =
                "Over a million tasks were under way at once, so some lack their async callers.";
            output.warnings.push(note.to_owned());
        }
    }

    /// Says so once, if the hook has not spoken.
    pub(super) fn miss_hook(&mut self, output: &mut Output) {
        if let Some(applied) = self.unhooked.take() {
            let (pid, why) = (self.pid(), applied.err().unwrap_or_else(|| SILENT.into()));
            self.warn(
                output,
                format!("The requests of process {pid} are not recorded: {why}. All else is."),
            );
        }
    }
}
