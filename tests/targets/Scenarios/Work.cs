namespace Scenarios;

// The JIT makes no tail call from a NoInlining method, so the attribute keeps a frame in two ways.
static class Work
{
    public static double Sink = 1;

    /// <summary>
    /// How many times as long short work must last to be seen. Each poll passes through Wine's one
    /// server, and can come 100 ms late.
    /// </summary>
    public static readonly int Stretch = Truth.UnderWine ? 5 : 1;

    /// <summary>Uses this much of the thread's CPU time, however busy the machine is.</summary>
    [MethodImpl(NoInlining)]
    public static void Spin(int milliseconds)
    {
        var end = Truth.ThreadCpuUs + milliseconds * 1000L;
        for (long left; (left = end - Truth.ThreadCpuUs) > 0;) Rounds(left > 5000 ? 100_000 : 10_000);
    }

    /// <summary>
    /// How many calls of some 50 µs to make between two readings of the clock, which can take 10 µs.
    /// </summary>
    public const int CallsPerReading = 32;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static void Rounds(int count)
    {
        var x = Sink;
        for (var i = 0; i < count; i++) x = Math.Sqrt(x + i);
        Sink = x;
    }

    public static Thread Start(string name, ThreadStart body, int stackBytes = 0)
    {
        var thread = new Thread(body, stackBytes) { Name = name, IsBackground = true };
        thread.Start();
        return thread;
    }

    /// <summary>Runs the bodies at once, on threads named `NAME 0`, `NAME 1` and so on.</summary>
    public static void Together(string name, IEnumerable<ThreadStart> bodies)
    {
        var threads = bodies.Select((body, i) => Start($"{name} {i}", body)).ToList();
        threads.ForEach(thread => thread.Join());
    }
}
