namespace Scenarios;

/// <summary>A program with a SIGPROF handler of its own, and a thread that blocks every signal.</summary>
static class Signals
{
    public static void Run()
    {
        count_sigprof();
        for (var i = 0; i < 10; i++)
        {
            WithHandler();
            raise_sigprof();
        }
        Truth.Say("sigprof_seen", sigprof_seen());
        Work.Start("Masked", Masked).Join();
    }

    [MethodImpl(NoInlining)]
    static void WithHandler() => Work.Spin(30);

    static void Masked()
    {
        block_signals();
        Work.Spin(300);
        Truth.Say("masked_cpu_us", Truth.ThreadCpuUs);
    }

    [DllImport("interop")] static extern void count_sigprof();
    [DllImport("interop")] static extern void raise_sigprof();
    [DllImport("interop")] static extern int sigprof_seen();
    [DllImport("interop")] static extern void block_signals();
}
