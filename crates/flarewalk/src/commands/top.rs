//! `flarewalk top`.

use super::record::watch;
use flarewalk_collect::{Allocations, Progress, Sink};
use flarewalk_formats::printable;
use flarewalk_query::{Grouping, Metric, interpret};
use flarewalk_recording::{Batch, Recording, Window};
use flarewalk_report::top::dashboard::{self, Choice};
use flarewalk_report::top::screen::Screen;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

const SHOWN_US: u64 = 5_000_000;
const CTRL_C: u8 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The process to watch
    #[arg(short, long)]
    pid: u32,
}

struct Top {
    window: Window,
    shown: Option<Recording>,
    choice: Choice,
    /// Taken only once there is something to show, so that a refusal is a plain line.
    screen: Option<Screen>,
    warnings: Vec<String>,
    has_quit: bool,
}

impl Top {
    fn draw(&mut self) -> io::Result<()> {
        let Some(recording) = &self.shown else { return Ok(()) };
        let screen = match &mut self.screen {
            Some(screen) => screen,
            none => none.insert(Screen::take()?),
        };
        screen.draw(|rows| dashboard::lines(recording, self.choice, rows))
    }

    fn obey_keys(&mut self) -> io::Result<()> {
        let Some(screen) = &self.screen else { return Ok(()) };
        let (keys, resized) = (screen.keys()?, screen.is_resized());
        for key in &keys {
            match key {
                b'q' | b'Q' | &CTRL_C => self.has_quit = true,
                b'c' => self.choice.metric = Metric::Cpu,
                b'w' => self.choice.metric = Metric::Wall,
                b'a' => self.choice.metric = Metric::Alloc,
                b't' => self.choice.by_total ^= true,
                _ => {}
            }
        }
        if resized || !keys.is_empty() { self.draw() } else { Ok(()) }
    }
}

impl Sink for Top {
    fn write(&mut self, batch: Batch) -> io::Result<()> {
        if self.has_quit || batch.end.is_some() {
            return Ok(());
        }
        self.window.push(&batch)?;
        interpret(self.shown.insert(self.window.recording()?), &Grouping::default());
        self.draw()
    }

    fn progress(&mut self, _: &Progress) -> bool {
        // The only error is that the terminal is gone.
        self.has_quit |= self.obey_keys().is_err();
        if self.has_quit {
            self.screen = None;
        }
        !self.has_quit
    }

    fn warn(&mut self, warning: &str) {
        self.warnings.push(warning.to_owned());
    }

    fn wants_segment(&self) -> bool {
        self.window.wants_segment()
    }

    fn flush_interval(&self) -> Duration {
        Duration::from_millis(if self.shown.is_some() { 1000 } else { 250 })
    }
}

pub fn run(Args { pid }: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "`top` needs a terminal for its input and output; without one, use \
         `flarewalk record -d 5s -p {pid}`"
    );
    let (shown, choice, screen, warnings, has_quit) = Default::default();
    let mut top = Top { window: Window::new(SHOWN_US), shown, choice, screen, warnings, has_quit };
    let outcome = watch(pid, true, Allocations::Sampled, &mut top);
    top.screen = None;
    top.warnings.iter().for_each(|warning| eprintln!("flarewalk: {}", printable(warning)));
    outcome?;
    if !top.has_quit && flarewalk_collect::command_of(pid).is_empty() {
        eprintln!("flarewalk: process {pid} has ended");
    }
    Ok(ExitCode::SUCCESS)
}
