global using System.Diagnostics;
global using System.Runtime.CompilerServices;
global using System.Runtime.InteropServices;
global using static System.Runtime.CompilerServices.MethodImplOptions;
global using static Scenarios.LaterOptions;

namespace Scenarios;

static class Program
{
    static void Main(string[] args)
    {
        int Number(int index) => int.Parse(args[index]);
        switch (args[0])
        {
            case "collections": Collect(); break;
            case "duty": Duty.Run(); break;
            case "exceptions": Exceptions.Run(Number(1)); break;
            case "framework": AsFramework(args[1]); break;
            case "hello": Truth.Say("runtime", Environment.Version); break;
            case "objects": Objects.Run(Number(1), Number(2)); break;
            case "split": Split.Run(Number(1)); break;
            case "wait": Truth.Ready(); Console.In.ReadToEnd(); break;
            default: throw new ArgumentException($"There is no scenario named {args[0]}.");
        }
    }

    [DllImport("kernel32", CharSet = CharSet.Unicode)]
    static extern IntPtr LoadLibrary(string path);

    /// <summary>Loads the stand-in for clr.dll, and works when told to.</summary>
    static void AsFramework(string standIn)
    {
        LoadLibrary(standIn);
        Truth.Ready();
        Console.ReadLine();
        Split.Run(600);
        Format();
        Collect();
        Exceptions.Run(40);
        Truth.Say("done", 1);
        Console.In.ReadToEnd();
    }

    /// <summary>Spends its time in the core library's precompiled code.</summary>
    [MethodImpl(NoInlining)]
    static void Format()
    {
        var (clock, text) = (Stopwatch.StartNew(), 1234.5m.ToString());
        for (var i = 0; i % 1000 != 0 || clock.ElapsedMilliseconds < 600; i++) decimal.Parse(text);
    }

    [MethodImpl(NoInlining)]
    static void Collect()
    {
        while (GC.CollectionCount(0) < 5) Allocations.Kept = new byte[1000];
        for (var i = 0; i < 6; i++) GC.Collect(i % 3);
        for (var generation = 0; generation <= 2; generation++) Truth.Say($"count_{generation}", GC.CollectionCount(generation));
    }
}

// What the shared scenarios take from files and libraries that need a newer framework.

static class LaterOptions
{
    public const MethodImplOptions AggressiveOptimization = (MethodImplOptions)512;
}

class Small
{
    public long Value = 1;
}

static class Allocations
{
    public static object? Kept;
}
