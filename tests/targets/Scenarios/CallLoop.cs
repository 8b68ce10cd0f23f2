namespace Scenarios;

/// <summary>Calls a method that does next to nothing, so that the time is the cost of a call.</summary>
static class CallLoop
{
    [MethodImpl(AggressiveOptimization)]
    public static void Run(int calls)
    {
        Bystander();
        var total = Step(0);
        var start = Truth.WallUs;
        for (var i = 1; i < calls; i++) total = Step(total);
        Truth.Say("elapsed_us", Truth.WallUs - start);
        Truth.Say("calls", total);
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Step(int total) => total + 1;

    /// <summary>Gives `--calls` something to match while `Step` stays untraced.</summary>
    [MethodImpl(NoInlining)]
    static void Bystander() { }
}
