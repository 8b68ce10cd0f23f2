// The twin of work.c, with exceptions, allocations and collections. It uses little of the core library,
// as the one for ARM64 is trimmed.

using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

static unsafe class Work
{
    delegate int Order(int* a, int* b);

    const string Library = "/test/libwork.so";
    [DllImport(Library)] static extern long deadline(long ms);
    [DllImport(Library)] static extern int is_before(long end);
    [DllImport(Library)] static extern int next_line(int allShort);
    [DllImport(Library)] static extern void sort_with(Order order);
    [DllImport(Library)] static extern void raise_signal();
    [DllImport(Library)] static extern void swap_signal_stack();
    [DllImport(Library)] static extern void hoard();
    [DllImport(Library)] static extern void wait_for_end();
    [DllImport("/test/liblate.so")] static extern int* late_prepare(int milliseconds);
    [DllImport("/test/liblate.so")] static extern int late_call(int index);

    static long sink;
    static readonly byte[]?[] held = new byte[2000][];
    static byte[]? kept;
    static Exception? inFlight;
    static volatile bool churning;

    static int Main(string[] arguments)
    {
        if (arguments.Length > 0 && arguments[0] == "late") return HarmedCalls(collecting: arguments.Length > 1);
        new Thread(Waiter) { IsBackground = true }.Start();
        while (Volatile.Read(ref inFlight) == null) Thread.Sleep(1);
        var (address, hasMoved) = (Address(inFlight), (bool?)null);
        for (; next_line(arguments.Length) != 0; hasMoved ??= Address(inFlight) != address) work();
        Hold();
        var (sum, product) = Mix(1, 2, 3, 4, 5, 6, 7, 8, 0.5, 3);
        return sum == 204 && product == 1.5 && hasMoved == false ? 7 : 1;
    }

    [MethodImpl(NoInlining)]
    static void work()
    {
        Split(); Nap(); Descend(300); Sort(); Interrupt(); Calls(); Frames(); hoard(); Throwing(); Allocate(); Collect();
        sink++;
    }

    [MethodImpl(NoInlining)]
    static (long, double) Mix(long a, long b, long c, long d, long e, long f, long g, long h, double x, double y) =>
        (a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h, x * y);

    // 512 is `AggressiveOptimization`. Otherwise each early call would pay as much again to move on to optimized code.
    [MethodImpl(NoInlining | (MethodImplOptions)512)]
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
    [MethodImpl(NoInlining)] static long Tiny() => Spin(0) + 1;
    [MethodImpl(NoInlining)] static void Interrupt() { raise_signal(); sink++; }
    [MethodImpl(NoInlining)] static void Nap() { Thread.Sleep(500); sink++; }
    [MethodImpl(NoInlining)] static void Fail() => throw new FormatException();
    [MethodImpl(NoInlining)] static int Fault(byte[]? none) => none!.Length;
    [MethodImpl(NoInlining)] static long Recurse(int depth) => depth == 0 ? 1 : Recurse(depth - 1) + Recurse(depth - 1);
    [MethodImpl(NoInlining)] static int Compare(int* a, int* b) => (int)(Spin(5000) & 0) + *a - *b;

    // Its exception must stay in place while the program is recorded, though it is older than an attach.
    [MethodImpl(NoInlining)]
    static void Waiter()
    {
        static bool Wait(Exception exception) { inFlight = exception; wait_for_end(); return true; }
        for (var i = 0; i < 100; i++) kept = new byte[500];
        try { throw new TimeoutException("in flight"); }
        catch (Exception exception) when (Wait(exception)) { sink++; }
    }

    static nint Address(Exception? exception) => Unsafe.As<Exception?, nint>(ref exception);

    [MethodImpl(NoInlining)]
    static void Split()
    {
        for (var end = deadline(1500); is_before(end) != 0;) sink += Sixty() + Thirty() + Ten();
    }

    [MethodImpl(NoInlining)]
    static void Descend(int depth)
    {
        var room = stackalloc byte[depth % 7 * 16 + 16];
        if (depth > 1) Descend(depth - 1);
        else for (var end = deadline(400); is_before(end) != 0;) sink += Spin(100_000);
        sink += *room;
    }

    [MethodImpl(NoInlining)]
    static void Sort()
    {
        for (var end = deadline(300); is_before(end) != 0;) sort_with(Compare);
    }

    // Without a signal stack, the agent's handler moves to one of its own.
    [MethodImpl(NoInlining)]
    static void Calls()
    {
        swap_signal_stack();
        for (var end = deadline(400); is_before(end) != 0;)
            for (var i = 0; i < 100_000; i++) sink += Tiny();
        swap_signal_stack();
    }

    // Each has a frame of another shape, or runs in a handler.
    [MethodImpl(NoInlining)]
    static void Frames()
    {
        sink += Crowded(1, 2, 3, 4, 5, 6, 7, 8);
        Large();
        Huge();
        Handlers();
        Replaced();
        sink++;
    }

    [MethodImpl(NoInlining)]
    static long Stay()
    {
        for (var end = deadline(100); is_before(end) != 0;) sink += Spin(100_000);
        return sink;
    }

    // It has `stackalloc`, and keeps a value in every register that a call must leave alone.
    [MethodImpl(NoInlining | (MethodImplOptions)512)]
    static long Crowded(long a, long b, long c, long d, long e, long f, long g, long h)
    {
        var room = stackalloc long[(int)h];
        long i = a * sink, j = b * sink, k = c * sink;
        for (var round = 0; round < 2; round++)
        {
            room[round] = Stay();
            a += b; b += c; c += d; d += e; e += f; f += g; g += h; h += i; i += j; j += k; k += a;
        }
        return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j ^ k ^ *room;
    }

    struct Kilobytes { public fixed byte Bytes[3000]; }
    struct Pages { public fixed byte Bytes[100_000]; }

    [MethodImpl(NoInlining | (MethodImplOptions)512)]
    static void Large() { Kilobytes local; local.Bytes[Stay() & 63] = 1; sink += local.Bytes[sink & 63]; }

    [MethodImpl(NoInlining | (MethodImplOptions)512)]
    static void Huge() { Pages local; local.Bytes[Stay() & 63] = 1; sink += local.Bytes[sink & 63]; }

    [MethodImpl(NoInlining)]
    static void Handlers()
    {
        try { throw new TimeoutException("planned"); }
        catch (TimeoutException) when (Stay() != 0 || sink == 0) { sink += Stay(); }
        finally { sink += Stay(); }
    }

    // The loop moves on to optimized code, which takes over the frame.
    [MethodImpl(NoInlining)]
    static void Replaced()
    {
        for (var i = 0; i <= 200_000; i++) sink += i < 200_000 ? 1 : Stay();
    }

    [MethodImpl(NoInlining)]
    static void Throwing()
    {
        for (var i = 0; i < 25; i++)
        {
            try { if (i < 20) Fail(); else sink += Fault(null); }
            catch (SystemException) { sink += Spin(100_000); }
        }
    }

    [MethodImpl(NoInlining)]
    static void Allocate()
    {
        for (var i = 0; i < 10_000; i++) kept = new byte[9976];
    }

    [MethodImpl(NoInlining)]
    static void Hold()
    {
        for (var i = 0; i < held.Length; i++) held[i] = new byte[24_976];
    }

    // Makes each kind of blocking call just as the runtime is about to signal this thread. See late.c.
    [MethodImpl(NoInlining | (MethodImplOptions)512)]
    static int HarmedCalls(bool collecting)
    {
        const int Spinning = 1, Missed = -1, Count = -1;
        var state = late_prepare(30);
        var (calls, harmed) = (late_call(Count), 0);
        if (collecting) new Thread(() => { for (; ; Thread.Sleep(1)) GC.Collect(); }) { IsBackground = true }.Start();
        for (var index = 0; index < calls;)
        {
            Volatile.Write(ref *state, Spinning);
            while (Volatile.Read(ref *state) == Spinning) { }
            if (late_call(index) is not Missed and var outcome) (index, harmed) = (index + 1, harmed + outcome);
        }
        return harmed;
    }

    // A thread that only calls and returns is stopped by a change of its return address.
    [MethodImpl(NoInlining)]
    static void Collect()
    {
        churning = true;
        var thread = new Thread(Churn);
        thread.Start();
        for (var end = deadline(500); is_before(end) != 0; Thread.Sleep(5)) GC.Collect();
        churning = false;
        thread.Join();
    }

    [MethodImpl(NoInlining)]
    static void Churn()
    {
        while (churning) sink += Recurse(14);
    }
}
