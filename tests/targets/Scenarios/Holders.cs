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
    sealed class PerThread;
    sealed class Opened;
    sealed class Listener { public void Hear() { } }
    class Books { public Dictionary<int, Opened> Open { get; } = []; }
    sealed class Registry : Books { public string? Unset = null; public readonly Dictionary<int, Opened> Closed = []; public event Action? Changed; public void Tell() => Changed?.Invoke(); }

    // Three fields of one name, which the runtime does not tell apart, and one that is never set.
    static class Unused { public static object? Cache; public static void Fill() => Cache = new(); }
    static class Left { public static readonly object Cache = new First(); }
    static class Right { public static readonly object Cache = new Second(); }
    static class Bare { public static object? Cache; }

    // The runtime does not list these fields.
    static class Scratch { [ThreadStatic] public static object? Buffer; }
    static class Pool<T> { public static T? Spare; }

    static List<Order> Orders { get; } = [];
    static readonly ConditionalWeakTable<object, Attached> Table = [];
    static WeakReference? Faint;
    static Link? Chain;
    static readonly List<Registry> Registries = [new()];

    public static void Run(int links)
    {
        Fill(links);
        var local = new Local();
        var nearer = Registries[0];
        ref var spare = ref Pool<Generic>.Spare;
        Truth.Say("ready", Environment.ProcessId);
        while (Console.ReadLine() is not null)
        {
            for (var i = 0; i < 1000; i++) Orders.Add(new Order());
            Truth.Say("orders", Orders.Count);
        }
        if (Environment.GetEnvironmentVariable("HOLDERS_EXIT") is not null) Environment.Exit(0);
        GC.KeepAlive(local);
        GC.KeepAlive(nearer);
        GC.KeepAlive(spare);
    }

    [MethodImpl(NoInlining)]
    static void Fill(int links)
    {
        for (var i = 0; i < 5000; i++) Orders.Add(new Order());
        for (var i = 0; i < links; i++) Chain = new Link(Chain);
        Bare.Cache = new Third();
        Pool<Generic>.Spare = new();
        Scratch.Buffer = new PerThread();
        for (var i = 0; i < 30; i++) (i < 10 ? Registries[0].Open : Registries[0].Closed)[i] = new Opened();
        for (var i = 0; i < 5; i++) Registries[0].Changed += new Listener().Hear;
        Table.Add(Left.Cache, new Attached());
        GC.KeepAlive(Right.Cache);
        GCHandle.Alloc(new Handled());
        Faint = new WeakReference(new Weak());
        for (var i = 0; i < 1000; i++) Allocations.Kept = new Garbage();
        Allocations.Kept = null;
    }
}
