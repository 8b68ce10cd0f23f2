//! A connection that carries whole messages, and with them open files.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::{Channel, Listener};
#[cfg(windows)]
pub use windows::{Channel, Listener, is_elevated};

const MAX_MESSAGE_BYTES: usize = 64 << 10;

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{ErrorKind, Read};
    use std::time::Duration;

    const PATIENCE: Duration = Duration::from_secs(30);

    fn pair(name: &str) -> (Channel, Channel) {
        let folder = if cfg!(windows) { r"\\.\pipe\".into() } else { std::env::temp_dir() };
        let path = folder.join(format!("flarewalk-test-{}-{name}", std::process::id()));
        let listener = Listener::bind(&path).unwrap();
        let connected = Channel::connect(&path).unwrap();
        (listener.accept(PATIENCE).unwrap(), connected)
    }

    #[test]
    fn a_message_waits_to_be_read_and_brings_its_file() {
        let (collector, agent) = pair("file");
        assert!(!agent.wait(Duration::from_millis(1)));
        let program = std::env::current_exe().unwrap();
        collector.send(&7u32, Some(&std::fs::File::open(&program).unwrap())).unwrap();
        assert!(agent.wait(PATIENCE) && agent.wait(Duration::ZERO));
        let (value, file) = agent.receive::<u32>(PATIENCE).unwrap();
        let mut start = [0; 64];
        file.unwrap().read_exact(&mut start).unwrap();
        assert_eq!((value, &start[..]), (7, &std::fs::read(program).unwrap()[..64]));
    }

    #[test]
    fn a_hang_up_shows_at_once_and_loses_no_message() {
        let (collector, agent) = pair("hang-up");
        agent.send(&"last words", None).unwrap();
        assert!(!collector.closes_within(Duration::ZERO));
        agent.hang_up();
        assert!(collector.closes_within(PATIENCE));
        assert_eq!(collector.receive::<String>(PATIENCE).unwrap().0, "last words");
        let end = collector.receive::<String>(PATIENCE).unwrap_err();
        assert_eq!(end.kind(), ErrorKind::UnexpectedEof);
    }
}
