//! A `.gcdump`, laid out as `GCHeapDump` and `Graph` in PerfView's source write theirs.

fn text(out: &mut Vec<u8>, text: &str) {
    out.extend((text.encode_utf16().count() as u32).to_le_bytes());
    out.extend(text.bytes());
}

fn begin(out: &mut Vec<u8>, class: &str, versions: [u32; 2]) {
    out.extend([4, 4, 1]);
    out.extend(versions.map(u32::to_le_bytes).as_flattened());
    text(out, class);
    out.push(6);
}

/// Always in three bytes, which holds a million.
fn number(out: &mut Vec<u8>, value: i32) {
    out.extend([(value >> 14) as u8 | 0x80, (value >> 7) as u8 | 0x80, value as u8 & 0x7F]);
}

/// A static list of 32 bytes that holds so many orders of 1,000, and one more that nothing holds.
pub fn gcdump(orders: i32) -> Vec<u8> {
    let types = [
        ("UNDEFINED", 0u32),
        ("[.NET Roots]", 0),
        ("[static vars]", 0),
        ("[static var Shop.Cache.<Recent>k__BackingField]", 0),
        ("System.Collections.Generic.List<Shop.Cart+Größe,System.Int32>", 32),
        ("Shop.Order", 24),
        ("Shop.Order (Bytes > 1K)", 24),
    ];
    let mut nodes =
        vec![(1, None, 1..2), (2, None, 2..3), (3, None, 3..4), (4, None, 4..4 + orders)];
    nodes.extend((0..=orders).map(|index| (5 + index % 2, Some(1000), 0..0)));

    let mut out = flarewalk_formats::gcdump::MAGIC.to_vec();
    begin(&mut out, "GCHeapDump", [10, 8]);
    begin(&mut out, "Graphs.MemoryGraph", [1, 0]);
    // The total size, and the root.
    out.extend([0; 12]);
    out.extend((types.len() as u32).to_le_bytes());
    for (name, bytes) in types {
        text(&mut out, name);
        out.extend(bytes.to_le_bytes());
        text(&mut out, "Shop.dll");
    }
    out.extend((nodes.len() as u32).to_le_bytes());
    let mut packed = Vec::new();
    for (id, (type_index, bytes, children)) in (0..).zip(nodes) {
        out.extend((packed.len() as u32).to_le_bytes());
        number(&mut packed, type_index << 1 | i32::from(bytes.is_some()));
        let rest = bytes.into_iter().chain([children.len() as i32]);
        rest.chain(children.map(|child| child - id)).for_each(|it| number(&mut packed, it));
    }
    out.extend((packed.len() as u32).to_le_bytes());
    out.extend(packed);
    // No addresses, the graph's end, 64 bits, and no thinning.
    out.extend([0, 0, 0, 0, 6, 1]);
    out.extend(1f32.to_le_bytes());
    out
}
