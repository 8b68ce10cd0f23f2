namespace Scenarios;

/// <summary>What a scenario measures about itself, printed as `key=value` lines.</summary>
static unsafe class Truth
{
    public static void Say(string key, object value) => Console.WriteLine($"{key}={value}");

    /// <summary>The handshake: the process is in the state that the test waits for.</summary>
    public static void Ready() => Say("ready", OnWindows ? GetCurrentProcessId() : getpid());

    public static long WallUs => Stopwatch.GetTimestamp() / (Stopwatch.Frequency / 1_000_000);

    public static long ThreadCpuUs
    {
        get
        {
            if (OnWindows) return thread_cpu_us();
            const int ThreadClock = 3;
            var time = stackalloc long[2];
            clock_gettime(ThreadClock, time);
            return time[0] * 1_000_000 + time[1] / 1000;
        }
    }

    public static long ProcessCpuUs
    {
        get
        {
            if (OnWindows)
            {
                const nint ThisProcess = -1;
                GetProcessTimes(ThisProcess, out _, out _, out var kernel, out var user);
                return (kernel + user) / 10;
            }
            var usage = stackalloc long[18];
            getrusage(0, usage);
            return (usage[0] + usage[2]) * 1_000_000 + usage[1] + usage[3];
        }
    }

    public static long ThreadId
    {
        get
        {
            const int GetTid = 186;
            return OnWindows ? GetCurrentThreadId() : syscall(GetTid);
        }
    }

    public static bool OnWindows => Path.DirectorySeparatorChar == '\\';

    public static bool UnderWine => OnWindows && Environment.GetEnvironmentVariable("WINEPREFIX") != null;

    [DllImport("libc")] static extern int clock_gettime(int clock, long* time);
    [DllImport("libc")] static extern int getpid();
    [DllImport("libc")] static extern int getrusage(int who, long* usage);
    [DllImport("libc")] static extern long syscall(long number);

    [DllImport("kernel32")] static extern int GetCurrentProcessId();
    [DllImport("kernel32")] static extern int GetCurrentThreadId();
    [DllImport("kernel32")] static extern int GetProcessTimes(nint process, out long start, out long end, out long kernel, out long user);
    [DllImport("libclock")] static extern long thread_cpu_us();
}
