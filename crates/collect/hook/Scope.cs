using System;
using System.Diagnostics;
using System.Threading;

namespace Flarewalk;

/// <summary>What some code works for. It flows with the execution context, and each thread shows it to the agent.</summary>
unsafe class Scope
{
    static readonly AsyncLocal<Scope?> Flowing = new(change => Show(change.CurrentValue));

    [ThreadStatic]
    static Worker? worker;

    public Request Request = null!;
    public uint Span;

    sealed class Worker
    {
        public Agent? Agent;
        public Agent.Slot* Slot;
        public Request? Request;
        public long Since;
    }

    public static Scope? Current
    {
        get => Flowing.Value is { Request.IsOver: false } scope ? scope : null;
        set => Flowing.Value = value;
    }

    /// <summary>It runs at each change of context, where an exception would end the process.</summary>
    public static void Show(Scope? scope)
    {
        try
        {
            var request = scope is { Request.IsOver: false } ? scope.Request : null;
            var own = worker ??= new Worker();
            if (own.Request != request)
            {
                var now = Stopwatch.GetTimestamp();
                own.Request?.Add(new(own.Since, now, own.Slot->Thread));
                (own.Request, own.Since) = (request, now);
            }
            if (request != null && own.Agent != request.Session.Agent)
            {
                own.Slot = request.Session.Agent.OwnSlot();
                own.Agent = request.Session.Agent;
            }
            if (own.Slot != null) own.Slot->Context = request == null ? 0 : request.Context | scope!.Span;
        }
        catch (Exception) { }
    }
}

/// <summary>An HTTP request, or a span that is part of none.</summary>
sealed unsafe class Request : Scope
{
    const int MostTurns = 512;

    static long count;

    public readonly Session Session;
    readonly long start = Stopwatch.GetTimestamp();
    /// <summary>Its number, and below that twelve bits for the endpoint and twelve for a span.</summary>
    public ulong Context = (ulong)Interlocked.Increment(ref count) << 24;
    /// <summary>Its HttpContext, until it ends.</summary>
    public object? Subject;
    Agent.Turn[] turns = new Agent.Turn[3];
    int turnCount;
    volatile bool hasEnded;

    public Request(Session session) => (Request, Session) = (this, session);

    public bool IsOver => hasEnded || Session.IsOver;

    public bool HasEndpoint => (Context & 0xFFF000) != 0;

    public void Name(uint endpoint) => Context |= endpoint << 12;

    public void Add(Agent.Turn turn)
    {
        lock (this)
        {
            if (hasEnded || turnCount == MostTurns) return;
            if (turnCount == turns.Length) Array.Resize(ref turns, Math.Min(4 * turnCount, MostTurns));
            turns[turnCount++] = turn;
        }
    }

    /// <summary>The caller has left its scope, so that the last turn is in.</summary>
    public void End(int status, bool failed, ActivityContext? trace)
    {
        Agent.Finished finished = new() { Context = Context, Start = start, Status = status, Failed = failed ? 1 : 0 };
        lock (this)
        {
            if (IsOver) return;
            (hasEnded, Subject, finished.TurnCount) = (true, null, turnCount);
        }
        trace?.TraceId.CopyTo(new Span<byte>(finished.TraceId, 16));
        trace?.SpanId.CopyTo(new Span<byte>(finished.SpanId, 8));
        fixed (Agent.Turn* first = turns)
        {
            finished.Turns = first;
            finished.End = Stopwatch.GetTimestamp();
            Session.Agent.Ended(&finished);
        }
    }
}
