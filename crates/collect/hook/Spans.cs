using System;
using System.Collections.Concurrent;
using System.Diagnostics;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;

namespace Flarewalk;

/// <summary>
/// Hears the spans of the program's own activity sources.
/// <para>
/// Where another listener decides which activities exist, this one has no say. Where it is alone it has
/// them made, but takes each out of <see cref="Activity.Current"/> at once, so that no log or header gets it.
/// </para>
/// </summary>
sealed class Spans(Session session)
{
    const int Deepest = 8;
    const BindingFlags Hidden = BindingFlags.Instance | BindingFlags.NonPublic;

    // No public member tells these. If a runtime lacks one, no activity is made for the recording.
    static readonly FieldInfo? Listeners = typeof(ActivitySource).GetField("_listeners", Hidden);
    static readonly PropertyInfo? Count = Listeners?.FieldType.GetProperty("Count");
    static readonly FieldInfo? Previous = typeof(Activity).GetField("_previousActiveActivity", Hidden);

    readonly ConditionalWeakTable<ActivitySource, StrongBox<bool>> isOwn = [];
    readonly ConcurrentDictionary<(uint Outer, string Name), (uint Number, string Path)> paths = [];

    sealed class Span(Activity activity, Scope? outer, string path, bool isOurs) : Scope
    {
        public readonly Activity Activity = activity;
        public readonly Scope? Outer = outer;
        public readonly string Path = path;
        public readonly bool IsOurs = isOurs;
        public readonly int Depth = outer is Span span ? span.Depth + 1 : 1;
    }

    public static IDisposable Listen(Session session)
    {
        var spans = new Spans(session);
        var listener = new ActivityListener
        {
            // The framework makes activities, and sends their ids, as soon as anyone listens.
            ShouldListenTo = source => source.Name.Split('.')[0] is not ("" or "System" or "Microsoft" or "Experimental"),
            Sample = (ref ActivityCreationOptions<ActivityContext> options) => spans.Sample(options.Source),
            SampleUsingParentId = (ref ActivityCreationOptions<string> options) => spans.Sample(options.Source),
            ActivityStarted = spans.Started,
            ActivityStopped = Stopped,
        };
        ActivitySource.AddActivityListener(listener);
        return listener;
    }

    public static ActivityContext? TraceOf(Activity? activity) => activity is { IdFormat: ActivityIdFormat.W3C } ? activity.Context : null;

    static bool IsAlone(ActivitySource source) => Previous != null && Count?.GetValue(Listeners!.GetValue(source)) is 1;

    ActivitySamplingResult Sample(ActivitySource source)
    {
        try
        {
            var isWanted = isOwn.GetValue(source, _ => new(IsCalledByProgram())).Value && IsAlone(source);
            return isWanted ? ActivitySamplingResult.PropagationData : ActivitySamplingResult.None;
        }
        catch (Exception) { return ActivitySamplingResult.None; }
    }

    /// <summary>A package may put the id of any activity that it gets into what it sends.</summary>
    static bool IsCalledByProgram()
    {
        static string? Family(Assembly? assembly) => assembly?.GetName().Name?.Split('.')[0];
        foreach (var frame in new StackTrace().GetFrames())
        {
            var assembly = frame.GetMethod()?.Module.Assembly;
            if (assembly == null || assembly == typeof(Spans).Assembly || Family(assembly) == "System") continue;
            return Family(assembly) == Family(Assembly.GetEntryAssembly())
                || assembly.Location != "" && File.Exists(Path.ChangeExtension(assembly.Location, ".pdb"));
        }
        return false;
    }

    void Started(Activity activity)
    {
        try
        {
            if (!isOwn.TryGetValue(activity.Source, out var own) || !own.Value) return;
            var isOurs = !activity.IsAllDataRequested && IsAlone(activity.Source);
            if (isOurs) Activity.Current = Previous!.GetValue(activity) is Activity { IsStopped: false } previous ? previous : null;
            var outer = Scope.Current;
            var (number, path) = PathOf(outer as Span, activity.OperationName);
            var request = outer?.Request ?? new Request(session);
            if (outer == null)
            {
                request.Name(session.Number(Agent.Told.Endpoint, path));
                session.Agent.Began(request.Context);
            }
            Scope.Current = new Span(activity, outer, path, isOurs) { Request = request, Span = number };
        }
        catch (Exception) { }
    }

    (uint, string) PathOf(Span? outer, string name)
    {
        if (outer is { Depth: >= Deepest }) return (outer.Span, outer.Path);
        if (paths.TryGetValue((outer?.Span ?? 0, name), out var known)) return known;
        var path = outer == null ? name : $"{outer.Path} > {name}";
        known = (session.Number(Agent.Told.Span, path), path);
        if (paths.Count < 1 << 12) paths[(outer?.Span ?? 0, name)] = known;
        return known;
    }

    /// <summary>One that is stopped away from the flow that started it goes unheard.</summary>
    static void Stopped(Activity activity)
    {
        try
        {
            var span = Scope.Current as Span;
            while (span != null && span.Activity != activity) span = span.Outer as Span;
            if (span == null) return;
            Scope.Current = span.Outer;
            if (span.Outer != null) return;
            var isTraced = !span.IsOurs || activity.ParentId != null;
            span.Request.End(0, activity.Status == ActivityStatusCode.Error, isTraced ? TraceOf(activity) : null);
        }
        catch (Exception) { }
    }
}
