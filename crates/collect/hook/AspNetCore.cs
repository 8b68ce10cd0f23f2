using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;

namespace Flarewalk;

/// <summary>Hears requests begin and end, by events that make the host create no activity.</summary>
sealed class AspNetCore(Session session) : IObserver<DiagnosticListener>, IObserver<KeyValuePair<string, object?>>
{
    const string Began = "Microsoft.AspNetCore.Hosting.BeginRequest";
    const string Matched = "Microsoft.AspNetCore.Routing.EndpointMatched";
    const string Ended = "Microsoft.AspNetCore.Hosting.EndRequest";
    const string Failed = "Microsoft.AspNetCore.Hosting.UnhandledException";

    /// <summary>A client can make up any other, which would then be in the recording.</summary>
    static readonly string[] Methods = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "TRACE", "CONNECT", "QUERY"];

    /// <summary>For each endpoint, its number under each method.</summary>
    readonly ConditionalWeakTable<object, uint[]> numbers = [];
    PropertyInfo? ofEnded, ofFailed, ofBegan;

    public static IDisposable Listen(Session session) => DiagnosticListener.AllListeners.Subscribe(new AspNetCore(session));

    public void OnCompleted() { }

    public void OnError(Exception error) { }

    public void OnNext(DiagnosticListener listener)
    {
        if (listener.Name == "Microsoft.AspNetCore")
            session.Keep(listener.Subscribe(this, (string name) => name is Began or Matched or Ended or Failed));
    }

    public void OnNext(KeyValuePair<string, object?> told)
    {
        try
        {
            switch (told.Key)
            {
                case Began: Begin(Subject(ref ofBegan, told.Value!)); break;
                case Matched: Match(told.Value!); break;
                case Ended: End(Subject(ref ofEnded, told.Value!), failed: false); break;
                case Failed: End(Subject(ref ofFailed, told.Value!), failed: true); break;
            }
        }
        catch (Exception) { }
    }

    static object Subject(ref PropertyInfo? property, object payload) =>
        (property ??= payload.GetType().GetProperty("httpContext"))!.GetValue(payload)!;

    static Request? Find(object subject) => Scope.Current?.Request is { } request && request.Subject == subject ? request : null;

    void Begin(object subject)
    {
        var request = new Request(session) { Subject = subject };
        session.Agent.Began(request.Context);
        Scope.Current = request;
    }

    // These two are never inlined, so that a program without ASP.NET Core never looks for its types.

    /// <summary>An error page is matched later, and is not what was asked for.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    void Match(object subject)
    {
        var http = (HttpContext)subject;
        if (Find(subject) is not { HasEndpoint: false } request || http.GetEndpoint() is not RouteEndpoint endpoint) return;
        var method = Array.IndexOf(Methods, http.Request.Method);
        ref var number = ref numbers.GetValue(endpoint, _ => new uint[Methods.Length + 1])[method + 1];
        if (number == 0) number = session.Number(Agent.Told.Endpoint, $"{(method < 0 ? "OTHER" : Methods[method])} {Template(endpoint)}");
        request.Name(number);
        Scope.Show(Scope.Current);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    void End(object subject, bool failed)
    {
        if (Find(subject) is not { } request) return;
        var http = (HttpContext)subject;
        if (!request.HasEndpoint) request.Name(session.Number(Agent.Told.Endpoint, "[unmatched]"));
        Scope.Show(null);
        var status = http.Response.StatusCode;
        request.End(status, failed || status >= 500, Spans.TraceOf(Activity.Current) ?? Incoming(http.Request.Headers.TraceParent));
    }

    static ActivityContext? Incoming(string? header) =>
        header != null && ActivityContext.TryParse(header, null, out var parent) ? parent : null;

    /// <summary>One conventional route serves many actions, so what they require of it is filled in.</summary>
    static string Template(RouteEndpoint endpoint)
    {
        var template = endpoint.RoutePattern.RawText ?? "";
        foreach (var (name, value) in endpoint.RoutePattern.RequiredValues)
        {
            if (value is string { Length: > 0 } text)
                template = Regex.Replace(template, $@"\{{{Regex.Escape(name)}([:=?][^}}]*)?\}}", _ => text, RegexOptions.IgnoreCase);
        }
        return "/" + template.TrimStart('/');
    }
}
