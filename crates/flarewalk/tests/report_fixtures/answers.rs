//! Recordings with source lines, awaits and a heap snapshot.

use super::{frame, managed_process, run, thread};
use flarewalk_recording::*;

pub const CART_SOURCE: &str = "\
async Task Checkout(int count) {
\tawait Pay();
\tReceipt += Price(count);
}
int Price(int count) => price * count;
";

pub fn embedded() -> SourceFile {
    let text = Some(CART_SOURCE.to_owned());
    SourceFile { path: "/src/Cart.cs".into(), text, ..SourceFile::default() }
}

pub fn on_disk(path: String) -> SourceFile {
    let kind = ChecksumKind::Sha256;
    let checksum = kind.of(CART_SOURCE.as_bytes());
    SourceFile { path, checksum_kind: kind.into(), checksum, text: None }
}

/// One second in [`CART_SOURCE`]: 600 ms in `Price`, mostly inlined, and 400 ms joining strings.
/// Its caller awaits it, and it has itself awaited for 250 ms.
pub fn checkout(file: SourceFile) -> Builder {
    let mut builder = Builder::default();
    let b = &mut builder;
    b.batch.run = Some(Run { awaits: true, ..Run::default() });
    let process = managed_process(b, 100, "shop").id;
    let (thread, file) = (thread(b, process, 100, "Main"), b.file(file));
    let mut call = |parent, name, line: Option<(u32, &str)>, like: Stack| {
        let location = line.map(|(line, tier)| {
            let tier = Some(b.text(tier));
            b.location(Location { file, line, tier, method: 0 })
        });
        let frame = frame(b, name);
        b.stack(Stack { parent, frame, location, ..like })
    };
    let plain = Stack::default();
    let (awaiting, inlined) = (Stack { awaiting: true, ..plain }, Stack { inlined: true, ..plain });
    let (checkout, price) = ("Shop.Cart.Checkout(int)", "Shop.Cart.Price(int)");

    let main = call(EMPTY_STACK, "Shop.Main()", None, awaiting);
    let stub = call(main, checkout, None, awaiting);
    let start = "System.Runtime.CompilerServices.AsyncMethodBuilderCore.Start<T>(ref T)";
    let start = call(stub, start, None, awaiting);
    let paying = call(start, checkout, Some((2, "tier 1")), plain);
    let cold = call(start, checkout, Some((3, "tier 0")), plain);
    let hot = call(start, checkout, Some((3, "tier 1")), plain);
    let runs = [
        (call(cold, price, Some((5, "tier 0")), plain), 0..120),
        (call(hot, price, Some((5, "tier 1")), inlined), 120..600),
        (call(hot, "System.String.Concat(string, string)", None, plain), 600..1000),
    ];
    runs.into_iter().for_each(|(stack, ms)| run(b, thread, stack, ms));
    b.batch.awaits.push(Awaits {
        span_us: 0,
        time_us: 0,
        thread,
        stack: paying,
        count: 5,
        duration_us: 250_000,
        ..Awaits::default()
    });
    builder
}

/// A static field holds a linked list of so many orders, each with 1,000 bytes of its own. A local
/// variable holds one more such buffer, and nothing holds a string.
pub fn cache(orders: u32) -> Builder {
    let mut builder = Builder::default();
    let b = &mut builder;
    managed_process(b, 100, "shop");
    b.thread(Thread::default());
    let roots = vec![
        Root { object: 0, kind: RootKind::Stack.into(), name: None },
        Root { object: 2, kind: RootKind::Static.into(), name: Some(b.text("Shop.Cache.Recent")) },
    ];
    let (objects, time_us, pause_us) = (3 + 2 * orders, 500_000, 12_000);
    let mut heap = Snapshot { roots, objects, time_us, pause_us, ..Snapshot::default() };
    let mut object = |type_name, bytes, references: &[ObjectId]| {
        heap.type_names.push(b.text(type_name));
        heap.bytes.push(bytes);
        heap.reference_counts.push(references.len() as u32);
        heap.references.extend(references);
    };
    object("byte[]", 1000, &[]);
    object("string", 40, &[]);
    object("Shop.Cache", 24, &[3]);
    for order in (3..objects).step_by(2) {
        object("Shop.Order", 32, &[order + 1, (order + 2).min(objects - 2)]);
        object("byte[]", 1000, &[]);
    }
    b.batch.snapshots.push(heap);
    builder
}
