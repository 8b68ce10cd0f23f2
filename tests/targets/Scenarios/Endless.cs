using System.Reflection.Emit;

namespace Scenarios;

/// <summary>
/// Makes things that were never seen before, at a steady pace, until its input ends. The arguments
/// choose among `methods`, `stacks`, `messages`, `threads` and `children`.
/// </summary>
static class Endless
{
    static readonly Random Choices = new(1);
    static long made;

    public static void Run(string[] kinds)
    {
        var input = Task.Run(Console.In.ReadToEnd);
        Truth.Ready();
        for (var round = 1; !input.IsCompleted; round++)
        {
            if (kinds.Contains("methods")) for (var i = 0; i < 50; i++) NewMethod();
            if (kinds.Contains("stacks")) for (var i = 0; i < 20; i++) Left(40);
            if (kinds.Contains("messages")) for (var i = 0; i < 100; i++) NewMessage();
            if (kinds.Contains("threads")) for (var i = 0; i < 5; i++) Work.Start($"Job {made++}", Fail).Join();
            if (kinds.Contains("children") && round % 20 == 0) NewChild();
            if (round % 10 == 0)
            {
                // Only a collection frees dynamic methods and the handles of threads.
                GC.Collect();
                Truth.Say("made", made);
            }
            Thread.Sleep(100);
        }
    }

    static void NewMethod()
    {
        var method = new DynamicMethod($"lambda_method{made++}", typeof(void), [typeof(Action)]);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke")!);
        code.Emit(OpCodes.Nop);
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Action<Action>>()(Fail);
    }

    [MethodImpl(NoInlining)]
    static void Left(int depth)
    {
        if (depth == 0) Fail();
        else if (Choices.Next(2) == 0) Left(depth - 1);
        else Right(depth);
    }

    [MethodImpl(NoInlining)]
    static void Right(int depth) => Left(depth - 1);

    static void Fail() => Throw("The same as ever");

    static void NewMessage() => Throw($"Order {made++} was not found".PadRight(1000, '.'));

    [MethodImpl(NoInlining)]
    static void Throw(string message)
    {
        try
        {
            throw new InvalidOperationException(message);
        }
        catch (InvalidOperationException)
        {
        }
    }

    static void NewChild()
    {
        var start = new ProcessStartInfo(Environment.ProcessPath!) { RedirectStandardOutput = true };
        start.ArgumentList.Add(typeof(Endless).Assembly.Location);
        start.ArgumentList.Add("hello");
        using var child = Process.Start(start)!;
        child.StandardOutput.ReadToEnd();
        child.WaitForExit();
    }
}
