namespace Scenarios;

/// <summary>Works for 300 ms in a method compiled just before, then ends badly.</summary>
static class Ending
{
    public static void Run(string how)
    {
        LastWork();
        switch (how)
        {
            case "kill": Process.GetCurrentProcess().Kill(); break;
            case "fail-fast": Environment.FailFast("on purpose"); break;
            case "unhandled": Throw(); break;
            case "overflow": Overflow(0); break;
            case "signalled": Truth.Ready(); break;
            default: throw new ArgumentException($"There is no ending named {how}.");
        }
        Console.In.ReadToEnd();
    }

    [MethodImpl(NoInlining)] static void LastWork() => Work.Spin(300);
    [MethodImpl(NoInlining)] static void Throw() => throw new InvalidOperationException("nobody catches this");
    [MethodImpl(NoInlining)] static int Overflow(int depth) => Overflow(depth + 1) + 1;
}
