namespace Scenarios;

/// <summary>Three frameless, loop-free methods that cost 60:30:10. None has a safepoint.</summary>
static class Split
{
    [MethodImpl(NoInlining)]
    public static void Run(int milliseconds)
    {
        var end = Truth.ThreadCpuUs + milliseconds * 1000L;
        while (Truth.ThreadCpuUs < end) Caller();
        Truth.Say("process_cpu_us", Truth.ProcessCpuUs);
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Caller()
    {
        var x = Work.Sink;
        for (var i = 0; i < 4000; i++) x = Ten(Thirty(Sixty(x)));
        Work.Sink = x;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Sixty(double x) => Tenth(Tenth(Tenth(Tenth(Tenth(Tenth(x))))));

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Thirty(double x) => Tenth(Tenth(Tenth(x)));

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Ten(double x) => Tenth(x);

    // Each root needs the last one's result, so the processor cannot overlap them.
    [MethodImpl(AggressiveInlining)]
    static double Tenth(double x) =>
        Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + Math.Sqrt(3 + x))))))));
}
