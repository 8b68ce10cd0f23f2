using System.Runtime.Intrinsics;

namespace Scenarios;

/// <summary>Programs that other profilers have harmed or misread.</summary>
static class Faults
{
    public static void Run(string[] args)
    {
        int Number(int index) => int.Parse(args[index]);
        switch (args[0])
        {
            case "assorted": Stress.Run(20); Steps(); break;
            case "filters": Filters.Run(); break;
            case "earlier-filters": Filters.RunEarlier(); break;
            case "heap": Heap(Number(1)); break;
            case "hostile": Hostile(); break;
            case "late": LateSignals.EveryCall(args[1] == "collecting"); break;
            case "late-on-request": LateSignals.OnRequest(); break;
            case "late-stray": LateSignals.Stray(); break;
            case "masks": Traps.Watch(); break;
            case "registers": Registers.Run(Number(1)); break;
            case "reuse": Unloading.Repeat(Number(1), args[2]); break;
            case "sigurg-blocked": Traps.SpinBlockingSigurg(); break;
            case "small-signal-stack": Traps.SpinWithASmallSignalStack(Number(1)); break;
            case "steady": Steady(); break;
            case "tiny-stack": Traps.TakeTurnsOnATinyStack(); break;
            case "traps": Traps.Run(args[1], Number(2)); break;
            case "unloads": Unloading.Beside(args[1]); break;
            default: throw new ArgumentException($"There is no scenario named {args[0]}.");
        }
    }

    sealed class Link(Link? next)
    {
        public readonly Link? Next = next;
    }

    static Link?[] chains = [];

    /// <summary>Ends with this many objects alive, in chains of 1,000.</summary>
    static void Heap(int objects)
    {
        chains = new Link?[objects / 1000];
        for (var i = 0; i < objects; i++) chains[i / 1000] = new Link(chains[i / 1000]);
        Truth.Say("chains", chains.Length);
    }

    const string HostileName = "=odd;name\n\u001b[31m<&\"工作 42";

    /// <summary>A thread, a method and an exception's message, all of one hostile name.</summary>
    static void Hostile() => Work.Start(HostileName, () => Names.Emit(HostileName, Complain)()).Join();

    [MethodImpl(NoInlining)]
    static void Complain()
    {
        Work.Spin(100);
        try { throw new InvalidOperationException(HostileName); }
        catch (InvalidOperationException) { }
    }

    static void Steps()
    {
        for (var i = 0; i < 20; i++) Step();
        GC.Collect();
    }

    static long steps, wrong;

    /// <summary>
    /// Compiles, faults, allocates, starts threads and checks its own sums until its input ends. It
    /// answers each line once it has made progress.
    /// </summary>
    static void Steady()
    {
        Work.Start("Steady", () =>
        {
            for (var sum = Registers.Sum(100); ; Interlocked.Increment(ref steps))
            {
                if (Registers.Sum(100) != sum) wrong++;
                Names.Emit("Passing", Step)();
                Work.Start("Short", Exceptions.CatchNull).Join();
            }
        });
        Truth.Ready();
        while (Console.ReadLine() is { } line)
        {
            var before = Interlocked.Read(ref steps);
            SpinWait.SpinUntil(() => Interlocked.Read(ref steps) > before + 1);
            Truth.Say("done", line);
        }
        Truth.Say("wrong", wrong);
        Environment.ExitCode = 3;
    }

    [MethodImpl(NoInlining)]
    static void Step()
    {
        Work.Spin(2);
        Allocations.Kept = new byte[20_000];
    }
}

/// <summary>Arguments and results in every kind of register, alone and mixed.</summary>
static class Registers
{
    record struct Mixed(long Whole, double Part);

    record struct Floats(float A, float B);

    public static void Run(int rounds) => Truth.Say("checksum", BitConverter.DoubleToInt64Bits(Sum(rounds)));

    public static double Sum(int rounds)
    {
        var sum = 0.0;
        for (var i = 0; i < rounds; i++)
        {
            var (longs, doubles) = (Longs(new(i, 2), 3, 5, 7, 11), Doubles(new(i, 0.5), 1.5, 2.5, 3.5, 4.5, 5.5, 6.5));
            var (mixed, floats) = (Swap(new Mixed(i, 0.25)), Swap(new Floats(i % 1000, 0.75f)));
            sum += longs.A * 3 + longs.B + doubles.A * 5 + doubles.B + mixed.Whole * 7 + mixed.Part + floats.A * 9 + floats.B;
            sum += Vector128.Sum(Narrow(Vector128.Create(i, 1.0))) + Vector256.Sum(Wide(Vector256.Create(i, 1.0, 2.0, 3.0)));
        }
        return sum;
    }

    [MethodImpl(NoInlining)]
    static TwoLongs Longs(TwoLongs pair, long a, long b, long c, long d) => new(pair.A * a + b, pair.B * c + d);

    [MethodImpl(NoInlining)]
    static TwoDoubles Doubles(TwoDoubles pair, double a, double b, double c, double d, double e, double f) =>
        new(pair.A * a + b * c, pair.B * d + e * f);

    [MethodImpl(NoInlining)] static Mixed Swap(Mixed value) => new((long)(value.Part * 8), value.Whole);
    [MethodImpl(NoInlining)] static Floats Swap(Floats value) => new(value.B, value.A);
    [MethodImpl(NoInlining)] static Vector128<double> Narrow(Vector128<double> value) => value + value;
    [MethodImpl(NoInlining)] static Vector256<double> Wide(Vector256<double> value) => value + value;
}
