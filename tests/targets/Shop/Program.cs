// A small shop with the usual performance problems, for `cargo xtask demo`.
// Its one argument is the number of seconds to stay open.

namespace Shop;

static class Program
{
    static void Main(string[] args)
    {
        var seconds = args.Length > 0 ? double.Parse(args[0]) : 4;
        using var closing = new CancellationTokenSource(TimeSpan.FromSeconds(seconds));
        var catalog = new Catalog(products: 4000);
        var ledger = new Ledger();
        Thread[] staff =
        [
            Hire("Search", closing.Token, new Search(catalog).AnswerQuery),
            Hire("Checkout 1", closing.Token, new Checkout(catalog, ledger, seed: 1).ServeCustomer),
            Hire("Checkout 2", closing.Token, new Checkout(catalog, ledger, seed: 2).ServeCustomer),
            Hire("Accounting", closing.Token, ledger.Audit),
        ];
        foreach (var thread in staff) thread.Join();
        Console.WriteLine($"The shop took {ledger.Orders:N0} orders, worth {ledger.Revenue:N2}.");
    }

    static Thread Hire(string name, CancellationToken closing, Action job)
    {
        var thread = new Thread(() => Work(job, closing)) { Name = name };
        thread.Start();
        return thread;
    }

    static void Work(Action job, CancellationToken closing)
    {
        while (!closing.IsCancellationRequested) job();
    }
}
