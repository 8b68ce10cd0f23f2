namespace Scenarios;

/// <summary>Programs that are short of something, or that a profiler could slow.</summary>
static class Confined
{
    public static void Run(string mode)
    {
        switch (mode)
        {
            case "brief-threads":
                run_brief_threads(400);
                Truth.Say("process_cpu_us", Truth.ProcessCpuUs);
                break;
            case "coroutines": Work.Start("Coroutines", run_coroutines).Join(); break;
            case "descriptors": CountDescriptors(); break;
            case "exec": WorkAndExec(); break;
            case "exits": EndTogether(4000); break;
            case "multicore-jit": RecordJitProfile(); break;
            case "undumpable":
                const int SetDumpable = 4;
                prctl(SetDumpable, 0);
                Duty.Run();
                break;
            default: throw new ArgumentException($"There is no mode named {mode}.");
        }
    }

    static void CountDescriptors()
    {
        var worked = new Barrier(201);
        for (var i = 0; i < 200; i++) Work.Start("Worker", () => { Work.Spin(5); worked.SignalAndWait(); Thread.Sleep(-1); });
        worked.SignalAndWait();
        Work.Spin(300);
        Truth.Say("descriptors", Directory.GetFileSystemEntries("/proc/self/fd").Length);
    }

    static void EndTogether(int count)
    {
        var (go, waiting) = (new ManualResetEvent(false), new CountdownEvent(count));
        var threads = Enumerable.Range(0, count).Select(_ => Work.Start("Waiter", () => { waiting.Signal(); go.WaitOne(); }, 256 << 10)).ToList();
        waiting.Wait();
        var start = Truth.WallUs;
        go.Set();
        threads.ForEach(thread => thread.Join());
        Truth.Say("joined_us", Truth.WallUs - start);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void WorkAndExec()
    {
        Work.Spin(300);
        execv("./awkward", ["./awkward", "last", null]);
    }

    static void RecordJitProfile()
    {
        System.Runtime.ProfileOptimization.SetProfileRoot(".");
        System.Runtime.ProfileOptimization.StartProfile("jit.profile");
        Work.Spin(1);
        System.Runtime.ProfileOptimization.StartProfile(null);
    }

    [DllImport("libc")] static extern int execv(string path, string?[] words);
    [DllImport("libc")] static extern int prctl(int option, long value);
    [DllImport("interop")] static extern void run_brief_threads(int count);
    [DllImport("libcoroutines")] static extern void run_coroutines();
}
