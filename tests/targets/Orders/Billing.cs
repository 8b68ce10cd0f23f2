namespace Orders;

class Cards { public class Declined() : Exception("card declined"); }
class Banks { public class Declined() : Exception("bank declined"); }
class Silent : Exception;
class InFilter : Exception;
class Filtered : Exception;
class Replaced : Exception;
class Replacing : Exception;
class Cached : Exception;

class Billing
{
    /// <summary>A catch, a finally and a filter each work for 150 ms, on top of the thrower.</summary>
    public void Recover()
    {
        Retry(1);
        try { Release(); }
        catch (Silent) when (Audit()) { }
    }

    /// <summary>The outer call catches what the inner one throws.</summary>
    [MethodImpl(NoInlining)]
    static void Retry(int left)
    {
        try
        {
            if (left > 0) Gateway(left - 1);
            else Throw(new Silent());
        }
        catch (Silent) when (left > 0) { Work.Spin(150); }
    }

    [MethodImpl(NoInlining)] static void Gateway(int left) => Retry(left);
    [MethodImpl(NoInlining)] static void Throw(Exception exception) => throw exception;

    [MethodImpl(NoInlining)]
    static void Release()
    {
        try { Throw(new Silent()); }
        finally { Work.Spin(150); }
    }

    [MethodImpl(NoInlining)]
    static bool Audit()
    {
        Work.Spin(150);
        return true;
    }

    /// <summary>Each kind of failure comes 40 times, so that the methods are optimized on the way.</summary>
    public async Task FailAsync()
    {
        var cached = new Cached();
        for (var round = 0; round < 40; round++)
        {
            await CheckoutAsync();
            await Task.WhenAny(NotifyAsync(round));
            Transfer();
            Filter();
            Replace();
            Validate(round);
            try { typeof(Billing).GetMethod(nameof(Reflected))!.Invoke(null, null); }
            catch (System.Reflection.TargetInvocationException) { }
            try { Throw(cached); }
            catch (Cached) { }
            if (round == 32) await Task.Delay(300);
        }
    }

    static async Task CheckoutAsync()
    {
        try { await PayAsync(); }
        catch (Cards.Declined) { }
    }

    /// <summary>It catches every other one itself. The rest stay in its task, which nobody asks.</summary>
    static async Task NotifyAsync(int round)
    {
        await Task.Yield();
        try
        {
            using var connection = new MemoryStream();
            Throw(round % 2 == 0 ? new TimeoutException("late") : new IOException("gone"));
        }
        catch (TimeoutException) { }
    }

    static async ValueTask PayAsync()
    {
        var charging = ChargeAsync();
        await Task.WhenAny(charging);
        GC.Collect(0);
        try { await charging; }
        finally { await Task.Yield(); }
    }

    static async Task ChargeAsync()
    {
        await Task.Yield();
        throw new Cards.Declined();
    }

    [MethodImpl(NoInlining)]
    static void Transfer()
    {
        try { Log(); }
        catch (Banks.Declined) { }
    }

    [MethodImpl(NoInlining)]
    static void Log()
    {
        try { Throw(new Banks.Declined()); }
        catch (Banks.Declined) { throw; }
    }

    [MethodImpl(NoInlining)]
    static void Filter()
    {
        try { FilterBadly(); }
        catch (Filtered) { }
    }

    [MethodImpl(NoInlining)]
    static void FilterBadly()
    {
        static bool Fails() => throw new InFilter();
        try { Throw(new Filtered()); }
        catch (Filtered) when (Fails()) { }
    }

    [MethodImpl(NoInlining)]
    static void Replace()
    {
        try
        {
            try { Throw(new Replaced()); }
            finally { Throw(new Replacing()); }
        }
        catch (Exception) { }
    }

    [MethodImpl(NoInlining)]
    static void Validate(int round)
    {
        try
        {
            if (round % 4 == 0) throw new ArgumentException("It is due.", nameof(round));
            throw new ArgumentException("It is not due.");
        }
        catch (ArgumentException) { }
    }

    public static void Reflected() => Throw(new Silent());

    public void Crash()
    {
        Replace();
        try { Log(); }
        finally { Validate(0); }
    }
}
