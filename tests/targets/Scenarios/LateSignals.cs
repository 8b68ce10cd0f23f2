namespace Scenarios;

/// <summary>
/// Waits in managed code until the runtime stops its threads, and then makes a blocking call with no
/// retry, which the runtime's signal reaches. It needs `late.c` preloaded, and tiering off.
/// </summary>
static unsafe class LateSignals
{
    const int Spinning = 1, Missed = -1, Count = -1;

    /// <summary>Each kind of call, until the signal has reached it once.</summary>
    public static void EveryCall(bool collecting)
    {
        var state = late_prepare(30);
        var (calls, harmed) = (late_call(Count), 0);
        if (collecting) new Thread(Collect) { IsBackground = true }.Start();
        for (var i = 0; i < calls; i++) harmed += CallUntilHit(state, i);
        Truth.Say("calls", calls);
        Truth.Say("harmed", harmed);
    }

    /// <summary>One call for each line of input. A stop is rare here, so the call waits long for its signal.</summary>
    public static void OnRequest()
    {
        var state = late_prepare(500);
        late_call(Count);
        Truth.Ready();
        while (Console.ReadLine() is not null)
        {
            new Thread(() => Announce(state)).Start();
            Truth.Say("harmed", CallUntilHit(state, 0));
        }
    }

    /// <summary>Keeps a thread in managed code, while signals for it go astray.</summary>
    public static void Stray()
    {
        Work.Start("Spinner", () => { while (true) { } });
        Truth.Ready();
        Console.ReadLine();
        late_stray(300);
        Truth.Say("done", "straying");
        Console.ReadLine();
    }

    static void Announce(int* state)
    {
        while (Volatile.Read(ref *state) != Spinning) Thread.Yield();
        Truth.Say("done", "spinning");
    }

    static void Collect()
    {
        for (; ; Thread.Sleep(1)) GC.Collect();
    }

    [MethodImpl(NoInlining)]
    static int CallUntilHit(int* state, int index)
    {
        while (true)
        {
            Volatile.Write(ref *state, Spinning);
            while (Volatile.Read(ref *state) == Spinning) { }
            if (late_call(index) is not Missed and var harmed) return harmed;
        }
    }

    [DllImport("liblate")] static extern int* late_prepare(int milliseconds);
    [DllImport("liblate")] static extern void late_stray(int count);
    [DllImport("liblate")] static extern int late_call(int index);
}
