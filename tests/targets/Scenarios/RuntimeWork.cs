using System.Reflection.Emit;

namespace Scenarios;

/// <summary>Each step spends nearly all its time on one kind of work of the runtime's.</summary>
static class RuntimeWork
{
    static object? kept;

    public static void Run(int milliseconds)
    {
        foreach (var step in new Action[] { Allocating, Throwing, Compiling, LoadingTypes, Collecting })
            for (var end = Truth.ThreadCpuUs + milliseconds * 1000L; Truth.ThreadCpuUs < end;) step();
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Allocating()
    {
        for (var i = 0; i < 2000; i++) kept = new byte[2000];
    }

    [MethodImpl(NoInlining)]
    static void Throwing()
    {
        for (var i = 0; i < 50; i++)
            try { throw new InvalidOperationException(); } catch (InvalidOperationException) { }
    }

    [MethodImpl(NoInlining)]
    static void Compiling()
    {
        var method = new DynamicMethod("Made", typeof(int), [typeof(int)]);
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        for (var i = 0; i < 300; i++)
        {
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(i % 2 == 0 ? OpCodes.Mul : OpCodes.Div);
        }
        il.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<int, int>>()(1);
    }

    static readonly Type[] Types = typeof(object).Assembly.GetExportedTypes()
        .Where(type => type.IsClass && !type.IsAbstract && !type.IsGenericType).ToArray();
    static int made;

    [MethodImpl(NoInlining)]
    static void LoadingTypes()
    {
        for (var i = 0; i < 20; i++, made++)
            kept = typeof(Dictionary<,>).MakeGenericType(Types[made % Types.Length], Types[made / Types.Length % Types.Length]);
    }

    [MethodImpl(NoInlining)]
    static void Collecting()
    {
        if (kept is not object[][]) kept = Enumerable.Range(0, 100_000).Select(_ => new object[1]).ToArray();
        GC.Collect();
    }
}
