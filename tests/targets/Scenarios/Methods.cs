using System.Reflection;
using System.Reflection.Emit;

namespace Scenarios;

/// <summary>
/// Compiles many methods, then keeps calling the last. For each line of input it prints the longest
/// time since the line before for which that thread made no progress.
/// </summary>
static class Methods
{
    const int PerType = 500;
    static long longestPauseUs;

    public static void Run(int count)
    {
        var module = AssemblyBuilder.DefineDynamicAssembly(new("Many"), AssemblyBuilderAccess.Run).DefineDynamicModule("Many");
        var types = Enumerable.Range(0, count / PerType).Select(number => Define(module, number)).ToList();
        Parallel.ForEach(types, type =>
        {
            foreach (var method in type.GetMethods(BindingFlags.Public | BindingFlags.Static))
                RuntimeHelpers.PrepareMethod(method.MethodHandle);
        });
        var last = types[^1].GetMethod($"Method{PerType - 1}")!.CreateDelegate<Action>();
        // Otherwise a later collection of all the above would count as a pause.
        GC.Collect();
        GC.Collect();
        Work.Start("Watcher", () => Watch(last));
        Truth.Ready();
        while (Console.ReadLine() != null) Truth.Say("longest_pause_us", Interlocked.Exchange(ref longestPauseUs, 0));
    }

    static Type Define(ModuleBuilder module, int number)
    {
        var type = module.DefineType($"Many.Type{number}", TypeAttributes.Public);
        for (var i = 0; i < PerType; i++)
        {
            var method = type.DefineMethod($"Method{i}", MethodAttributes.Public | MethodAttributes.Static);
            method.SetImplementationFlags(MethodImplAttributes.NoInlining);
            var code = method.GetILGenerator();
            code.Emit(OpCodes.Ldc_I4, 20_000);
            code.Emit(OpCodes.Call, typeof(Leaf).GetMethod(nameof(Leaf.Compute))!);
            code.Emit(OpCodes.Ret);
        }
        return type.CreateType();
    }

    // Compiling a method takes the runtime's code locks, so holding those counts as a pause too.
    static void Watch(Action method)
    {
        while (true)
        {
            var start = Truth.WallUs;
            for (var i = 0; i < 10; i++) method();
            Names.Emit("Fresh", Nothing)();
            longestPauseUs = Math.Max(longestPauseUs, Truth.WallUs - start);
        }
    }

    static void Nothing() { }
}

/// <summary>Public, because the generated assembly calls it.</summary>
public static class Leaf
{
    [MethodImpl(NoInlining)]
    public static void Compute(int rounds) => Work.Rounds(rounds);
}
