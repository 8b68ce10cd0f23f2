namespace Scenarios;

/// <summary>Holds six pool threads and 100 MB of heap for a second, one thread being busy.</summary>
static class Pool
{
    public static void Run()
    {
        const int Workers = 6;
        ThreadPool.SetMinThreads(Workers, Workers);
        var gate = new Barrier(Workers + 1);
        for (var i = 0; i < Workers; i++) ThreadPool.QueueUserWorkItem(_ => gate.SignalAndWait());
        gate.SignalAndWait();
        var held = Enumerable.Range(0, 100).Select(_ => new byte[1_000_000]).ToList();
        held.ForEach(block => Array.Fill(block, (byte)1));
        GC.Collect();
        Work.Spin(1200);
        Truth.Say("pool_threads", ThreadPool.ThreadCount);
        Truth.Say("heap_bytes", GC.GetTotalMemory(false));
        Truth.Say("resident_bytes", Environment.WorkingSet);
        Truth.Say("process_cpu_us", Truth.ProcessCpuUs);
        GC.KeepAlive(held);
    }
}
