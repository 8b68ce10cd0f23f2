using System.Runtime.Intrinsics;

namespace Scenarios;

/// <summary>Calls the methods of <see cref="Traced"/> a known number of times.</summary>
static class Calls
{
    public static void Run()
    {
        var start = Truth.WallUs;
        for (var i = 0; i < 10; i++) Traced.Outer();
        Truth.Say("outer_us", Truth.WallUs - start);
        Truth.Say("inner_us", Traced.InnerUs);
        Traced.Fibonacci(15);
        for (var i = 0; i < 100; i++) Traced.Catcher();
        for (var i = 0; i < 100; i++) Traced.TailCaller(i);
        Work.Together("Caller", Enumerable.Repeat<ThreadStart>(() =>
        {
            for (var i = 0; i < 1000; i++) Traced.Shared();
        }, 3));

        // The pauses let the runtime promote these methods, and try to inline them, part of the way.
        var checksum = 0.0;
        for (var round = 0; round < 5; round++)
        {
            for (var i = 0; i < 2000; i++) checksum += PassArguments(i);
            Thread.Sleep(120);
        }
        Truth.Say("checksum", checksum);
    }

    [MethodImpl(NoInlining)]
    static double PassArguments(int i)
    {
        var integers = Traced.Integers(new(i, 2), 3, 4, 5, 6, 7);
        var doubles = Traced.Doubles(new(i, 0.5), 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5);
        var vector = Traced.Vectors(Vector256.Create(i, 1.0, 2.0, 3.0), Vector256.Create(4.0, 5.0, 6.0, i));
        return Traced.Tiny(i) + integers.A * 3 + integers.B + doubles.A * 5 + doubles.B + Vector256.Sum(vector);
    }
}

record struct TwoLongs(long A, long B);

record struct TwoDoubles(double A, double B);

static class Traced
{
    public static long InnerUs;

    public static void Outer()
    {
        Thread.Sleep(10);
        var start = Truth.WallUs;
        Inner();
        Inner();
        InnerUs += Truth.WallUs - start;
    }

    static void Inner() => Thread.Sleep(15);

    public static int Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) * Fibonacci(n - 2) + 1;

    public static void Catcher()
    {
        try { Unwound(); }
        catch (OutOfStockException) { }
        AfterCatch();
    }

    static void Unwound() => Thrower();
    static void Thrower() => throw new OutOfStockException();
    static void AfterCatch() { }

    [MethodImpl(AggressiveOptimization)]
    public static int TailCaller(int n) => TailCallee(n + 1);

    static int TailCallee(int n) => n * 2;

    public static void Shared() { }

    public static int Tiny(int n) => n + 1;

    public static TwoLongs Integers(TwoLongs pair, long a, long b, long c, long d, long e) =>
        new(pair.A + 2 * a + 3 * b + 4 * c, pair.B + 5 * d + 6 * e);

    public static TwoDoubles Doubles(TwoDoubles pair, double a, double b, double c, double d, double e, double f, double g) =>
        new(pair.A + 2 * a + 3 * b + 4 * c, pair.B + 5 * d + 6 * e + 7 * f + 8 * g);

    public static Vector256<double> Vectors(Vector256<double> a, Vector256<double> b) => a * b + a;
}
