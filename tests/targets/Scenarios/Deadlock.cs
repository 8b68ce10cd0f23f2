using System.Linq.Expressions;

namespace Scenarios;

/// <summary>Three threads in a cycle, and a fourth behind it, before anyone looks.</summary>
static class Deadlock
{
    public static void Run()
    {
        Action[] enter = [Monitors(), Monitors(), Type.GetType("System.Threading.Lock") is { } type ? Locks(type) : Monitors()];
        var inside = new Barrier(4);
        Array.ForEach([0, 1, 2, 3], index => Work.Start($"Link {index}", () =>
        {
            Thread.CurrentThread.IsBackground = true;
            if (index < 3) enter[index]();
            inside.SignalAndWait();
            enter[(index + 1) % 3]();
        }));
        Truth.Ready();
        Console.In.ReadToEnd();
    }

    static Action Monitors()
    {
        var gate = new object();
        return () => Monitor.Enter(gate);
    }

    static Action Locks(Type type) =>
        Expression.Lambda<Action>(Expression.Call(Expression.Constant(Activator.CreateInstance(type)), "Enter", null)).Compile();
}
