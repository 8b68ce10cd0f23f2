using System.Runtime.Loader;

namespace Scenarios;

/// <summary>Code that comes and goes, so that addresses are reused. Each piece works for as long.</summary>
static unsafe class Unloading
{
    public static void Run(string plugin)
    {
        var bytes = File.ReadAllBytes(plugin);
        var unloaded = new[] { "First", "Second" }.Count(method => Collect(RunPlugin(bytes, method)));
        Truth.Say("unloaded", unloaded);
        for (var i = 0; i < 4; i++) Collect(RunDynamic($"Passing{i}"));
        RunLibrary("first", 80 * Work.Stretch);
        RunLibrary("second", 80 * Work.Stretch);
    }

    /// <summary>The same in turns, so that each kind of code finds the addresses that its like has left.</summary>
    public static void Repeat(int rounds, string plugin)
    {
        var bytes = File.ReadAllBytes(plugin);
        var unloaded = 0;
        for (var i = 0; i < rounds; i++)
        {
            if (Collect(RunPlugin(bytes, i % 2 == 0 ? "First" : "Second"))) unloaded++;
            Collect(RunDynamic(i % 2 == 0 ? "PassingEven" : "PassingOdd"));
        }
        for (var i = 0; i < rounds; i++) RunLibrary(i % 2 == 0 ? "first" : "second", 80 * Work.Stretch);
        Truth.Say("unloaded", unloaded);
        Truth.Say("library_addresses", LibraryAddresses.Count);
    }

    /// <summary>Works for each line of input, in code that is already compiled, while a plugin comes and goes.</summary>
    public static void Beside(string plugin)
    {
        var bytes = File.ReadAllBytes(plugin);
        using var unloaded = new ManualResetEventSlim();
        Work.Start("Unloader", () =>
        {
            for (var loads = 1; ; loads++, Thread.Sleep(10))
            {
                var context = new AssemblyLoadContext("Passing", isCollectible: true);
                context.LoadFromStream(new MemoryStream(bytes));
                context.Unload();
                GC.Collect();
                if (loads == 10) unloaded.Set();
            }
        });
        Burn();
        unloaded.Wait();
        Truth.Ready();
        while (Console.ReadLine() != null)
        {
            for (var i = 0; i < 6; i++) Burn();
            Truth.Say("done", "working");
        }
    }

    /// <summary>A library that is never loaded for as long as the time between two samples.</summary>
    public static void Briefly(int rounds)
    {
        for (var i = 0; i < rounds; i++)
        {
            RunLibrary("first", 1);
            Work.Spin(1);
        }
    }

    public static void InTurn(int rounds)
    {
        for (var i = 0; i < rounds; i++)
        {
            First(1 + i % 3 * 20);
            Second(1 + i % 2 * 3);
        }
    }

    [MethodImpl(NoInlining)] static void First(int milliseconds) => RunLibrary("first", milliseconds);
    [MethodImpl(NoInlining)] static void Second(int milliseconds) => RunLibrary("second", milliseconds);

    static readonly HashSet<nint> LibraryAddresses = [];

    [MethodImpl(NoInlining)]
    static void Burn() => Work.Spin(80 * Work.Stretch);

    [MethodImpl(NoInlining)]
    static WeakReference RunPlugin(byte[] bytes, string method)
    {
        var context = new AssemblyLoadContext(method, isCollectible: true);
        var entry = context.LoadFromStream(new MemoryStream(bytes)).GetType("Plugin.Entry")!;
        entry.GetMethod(method)!.CreateDelegate<Action<Action>>()(Burn);
        context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    [MethodImpl(NoInlining)]
    static WeakReference RunDynamic(string name)
    {
        var method = Names.Emit(name, Burn);
        method();
        return new WeakReference(method);
    }

    static void RunLibrary(string name, int milliseconds)
    {
        var library = NativeLibrary.Load(Interop.Beside($"lib{name}.so"));
        var spin = NativeLibrary.GetExport(library, $"{name}_spin");
        LibraryAddresses.Add(spin);
        ((delegate* unmanaged<int, void>)spin)(milliseconds);
        NativeLibrary.Free(library);
    }

    static bool Collect(WeakReference weak)
    {
        for (var i = 0; i < 3 || (weak.IsAlive && i < 50); i++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        return !weak.IsAlive;
    }
}
