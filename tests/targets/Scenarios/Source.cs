namespace Scenarios;

/// <summary>Work whose lines are known. The tests find a line by the comment at its end.</summary>
static class Source
{
    public static void Run(string[] args)
    {
        switch (args[0])
        {
            case "written": Shop.Till<long>.Run(); break;
            case "inlines": Inlines(int.Parse(args[1])); break;
            case "lines": Lines(); break;
            case "attach":
                Lines();
                Truth.Say("ready", 1);
                Console.ReadLine();
                Lines();
                Fresh();
                Truth.Say("done", 1);
                Console.ReadLine();
                break;
            default: throw new ArgumentException($"There is no scenario named {args[0]}.");
        }
    }

    [MethodImpl(NoInlining)]
    static void Inlines(int milliseconds)
    {
        var end = Truth.ThreadCpuUs + milliseconds * 1000L;
        while (Truth.ThreadCpuUs < end) Host();
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Host()
    {
        var x = Work.Sink;
        x = Middle(x); // calls middle
        x = Light(x); // calls light
        Work.Sink = x;
    }

    [MethodImpl(AggressiveInlining)]
    static double Middle(double x)
    {
        x += 1;
        x = Heavy(x); // calls heavy
        return x;
    }

    [MethodImpl(AggressiveInlining)]
    static double Heavy(double x)
    {
        for (var i = 0; i < 30_000; i++) x = Math.Sqrt(x + i); // heavy
        return x;
    }

    [MethodImpl(AggressiveInlining)]
    static double Light(double x)
    {
        for (var i = 0; i < 10_000; i++) x = Math.Sqrt(x + i); // light
        return x;
    }

    [MethodImpl(NoInlining)]
    static void Lines()
    {
        Work.Spin(90); // first call
        Work.Spin(30); // second call
        Optimized();
        Looping();
        Later().Wait();
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Optimized()
    {
        try
        {
            Work.Spin(40); // in try
            throw new InvalidOperationException(); // throws
        }
        catch (InvalidOperationException)
        {
            Work.Spin(40); // in catch
        }
    }

    /// <summary>Called once, so it is replaced on the stack.</summary>
    [MethodImpl(NoInlining)]
    static void Looping()
    {
        var x = Work.Sink;
        for (var i = 0; i < 10_000_000; i++) x = Math.Sqrt(x + i); // loop
        Work.Sink = x;
    }

    static async Task Later()
    {
        Work.Spin(40); // before await
        await Task.Yield();
        Work.Spin(40); // after await
        await new Costly(); // awaits
        Work.Sink++;
    }

    /// <summary>Its work is called from code that the compiler hides.</summary>
    readonly struct Costly : INotifyCompletion
    {
        public Costly GetAwaiter() => this;
        public bool IsCompleted => true;
        public void OnCompleted(Action next) => next();
        public void GetResult() => Work.Spin(40);
    }

    [MethodImpl(NoInlining)]
    static void Fresh()
    {
        Work.Sink++;
        Work.Spin(40); // fresh
    }
}
