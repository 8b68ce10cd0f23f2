// A Kestrel app on a free loopback port. It prints the port, and stops when its input ends.

using System.Text;

var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
builder.WebHost.UseUrls("http://127.0.0.1:0");
var app = builder.Build();
app.MapGet("/orders/{id:int}", Web.Orders.Find);
await app.StartAsync();
Console.WriteLine($"port={new Uri(app.Urls.Single()).Port}");
Console.WriteLine($"ready={Environment.ProcessId}");
Console.In.ReadToEnd();
await app.StopAsync();

namespace Web
{
    record Order(int Id, string Signature, int[] Quantities);

    static class Orders
    {
        public static async Task<Order> Find(int id)
        {
            await Task.Yield();
            var signature = Convert.ToBase64String(Encoding.UTF8.GetBytes($"order {id}"));
            return new Order(id, signature, Enumerable.Range(id, 20).Select(n => n % 7).ToArray());
        }
    }
}
