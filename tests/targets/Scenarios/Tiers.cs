using System.Runtime;

namespace Scenarios;

/// <summary>One method that is replaced on the stack, and one that is called until it is promoted.</summary>
static class Tiers
{
    public static void Run()
    {
        LongLoop();
        // Promotion takes two rounds of call counting, each after a pause with no new methods.
        var end = Truth.ThreadCpuUs + 700_000;
        for (var i = 1; i % Work.CallsPerReading != 0 || Truth.ThreadCpuUs < end; i++) Promoted();
        // Printing compiles more methods, so both figures are read first.
        var (count, time) = (JitInfo.GetCompiledMethodCount(), JitInfo.GetCompilationTime());
        Truth.Say("compiled_methods", count);
        Truth.Say("compile_us", (long)time.TotalMicroseconds);
    }

    [MethodImpl(NoInlining)]
    static void LongLoop()
    {
        var x = Work.Sink;
        for (var i = 0; i < 30_000_000; i++) x = Math.Sqrt(x + i);
        Work.Sink = x;
    }

    [MethodImpl(NoInlining)]
    static void Promoted()
    {
        for (var i = 0; i < 10; i++) Work.Rounds(1000);
    }
}
