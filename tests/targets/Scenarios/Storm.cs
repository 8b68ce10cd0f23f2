using System.Linq.Expressions;
using System.Reflection;

namespace Scenarios;

/// <summary>Far more events than can each have a stack, in regular patterns, with rare ones among them.</summary>
static class Storm
{
    class Refused(string message) : Exception(message);
    class Expired(string message) : Exception(message);

    public static void Run(string kind, int count)
    {
        var start = Truth.WallUs;
        switch (kind)
        {
            case "pattern": for (var i = 0; i < count; i++) Serve(i, i == count / 2); break;
            case "rethrows": for (var i = 0; i < count; i++) Rethrow(i); break;
            case "unhandled": for (var i = 0; ; i++) Tolerate(i, count);
            case "unhandled-await": for (var i = 0; ; i++) TolerateTask(i, count);
            case "killed":
                for (var i = 0; i < count; i++) Serve(i, isRare: false);
                System.Diagnostics.Process.GetCurrentProcess().Kill();
                break;
            case "tangled": Tangle(count); break;
            case "on-demand": OnDemand(count); break;
            case "bytes": for (var i = 0; i < count; i++) Allocate(i, i == count / 2); break;
            case "small": for (var i = 0; i < count; i++) Allocations.Kept = new byte[96 - 24]; break;
            case "waits": PingPong(count); break;
        }
        Truth.Say("elapsed_us", Truth.WallUs - start);
    }

    /// <summary>Of each ten, seven come from Parse and two from Look. One more is of another type.</summary>
    [MethodImpl(NoInlining)]
    static void Serve(int i, bool isRare)
    {
        try
        {
            if (isRare) Tolerant(() => Parse(rare: true));
            if (i % 10 < 7) Parse(rare: false);
            else if (i % 10 < 9) Look(i);
            else throw new Expired("expired");
        }
        catch (Exception) { }
    }

    static void Tolerant(Action action)
    {
        try { action(); }
        catch (Refused) { }
    }

    [MethodImpl(NoInlining)]
    static void Parse(bool rare) => throw new Refused(rare ? "rare caller" : "common");

    /// <summary>The same stack meets its own catch a quarter of the time.</summary>
    [MethodImpl(NoInlining)]
    static void Look(int i)
    {
        try
        {
            if (i == 30_007) throw new Refused("rare line");
            throw new Refused("missing");
        }
        catch (Refused) when (i / 10 % 4 == 1) { }
    }

    static readonly MethodInfo Reflected = typeof(Storm).GetMethod(nameof(Divide))!;
    static readonly Action Compiled = Expression.Lambda<Action>(Expression.TryCatch(
        Expression.Throw(Expression.New(typeof(FormatException))),
        Expression.Catch(typeof(FormatException), Expression.Empty())), "Guard", []).Compile();

    /// <summary>One each of seven types, which are rethrown, caught or swallowed in as many ways.</summary>
    [MethodImpl(NoInlining)]
    static void Rethrow(int i)
    {
        try { Outer().GetAwaiter().GetResult(); } catch (Refused) { }
        try { PassOn(); } catch (Expired) { }
        try { ThrowCaught(); } catch (ArgumentNullException) { }
        try { Reflected.Invoke(null, BindingFlags.DoNotWrapExceptions, null, [0], null); } catch (DivideByZeroException) { }
        Compiled();
        try { throw new TimeoutException(); }
        catch (TimeoutException) when (Fails()) { }
        catch (TimeoutException) { }
    }

    [MethodImpl(NoInlining)]
    static bool Fails() => throw new NotSupportedException("in a filter");

    static async Task Outer() => await Inner();

    static async Task Inner()
    {
        await Task.CompletedTask;
        throw new Refused("awaited");
    }

    [MethodImpl(NoInlining)]
    static void PassOn()
    {
        try { throw new Expired("passed on"); }
        catch (Expired) { throw; }
    }

    [MethodImpl(NoInlining)]
    static void ThrowCaught()
    {
        try { throw new ArgumentNullException("order"); }
#pragma warning disable CA2200
        catch (ArgumentNullException caught) { throw caught; }
#pragma warning restore CA2200
    }

    [MethodImpl(NoInlining)]
    public static int Divide(int by) => 1 / by;

    /// <summary>The fatal one has the very stack of all before it.</summary>
    [MethodImpl(NoInlining)]
    static void Tolerate(int i, int count)
    {
        try { throw new Refused(i < count ? "bearable" : "fatal"); }
        catch (Refused) when (i < count) { }
    }

    [MethodImpl(NoInlining)]
    static void TolerateTask(int i, int count)
    {
        try { Outer().GetAwaiter().GetResult(); }
        catch (Refused) when (i < count) { }
    }

    /// <summary>No two stacks are the same. A quarter start in Seldom, one in Once, and one ends in a throw of its own.</summary>
    static void Tangle(int count)
    {
        for (var i = 0; i < count; i++)
        {
            Action end = i == count - 10 ? () => throw new Refused("rare end") : () => throw new Refused("tangled");
            try
            {
                if (i == count - 21) Once(i, end);
                else if (i % 4 == 0) Seldom(i, end);
                else Left(i, 18, end);
            }
            catch (Refused) { }
        }
    }

    /// <summary>Throws from a deep stack when told to, and tells whether its thread had to sleep for that.</summary>
    static void OnDemand(int count)
    {
        static long Sleeps() => long.Parse(File.ReadLines("/proc/thread-self/status")
            .First(line => line.StartsWith("voluntary_ctxt_switches")).Split('\t')[1]);
        Truth.Ready();
        Console.ReadLine();
        var before = Sleeps();
        Left(0, 300, () => Tangle(count));
        // Collections and the JIT account for a few, and a wait for the recorder for thousands.
        Truth.Say("slept", (Sleeps() - before) / 500);
    }

    static int depth;

    [MethodImpl(NoInlining)]
    static void Once(int path, Action end)
    {
        Left(path, 18, end);
        depth--;
    }

    [MethodImpl(NoInlining)]
    static void Seldom(int path, Action end)
    {
        Left(path, 18, end);
        depth++;
    }

    [MethodImpl(NoInlining)]
    static void Left(int path, int steps, Action end)
    {
        if (steps == 0) end();
        else if (steps <= 8 || (path >> (steps - 7) & 1) == 0) Left(path, steps - 1, end);
        else Right(path, steps - 1, end);
        depth++;
    }

    [MethodImpl(NoInlining)]
    static void Right(int path, int steps, Action end)
    {
        if (steps <= 8 || (path >> (steps - 7) & 1) == 0) Left(path, steps - 1, end);
        else Right(path, steps - 1, end);
        depth--;
    }

    /// <summary>1,000 bytes in all. Three quarters are Render's, and once there are 20 MB more.</summary>
    [MethodImpl(NoInlining)]
    static void Allocate(int i, bool isRare)
    {
        if (isRare) Export();
        if (i % 4 == 0) Sign();
        else Render();
    }

    [MethodImpl(NoInlining)] static void Render() => Allocations.Kept = new byte[1000 - 24];
    [MethodImpl(NoInlining)] static void Sign() => Allocations.Kept = new byte[1000 - 24];
    [MethodImpl(NoInlining)] static void Export() => Allocations.Kept = new byte[20_000_000];

    /// <summary>Two threads take turns, one under ever new stacks. Its last wait but one is long, and under Seldom.</summary>
    static void PingPong(int count)
    {
        var gate = new object();
        Action wait = () =>
        {
            Monitor.Pulse(gate);
            Monitor.Wait(gate);
        };
        Thread partner;
        lock (gate)
        {
            partner = Work.Start("Partner", () =>
            {
                lock (gate)
                {
                    for (var i = 1; i < count; i++)
                    {
                        if (i == count - 1) Thread.Sleep(200);
                        wait();
                    }
                    Monitor.Pulse(gate);
                }
            });
            for (var i = 0; i < count; i++)
            {
                if (i == count - 2) Seldom(i, wait);
                else Left(i, 18, wait);
            }
        }
        partner.Join();
    }
}
