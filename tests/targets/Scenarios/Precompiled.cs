namespace Scenarios;

/// <summary>Work under the framework's ReadyToRun methods: a plain one, and exact and shared generics.</summary>
static class Precompiled
{
    public static void Run()
    {
        string.Create(1, "", (_, _) => Names.Burn());
        new List<int> { 1 }.ForEach(_ => Names.Burn());
        new List<string> { "" }.ForEach(_ => Names.Burn());
        using var source = new CancellationTokenSource();
        source.Token.Register(Names.Burn);
        source.Cancel();
    }
}
