// The .NET program of `flarewalk doctor --self-test`. `cargo xtask hook` compiles it for .NET Standard 2.0,
// so that one file runs on .NET and on .NET Framework.

using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

static class Workload
{
    static long sink;

    static void Main()
    {
        Console.WriteLine(Environment.Version.Major);
        Console.ReadLine();
        var clock = Stopwatch.StartNew();
        long Now() => clock.Elapsed.Ticks / 10;
        Work(clock);
        var worked = Now();
        Nap();
        var napped = Now() - worked;
        for (var i = 0; i < 20; i++)
        {
            try { Fail(); }
            catch (FormatException) { }
        }
        for (var i = 0; i < 3; i++) Collect();
        Console.WriteLine(worked + " " + napped);
    }

    [MethodImpl(NoInlining)]
    static void Work(Stopwatch clock)
    {
        while (clock.ElapsedMilliseconds < 1200) sink += Sixty() + Thirty() + Ten();
    }

    [MethodImpl(NoInlining)]
    static long Spin(long steps)
    {
        long sum = 1;
        for (long step = 0; step < steps; step++) sum = sum * 31 + step;
        return sum;
    }

    // The additions keep each caller on the stack.
    [MethodImpl(NoInlining)] static long Sixty() => Spin(60_000) + 1;
    [MethodImpl(NoInlining)] static long Thirty() => Spin(30_000) + 1;
    [MethodImpl(NoInlining)] static long Ten() => Spin(10_000) + 1;
    [MethodImpl(NoInlining)] static void Nap() { Thread.Sleep(300); sink++; }
    [MethodImpl(NoInlining)] static void Collect() { GC.Collect(); sink++; }
    [MethodImpl(NoInlining)] static void Fail() => throw new FormatException();
}
