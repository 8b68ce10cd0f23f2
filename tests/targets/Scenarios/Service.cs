namespace Scenarios;

/// <summary>
/// Something to attach to: a busy thread and five sleepers, all compiled and started before the
/// handshake. It obeys one command a line, answers `done=COMMAND`, and exits with 3 when its input ends.
/// </summary>
static class Service
{
    public static void Run()
    {
        var started = new CountdownEvent(6);
        Work.Start("Service worker with a long name", () => Serve(started));
        for (var i = 0; i < 5; i++) Work.Start($"Sleeper {i}", () => Doze(started));
        started.Wait();
        Truth.Ready();
        while (Console.ReadLine() is { } command)
        {
            Obey(command.Split(' ', 2));
            Truth.Say("done", command);
        }
        Environment.ExitCode = 3;
    }

    static void Obey(string[] command)
    {
        switch (command[0])
        {
            case "ping": break;
            case "work": Request(); break;
            case "thread": Work.Start("Latecomer", Request).Join(); break;
            case "throw": for (var i = 0; i < 100; i++) Exceptions.CatchOrdinary(); break;
            case "keep-throwing": Work.Start("Thrower", () => { while (true) Exceptions.CatchOrdinary(); }); break;
            case "allocate": Allocate(); break;
            case "collect": GC.Collect(); break;
            case "leak": Leak.Run(); break;
            case "forget": Leak.Forget(); break;
            case "die": Process.GetCurrentProcess().Kill(); break;
            case "locks": Locks.Run(); break;
            case "load": NativeLibrary.Load(command[1]); break;
            default: throw new ArgumentException($"There is no command named {command[0]}.");
        }
    }

    [MethodImpl(NoInlining)]
    static void Request() => Work.Spin(300);

    [MethodImpl(NoInlining)]
    static void Allocate()
    {
        for (var i = 0; i < 200_000; i++) Allocations.Kept = new byte[976];
    }

    [MethodImpl(NoInlining)]
    static void Serve(CountdownEvent started)
    {
        Crunch();
        started.Signal();
        while (true) Crunch();
    }

    [MethodImpl(NoInlining)]
    static void Crunch() => Work.Spin(10);

    [MethodImpl(NoInlining)]
    static void Doze(CountdownEvent started)
    {
        started.Signal();
        Thread.Sleep(Timeout.Infinite);
    }
}
