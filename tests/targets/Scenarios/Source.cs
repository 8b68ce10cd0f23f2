namespace Scenarios;

/// <summary>Work whose lines are known. The tests find a line by the comment at its end.</summary>
static class Source
{
    /// <summary>Milliseconds that are sure to get a sample. The CPU clock of Windows is coarse.</summary>
    static readonly int Slice = 60 * Work.Stretch;

    public static void Run(string[] args)
    {
        switch (args[0])
        {
            case "written": Shop.Till<long>.Run(); break;
            case "inlines": Repeat(Host, int.Parse(args[1])); break;
            case "twice": Repeat(Twice, int.Parse(args[1])); break;
            case "argument": Pass(new int[200]); break;
            case "lines": Lines(); break;
            case "precompiled": Precompiled(args[1]); break;
            case "attach":
                Lines();
                Truth.Ready();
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
    static void Repeat(Action work, int milliseconds)
    {
        var end = Truth.ThreadCpuUs + milliseconds * 1000L;
        while (Truth.ThreadCpuUs < end) work();
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Pass(int[] numbers) => Take(Prepare(numbers));

    [MethodImpl(AggressiveInlining)]
    static Span<int> Prepare(int[] numbers)
    {
        numbers[0] = numbers.Length;
        return numbers;
    }

    [MethodImpl(NoInlining)]
    static void Take(Span<int> numbers) => Work.Spin(numbers[0]);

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

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Twice()
    {
        var x = Work.Sink;
        x = Roots(x, 10); // few
        x = Roots(x, 50_000); // many
        Work.Sink = x;
    }

    [MethodImpl(AggressiveInlining)]
    static double Roots(double x, int count)
    {
        for (var i = 0; i < count; i++) x = Math.Sqrt(x + i);
        return x;
    }

    [MethodImpl(NoInlining)]
    static void Calls()
    {
        Work.Spin(Slice); // first call
        Work.Spin(Slice); // second call
    }

    [MethodImpl(NoInlining)]
    static void Lines()
    {
        Calls();
        Optimized();
        Looping();
        Later().Wait();
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void Optimized()
    {
        try
        {
            Work.Spin(Slice); // in try
            throw new InvalidOperationException(); // throws
        }
        catch (InvalidOperationException)
        {
            Work.Spin(Slice); // in catch
        }
    }

    /// <summary>Called once, so it is replaced on the stack.</summary>
    [MethodImpl(NoInlining)]
    static void Looping()
    {
        var x = Work.Sink;
        for (var i = 0; i < 10_000_000 * Work.Stretch; i++) x = Math.Sqrt(x + i); // loop
        Work.Sink = x;
    }

    static async Task Later()
    {
        Work.Spin(Slice); // before await
        await Task.Yield();
        Work.Spin(Slice); // after await
        await new Costly(); // awaits
        Work.Sink++;
    }

    /// <summary>Its work is called from code that the compiler hides.</summary>
    readonly struct Costly : INotifyCompletion
    {
        public Costly GetAwaiter() => this;
        public bool IsCompleted => true;
        public void OnCompleted(Action next) => next();
        public void GetResult() => Work.Spin(Slice);
    }

    [MethodImpl(NoInlining)]
    static void Fresh()
    {
        Work.Sink++;
        Work.Spin(Slice); // fresh
    }

    /// <summary>
    /// FSharp.Core is precompiled and has its PDB. Works in two of its callbacks, and prints the
    /// lines that the runtime itself gives for them.
    /// </summary>
    static void Precompiled(string path)
    {
        var core = System.Reflection.Assembly.LoadFrom(path);
        var convert = core.GetType("Microsoft.FSharp.Core.FuncConvert")!.GetMethods().First(
            method => method.Name == "FromFunc" && method.GetGenericArguments().Length == 2);
        var strings = core.GetType("Microsoft.FSharp.Core.StringModule")!;
        object Callback<T, U>(U result) => convert.MakeGenericMethod(typeof(T), typeof(U)).Invoke(null, [(Func<T, U>)(_ =>
        {
            Work.Spin(Slice);
            var frame = new StackTrace(true).GetFrames().First(frame => frame.GetMethod()!.DeclaringType == strings);
            Truth.Say(frame.GetMethod()!.Name, frame.GetFileLineNumber());
            return result;
        })])!;
        strings.GetMethod("Initialize")!.Invoke(null, [1, Callback<int, string>("")]);
        strings.GetMethod("Filter")!.Invoke(null, [Callback<char, bool>(true), "a"]);
    }
}
