using System.Net.Sockets;

namespace Scenarios;

/// <summary>Blocking calls with no retry, between bursts of work. Each must wait out its time.</summary>
static unsafe class BlockingCalls
{
    const int Milliseconds = 3, Interrupted = 4;
    static int calls, interrupted, early;

    public static void Run()
    {
        var epoll = epoll_create1(0);
        var pair = stackalloc int[2];
        socketpair((int)AddressFamily.Unix, (int)SocketType.Stream, 0, pair);
        var socket = new Socket(new SafeSocketHandle(pair[0], ownsHandle: true)) { ReceiveTimeout = Milliseconds };
        var buffer = stackalloc byte[64];
        var span = stackalloc long[] { 0, Milliseconds * 1_000_000 };
        for (var i = 0; i < 30; i++)
        {
            Check(() => poll(null, 0, Milliseconds));
            Check(() => epoll_wait(epoll, buffer, 1, Milliseconds));
            Check(() => usleep(Milliseconds * 1000));
            Check(() => nanosleep(span, null));
            // A socket's timeout is counted in kernel ticks, so it may rightly be short.
            Check(() => (int)recv((int)socket.Handle, buffer, 1, 0), timed: false);
        }
        GC.KeepAlive(socket);
        Truth.Say("calls", calls);
        Truth.Say("interrupted", interrupted);
        Truth.Say("early", early);
    }

    static void Check(Func<int> call, bool timed = true)
    {
        Work.Spin(3);
        var start = Truth.WallUs;
        if (call() < 0 && Marshal.GetLastPInvokeError() == Interrupted) interrupted++;
        if (timed && Truth.WallUs - start < Milliseconds * 1000) early++;
        calls++;
    }

    [DllImport("libc")] static extern int epoll_create1(int flags);
    [DllImport("libc")] static extern int socketpair(int domain, int type, int protocol, int* pair);
    [DllImport("libc", SetLastError = true)] static extern int poll(void* fds, nuint count, int timeout);
    [DllImport("libc", SetLastError = true)] static extern int epoll_wait(int epoll, void* events, int count, int timeout);
    [DllImport("libc", SetLastError = true)] static extern int usleep(int microseconds);
    [DllImport("libc", SetLastError = true)] static extern int nanosleep(long* span, long* left);
    [DllImport("libc", SetLastError = true)] static extern nint recv(int socket, void* buffer, nuint length, int flags);
}
