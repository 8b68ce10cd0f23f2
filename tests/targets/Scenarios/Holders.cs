namespace Scenarios;

/// <summary>Holds objects in every way that there is, and lets go of others, until its input ends.</summary>
static class Holders
{
    sealed class Order { public byte[] Body = new byte[976]; public string Secret = new('x', 40); }
    sealed class Link(Link? next) { public readonly Link? Next = next; }
    sealed class Local;
    sealed class Handled;
    sealed class Attached;
    sealed class Weak;
    sealed class Garbage;
    sealed class First;
    sealed class Second;
    sealed class Third;
    sealed class Generic;

    // Three fields of one name, which the runtime does not tell apart, and one that is never set.
    static class Unused { public static object? Cache; public static void Fill() => Cache = new(); }
    static class Left { public static readonly object Cache = new First(); }
    static class Right { public static readonly object Cache = new Second(); }
    static class Bare { public static object? Cache; }

    // The runtime does not list this field.
    static class Pool<T> { public static T? Spare; }

    static List<Order> Orders { get; } = [];
    static readonly ConditionalWeakTable<object, Attached> Table = [];
    static WeakReference? Faint;
    static Link? Chain;

    public static void Run(int links)
    {
        Fill(links);
        var local = new Local();
        ref var spare = ref Pool<Generic>.Spare;
        Truth.Say("ready", Environment.ProcessId);
        while (Console.ReadLine() is not null)
        {
            for (var i = 0; i < 1000; i++) Orders.Add(new Order());
            Truth.Say("orders", Orders.Count);
        }
        if (Environment.GetEnvironmentVariable("HOLDERS_EXIT") is not null) Environment.Exit(0);
        GC.KeepAlive(local);
        GC.KeepAlive(spare);
    }

    [MethodImpl(NoInlining)]
    static void Fill(int links)
    {
        for (var i = 0; i < 5000; i++) Orders.Add(new Order());
        for (var i = 0; i < links; i++) Chain = new Link(Chain);
        Bare.Cache = new Third();
        Pool<Generic>.Spare = new();
        Table.Add(Left.Cache, new Attached());
        GC.KeepAlive(Right.Cache);
        GCHandle.Alloc(new Handled());
        Faint = new WeakReference(new Weak());
        for (var i = 0; i < 1000; i++) Allocations.Kept = new Garbage();
        Allocations.Kept = null;
    }
}
