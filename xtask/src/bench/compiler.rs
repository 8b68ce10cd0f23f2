//! The SDK's C# compiler: deep stacks, much JIT and GC, and every core busy.

use super::rig::Rig;
use super::table::Table;
use anyhow::{Context, Result};
use std::fs;

const CLASSES: usize = 1000;

/// Writes the input, and returns the command that compiles it.
pub fn command(rig: &Rig) -> Result<Vec<String>> {
    let classes: String = (0..CLASSES).map(class).collect();
    let source = format!("using System.Collections.Generic; using System.Linq;\n{classes}");
    fs::write(rig.path("input.cs"), source)?;

    let (_, sdk) = rig.dotnet.sdk()?;
    let runtimes = fs::read_dir(sdk.join("../../shared/Microsoft.NETCore.App"))?;
    let runtime = runtimes.flatten().map(|entry| entry.path()).max().context("no runtime")?;
    let mut line = [&rig.dotnet.host, &sdk.join("Roslyn/bincore/csc.dll")]
        .map(|path| path.display().to_string())
        .to_vec();
    line.extend(["-nologo", "-optimize", "-target:library", "input.cs"].map(String::from));
    for name in ["System.Private.CoreLib", "System.Runtime", "System.Collections", "System.Linq"] {
        line.push(format!("-r:{}/{name}.dll", runtime.display()));
    }

    Ok(line)
}

pub fn measure(rig: &Rig) -> Result<Table> {
    let line = command(rig)?;
    let series =
        rig.interleave("Compiler", &rig.samplers, |profiler| rig.seconds(profiler, &line))?;
    let mut table = Table::beside("A compiler", &rig.samplers);
    table.ratios(&format!("C# compiler on {CLASSES} classes, whole command"), " s", &series);
    Ok(table)
}

fn class(n: usize) -> String {
    format!(
        "public record Order{n}(int Id, string Name, List<decimal> Prices) {{
            public decimal Total() => Prices.Where(p => p > {n}).Select(p => p * 2).Sum();
            public IEnumerable<string> Lines() {{
                foreach (var group in Prices.GroupBy(p => (int)p % 7).OrderBy(g => g.Key))
                    yield return $\"{{Name}} {{group.Key}}: {{group.Count()}}\";
            }}
        }}\n"
    )
}
