namespace Scenarios;

/// <summary>A fixed amount of work on one thread, beside threads that only sleep.</summary>
static class Busy
{
    public static void Run(int millionRounds, int sleepers)
    {
        using var started = new CountdownEvent(sleepers);
        for (var i = 0; i < sleepers; i++) Work.Start($"Sleeper {i}", () => Sleep(started), 256 << 10);
        started.Wait();
        var start = Truth.WallUs;
        Compute(millionRounds);
        Truth.Say("elapsed_us", Truth.WallUs - start);
        Truth.Say("process_cpu_us", Truth.ProcessCpuUs);
        Truth.Say("resident_bytes", Environment.WorkingSet);
        // The benchmark reads the profiler's own costs from /proc before it lets us go.
        Truth.Ready();
        Console.In.ReadToEnd();
    }

    [MethodImpl(NoInlining)]
    static void Compute(int millionRounds)
    {
        for (var i = 0; i < millionRounds * 100; i++) Work.Rounds(10_000);
    }

    [MethodImpl(NoInlining)]
    static void Sleep(CountdownEvent started)
    {
        started.Signal();
        Thread.Sleep(Timeout.Infinite);
    }
}
