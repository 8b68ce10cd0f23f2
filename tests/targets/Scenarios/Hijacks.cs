namespace Scenarios;

/// <summary>
/// Threads are stopped for one collection after another. One has no loop at which to stop, so the
/// runtime replaces a return address. The other is stopped within a loop.
/// </summary>
static class Hijacks
{
    static volatile bool done;

    public static void Run(int collections)
    {
        // Enough to mark that each pause lasts until the profiler has looked at the stopped thread.
        var kept = Enumerable.Range(0, 1_000_000).Select(_ => new object[1]).ToArray();
        Thread[] stopped = [Work.Start("Stopped", Outer), Work.Start("Stopped", Looping)];
        for (var i = 0; i < collections; i++)
        {
            Work.Spin(5);
            GC.Collect();
        }
        done = true;
        Array.ForEach(stopped, thread => thread.Join());
        GC.KeepAlive(kept);
    }

    [MethodImpl(NoInlining)]
    static void Looping()
    {
        while (!done) Work.Rounds(1_000_000);
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Outer()
    {
        while (!done) Work.Sink = Middle(Work.Sink);
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Middle(double x) => Inner(x) + Inner(x + 1);

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Inner(double x) => Math.Sqrt(Math.Sqrt(Math.Sqrt(Math.Sqrt(x) + 1) + 2) + 3);
}
