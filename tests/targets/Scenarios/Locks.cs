namespace Scenarios;

/// <summary>Waits for each kind of lock while another thread holds it, and times the waits.</summary>
static class Locks
{
    const int Rounds = 5;

    public static void Run()
    {
        var monitor = new object();
        Contend("monitor_us", () => Monitor.Enter(monitor), () => Monitor.Exit(monitor), OnMonitor);
        var semaphore = new Semaphore(1, 1);
        Contend("handle_us", () => semaphore.WaitOne(), () => semaphore.Release(), OnHandle);
        // The type is new in .NET 9, and this program is built for 8.
        if (Environment.Version.Major >= 9)
        {
            var type = Type.GetType("System.Threading.Lock", throwOnError: true)!;
            var instance = Activator.CreateInstance(type);
            Action Bind(string name) => type.GetMethod(name, [])!.CreateDelegate<Action>(instance);
            Contend("lock_us", Bind("Enter"), Bind("Exit"), OnLock);
        }
    }

    /// <summary>Four threads fight for one lock, for the benchmark.</summary>
    public static void Hammer(int rounds)
    {
        var monitor = new object();
        var start = Truth.WallUs;
        Work.Together("Fighter", Enumerable.Repeat<ThreadStart>(() =>
        {
            for (var i = 0; i < rounds; i++)
            {
                lock (monitor) Work.Rounds(2000);
                Work.Rounds(500);
            }
        }, 4));
        Truth.Say("elapsed_us", Truth.WallUs - start);
    }

    static void Contend(string key, Action enter, Action exit, Action<Action> wait)
    {
        long waited = 0;
        for (var i = 0; i < Rounds; i++)
        {
            using var held = new ManualResetEventSlim();
            var holder = Work.Start("Holder", () =>
            {
                enter();
                held.Set();
                Thread.Sleep(80);
                exit();
            });
            held.Wait();
            var start = Truth.WallUs;
            wait(enter);
            waited += Truth.WallUs - start;
            exit();
            holder.Join();
        }
        Truth.Say(key, waited);
    }

    [MethodImpl(NoInlining)] static void OnMonitor(Action enter) => enter();
    [MethodImpl(NoInlining)] static void OnHandle(Action enter) => enter();
    [MethodImpl(NoInlining)] static void OnLock(Action enter) => enter();
}
