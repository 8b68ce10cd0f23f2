using System.Runtime;

namespace Scenarios;

/// <summary>Collections of every generation: caused by allocation, induced, and in the background.</summary>
static class Collections
{
    public static void Run()
    {
        var live = Enumerable.Range(0, 500_000).Select(_ => new Big()).ToArray();
        while (GC.CollectionCount(0) < 5) Allocations.Kept = new byte[1000];
        Induce();
        if (GCSettings.LatencyMode != GCLatencyMode.Batch)
        {
            var last = GC.GetGCMemoryInfo(GCKind.Background).Index;
            GC.Collect(2, GCCollectionMode.Forced, blocking: false);
            var patience = Stopwatch.StartNew();
            while (GC.GetGCMemoryInfo(GCKind.Background).Index == last && patience.Elapsed.Seconds < 10) Thread.Sleep(1);
        }
        GC.Collect();
        Truth.Say("heap_bytes", GC.GetGCMemoryInfo().HeapSizeBytes);
        Truth.Say("background_number", GC.GetGCMemoryInfo(GCKind.Background).Index);
        Truth.Say("pause_us", (long)GC.GetTotalPauseDuration().TotalMicroseconds);
        Truth.Say("server_gc", GCSettings.IsServerGC);
        for (var generation = 0; generation <= 2; generation++) Truth.Say($"count_{generation}", GC.CollectionCount(generation));
        GC.KeepAlive(live);
    }

    [MethodImpl(NoInlining)]
    static void Induce()
    {
        for (var i = 0; i < 6; i++) GC.Collect(i % 3);
    }
}
