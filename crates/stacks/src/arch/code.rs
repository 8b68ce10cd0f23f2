//! What is read from the machine code of any processor.

/// Where one instruction leads.
pub struct Flow {
    pub jumps_to: Option<u64>,
    pub falls_through: bool,
    pub next: u64,
}

/// One call. Those that differ in neither `target` nor `constant` do the same.
#[derive(Clone, Copy)]
pub struct Call {
    pub end: u64,
    /// Where it goes, or where that is read from. 0 if a register tells.
    pub target: u64,
    /// Its first argument, if that is a constant, as the type of an allocation is.
    pub constant: Option<u64>,
}

/// What one instruction does to the frame, in the order of the fields.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub len: u64,
    /// The stack pointer takes the value of the frame pointer.
    pub leaves: bool,
    /// It is set in a way that cannot be followed.
    pub loses_sp: bool,
    pub adds_before: i64,
    /// Where the frame pointer and the link register are stored or loaded, from the stack pointer.
    pub stores: [Option<i64>; 2],
    pub loads: [Option<i64>; 2],
    pub adds_after: i64,
    /// The frame pointer is set to the stack pointer plus this.
    pub frames: Option<i64>,
    pub next: Next,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Next {
    #[default]
    On,
    Call,
    /// Or a jump through the linker's table, which returns in its place.
    Return,
    Jump(u64),
    Branch(u64),
    /// A `switch`, or a tail call.
    Indirect,
    Nowhere,
}
