namespace Scenarios;

static class Faults
{
    public static void Run(string[] args) => throw new ArgumentException($"There is no scenario named {args[0]}.");
}
