namespace Scenarios;

/// <summary>Returns from Main while other threads compile, throw and call traced methods.</summary>
static class Shutdown
{
    public static void Run()
    {
        Action[] steps = [() => Names.Emit("Late", Traced)(), Traced, Exceptions.CatchOrdinary];
        var started = new CountdownEvent(steps.Length);
        foreach (var step in steps)
        {
            Work.Start("Straggler", () =>
            {
                step();
                started.Signal();
                while (true) step();
            });
        }
        started.Wait();
        Environment.ExitCode = 7;
    }

    [MethodImpl(NoInlining)]
    static void Traced() => Work.Rounds(100);
}
