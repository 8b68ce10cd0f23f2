//! Fills a folder with copies of one rotated file, end to end: `day_of_files FILE FOLDER COUNT`.

use flarewalk_recording::{Batch, Outliner, Writer};
use std::error::Error;
use std::fs::{self, File};
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, source, folder, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: day_of_files FILE FOLDER COUNT".into());
    };
    let mut recording = flarewalk_recording::read(File::open(source)?)?.recording;
    fs::create_dir_all(folder)?;
    for number in 0..count.parse::<u32>()? {
        let mut writer =
            Writer::new(File::create(Path::new(folder).join(format!("{number}.flare")))?)?;
        let mut outliner = Outliner::default();
        recording.each_batch(|batch| {
            outliner.add(&batch);
            writer.write(&batch)
        })?;
        writer.write(&Batch { outline: outliner.finish(), ..Batch::default() })?;
        recording.run.started_unix_us += recording.duration_us;
    }
    Ok(())
}
