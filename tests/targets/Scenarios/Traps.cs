namespace Scenarios;

/// <summary>Threads that spend their time in signal handlers, or on stacks with no room for one.</summary>
static class Traps
{
    static int zero;

    /// <summary>Four threads catch real faults, in the company that `guest` names. Then each works for 100 ms.</summary>
    public static void Run(string guest, int milliseconds)
    {
        if (guest == "reporter") report_crashes();
        if (guest == "go") take_sigurg();
        handle_by_jumping();
        handle_on_a_full_stack();
        // A profiler cannot know of a handler at the instant it is installed.
        SpinWait.SpinUntil(() => sigusr2_masks_another_signal() == 1, 3000);
        var end = Truth.WallUs + milliseconds * 1000L;
        Work.Together("Trapper", Enumerable.Range(0, 4).Select(number => new ThreadStart(() =>
        {
            // Half keep the runtime's small signal stack.
            var own = number % 2 == 0;
            if (own) use_own_signal_stack();
            do
            {
                // Each time, its handler is again one that no profiler has seen.
                if (guest == "reporter") report_crashes();
                for (var i = 0; i < 20; i++) Exceptions.CatchNull();
                if (own) raise_sigusr2();
                if (guest == "go") run_on_a_tiny_stack();
                if (number == 0) GC.Collect(0);
                jump_out_of_a_handler();
                for (var i = 0; i < 20; i++) CatchDivision();
            } while (Truth.WallUs < end);
            // By the last of these, its stack is so common that the throw is only counted.
            for (var left = 500; left > 0; left--)
            {
                if (left == 1) jump_out_of_a_handler();
                CatchDivision();
            }
            Afterwards();
        })));
        Work.Start("Masked", () =>
        {
            block_signals();
            Exceptions.CatchOrdinary();
            Truth.Say("still_masked", blocks_sigurg());
        }).Join();
    }

    /// <summary>
    /// Nothing here collects, so the runtime signals no thread by itself. One thread takes turns between
    /// managed code and a tiny stack, while another has to be signalled for each stop. The runtime's handler for
    /// that is where a library written in Go puts it.
    /// </summary>
    public static void TakeTurnsOnATinyStack()
    {
        move_suspension();
        Work.Start("Spinner", () => { while (true) { } });
        for (var end = Truth.ThreadCpuUs + 500_000; Truth.ThreadCpuUs < end; run_unguarded_on_a_tiny_stack())
            Work.Rounds(100_000);
    }

    public static void SpinBlockingSigurg()
    {
        Work.Start("Spinner", () => { block_sigurg(); while (true) { } });
        Work.Spin(500);
    }

    public static void SpinWithASmallSignalStack(int room) => Work.Start("Small", () =>
    {
        use_small_signal_stack(room);
        Afterwards();
    }).Join();

    /// <summary>Says, for each line of input, how many of a handler's mask and the handler of faults differ from what was installed.</summary>
    public static void Watch()
    {
        handle_on_a_full_stack();
        var runtimes = fault_handler();
        Truth.Ready();
        while (Console.ReadLine() != null) Truth.Say("changed", sigusr2_masks_another_signal() + (fault_handler() == runtimes ? 0 : 1));
    }

    [MethodImpl(NoInlining)]
    static void CatchDivision()
    {
        try { zero = Environment.ProcessId / zero; }
        catch (DivideByZeroException) { }
    }

    [MethodImpl(NoInlining)]
    static void Afterwards() => Work.Spin(100);

    [DllImport("interop")] static extern void report_crashes();
    [DllImport("interop")] static extern nint fault_handler();
    [DllImport("interop")] static extern void take_sigurg();
    [DllImport("interop")] static extern void move_suspension();
    [DllImport("interop")] static extern void handle_on_a_full_stack();
    [DllImport("interop")] static extern int sigusr2_masks_another_signal();
    [DllImport("interop")] static extern void use_own_signal_stack();
    [DllImport("interop")] static extern void raise_sigusr2();
    [DllImport("interop")] static extern void handle_by_jumping();
    [DllImport("interop")] static extern void jump_out_of_a_handler();
    [DllImport("interop")] static extern void run_on_a_tiny_stack();
    [DllImport("interop")] static extern void run_unguarded_on_a_tiny_stack();
    [DllImport("interop")] static extern void use_small_signal_stack(int room);
    [DllImport("interop")] static extern void block_signals();
    [DllImport("interop")] static extern void block_sigurg();
    [DllImport("interop")] static extern int blocks_sigurg();
}
