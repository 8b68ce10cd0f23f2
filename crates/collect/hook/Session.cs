using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Threading;

namespace Flarewalk;

/// <summary>One recording: its listeners, and the names that it has told the agent.</summary>
sealed class Session
{
    /// <summary>A context has twelve bits for each of its two names.</summary>
    const uint LastName = (1 << 12) - 1;
    const int LongestName = 300;

    static Session? current;

    public readonly Agent Agent;
    public volatile bool IsOver;
    readonly List<IDisposable> listeners = [];
    readonly ConcurrentDictionary<string, uint>[] names = [new(), new()];

    Session(Agent agent) => Agent = agent;

    public static void Start(Agent agent)
    {
        var session = new Session(agent);
        Interlocked.Exchange(ref current, session)?.End();
        session.Keep(AspNetCore.Listen(session));
        session.Keep(Spans.Listen(session));
        session.Keep(Calls.Listen(session));
        agent.Tell(Agent.Told.Ready, 0, "");
    }

    public static void EndIfOver()
    {
        if (current is { Agent.IsRecording: false }) Interlocked.Exchange(ref current, null)?.End();
    }

    public void Keep(IDisposable listener)
    {
        lock (listeners)
        {
            if (IsOver) listener.Dispose();
            else listeners.Add(listener);
        }
    }

    void End()
    {
        lock (listeners) IsOver = true;
        listeners.ForEach(listener => listener.Dispose());
        listeners.Clear();
    }

    /// <summary>The number of an endpoint or a span. Those that find no number left share the last.</summary>
    public uint Number(Agent.Told kind, string name)
    {
        var known = names[(int)kind];
        if (known.TryGetValue(name, out var number)) return number;
        lock (known)
        {
            if (known.TryGetValue(name, out number)) return number;
            number = (uint)known.Count + 1;
            if (number > LastName) return LastName;
            Agent.Tell(kind, number, number == LastName ? "[too many names]" : name[..Math.Min(name.Length, LongestName)]);
            return known[name] = number;
        }
    }
}
