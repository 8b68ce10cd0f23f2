namespace Scenarios;

/// <summary>Threads with awkward names. Each prints its OS id.</summary>
static class Threads
{
    public static void Run()
    {
        Truth.Say("main", Truth.ThreadId);
        Named("long", "A name far longer than the kernel's fifteen bytes");
        Named("script", "工作线程 №1");
        Named("hostile", "=a;b\n\u001b[31m<&\" 42");
        Work.Start("Before", Rename).Join();
    }

    static void Named(string key, string name) => Work.Start(name, () => Announce(key)).Join();

    static void Rename()
    {
        Work.Spin(20);
        Thread.CurrentThread.Name = "After";
        Announce("renamed");
    }

    static void Announce(string key)
    {
        Truth.Say(key, Truth.ThreadId);
        Work.Spin(50);
    }
}
