// The managed part of `record --requests`. `cargo xtask hook` builds it into hook.dll.
//
// Nothing here may throw into the program, or change what that sends.

using System;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;
using Flarewalk;

[module: SkipLocalsInit]

/// <summary>The runtime calls this by its name, once for each recording.</summary>
static class StartupHook
{
    static object? control;

    public static void Initialize()
    {
        // A trimmed program may lack any type, and the collector tells of a hook that stays silent.
        try { Listen(); }
        catch (Exception) { }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Listen() => control ??= new Control();
}

namespace Flarewalk
{
    /// <summary>It raises no event. The agent turns it on to pass its address, and off as it leaves.</summary>
    [EventSource(Name = "Flarewalk-Requests")]
    sealed class Control : EventSource
    {
        protected override void OnEventCommand(EventCommandEventArgs command)
        {
            try
            {
                if (command.Command == EventCommand.Enable && command.Arguments!.TryGetValue("agent", out var address))
                    Session.Start(new Agent(nint.Parse(address!, provider: null)));
                else
                    Session.EndIfOver();
            }
            catch (Exception) { }
        }
    }
}
