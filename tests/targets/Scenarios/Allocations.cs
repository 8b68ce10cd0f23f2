namespace Scenarios;

/// <summary>24 bytes on the heap.</summary>
class Small
{
    public long Value = 1;
}

/// <summary>96 bytes on the heap.</summary>
class Big
{
    public (long, long, long, long, long) First = default, Second = default;
}

/// <summary>Two types in turn, which fools a sampler with a fixed period; then large and pinned arrays.</summary>
static class Allocations
{
    /// <summary>Objects go here so that the JIT cannot keep them on the stack.</summary>
    public static object? Kept;

    public static void Run()
    {
        const long Pairs = 30_000_000;
        Alternate(Pairs);
        Truth.Say("pairs", Pairs);
        Truth.Say("small_bytes", Pairs * Measure(() => Kept = new Small()));
        Truth.Say("big_bytes", Pairs * Measure(() => Kept = new Big()));
        Truth.Say("large_bytes", Measure(Large));
        Truth.Say("pinned_bytes", Measure(Pinned));
    }

    public static long Measure(Action allocate)
    {
        var before = GC.GetAllocatedBytesForCurrentThread();
        allocate();
        return GC.GetAllocatedBytesForCurrentThread() - before;
    }

    [MethodImpl(NoInlining)]
    static void Alternate(long pairs)
    {
        for (long i = 0; i < pairs; i++)
        {
            Kept = new Small();
            Kept = new Big();
            // Under Wine, an unoptimized collector cannot take 30,000 samples a second, and drops some.
            if (i % 100_000 == 0 && Truth.UnderWine) Thread.Sleep(10);
        }
    }

    [MethodImpl(NoInlining)]
    static void Large()
    {
        for (var i = 0; i < 100; i++) Kept = new byte[1_000_000];
    }

    [MethodImpl(NoInlining)]
    static void Pinned()
    {
        for (var i = 0; i < 100; i++) Kept = GC.AllocateArray<int>(250_000, pinned: true);
    }
}
