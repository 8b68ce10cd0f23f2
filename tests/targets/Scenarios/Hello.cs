using System.Runtime;

namespace Scenarios;

/// <summary>Prints the settings that a profiler must leave alone, and exits with the given code.</summary>
static class Hello
{
    public static void Run(int exitCode)
    {
        Truth.Say("runtime", Environment.Version);
        Truth.Say("server_gc", GCSettings.IsServerGC);
        Truth.Say("latency_mode", GCSettings.LatencyMode);
        // Without ReadyToRun code, starting up compiles several hundred methods.
        Truth.Say("ready_to_run", JitInfo.GetCompiledMethodCount() < 100);
        Console.Error.WriteLine("hello on stderr");
        Environment.ExitCode = exitCode;
    }
}
