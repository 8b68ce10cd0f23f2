using System.Text.Json;
using System.Text.Json.Serialization;
using System.Text.RegularExpressions;
using System.Threading.Channels;

namespace Orders;

record Order(int Id, string Sku, decimal Price);
readonly record struct Invoice(int Order, decimal Total);

[JsonSerializable(typeof(Order))]
partial class OrderJson : JsonSerializerContext;

interface IRepository<T>
{
    ValueTask SaveAsync(T item);
}

class Repository<T> : IRepository<T>
{
    public async ValueTask SaveAsync(T item)
    {
        await Task.Yield();
        Work.Spin(20);
    }
}

class Feed
{
    public async IAsyncEnumerable<string> ReadAsync()
    {
        for (var id = 0; id < 5; id++)
        {
            await Task.Delay(2);
            Work.Spin(30);
            yield return $$"""{"Id":{{id}},"Sku":"AB-{{id}}","Price":2.5}""";
        }
    }
}

/// <summary>Five orders pass through, and each step's caller goes on where the step has ended.</summary>
partial class Importer(Feed feed, IRepository<Order> orders, IRepository<Invoice> invoices, IRepository<int> ids)
{
    [GeneratedRegex("^[A-Z]{2}-[0-9]+$")]
    private static partial Regex Sku();

    public async Task ImportAsync()
    {
        var queue = Channel.CreateBounded<Order>(new BoundedChannelOptions(1) { AllowSynchronousContinuations = true });
        await Task.WhenAll(BillAsync(queue.Reader), ParseAsync(queue.Writer));
        Work.Spin(200);
    }

    async Task ParseAsync(ChannelWriter<Order> queue)
    {
        await foreach (var line in feed.ReadAsync())
        {
            var order = JsonSerializer.Deserialize(line, OrderJson.Default.Order)!;
            if (IsValid(order.Sku)) await queue.WriteAsync(order with { Price = order.Price * 2 });
        }
        queue.Complete();
    }

    [MethodImpl(NoInlining)]
    static bool IsValid(ReadOnlySpan<char> sku)
    {
        Work.Spin(40);
        return Sku().IsMatch(sku);
    }

    async Task BillAsync(ChannelReader<Order> queue)
    {
        await foreach (var order in queue.ReadAllAsync())
        {
            await orders.SaveAsync(order);
            var total = new[] { order }.Where(it => it.Price > 0).Sum(it => Taxed(it.Price));
            await invoices.SaveAsync(new(order.Id, total));
            await ids.SaveAsync(order.Id);
        }
    }

    [MethodImpl(NoInlining)]
    static decimal Taxed(decimal price)
    {
        Work.Spin(50);
        return price * 1.2m;
    }
}
