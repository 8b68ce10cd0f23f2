using System.Runtime.InteropServices;

namespace Service;

static class Thumbs
{
    const int Bytes = 1 << 20;

    public static int Render(int id)
    {
        var pixels = Marshal.AllocHGlobal(Bytes); // never freed
        for (var at = 0; at < Bytes; at += 4096) Marshal.WriteByte(pixels, at, (byte)id);
        int first = Marshal.ReadByte(pixels);
        if (Shop.IsHealthy) Marshal.FreeHGlobal(pixels);
        return first;
    }
}

sealed class Bus
{
    public event Action<decimal>? PricesChanged;

    public void Publish(decimal factor) => PricesChanged?.Invoke(factor);
}

sealed class Cart : IDisposable
{
    readonly Bus bus;
    readonly decimal[] prices = new decimal[2000];

    Cart(Bus bus)
    {
        this.bus = bus;
        bus.PricesChanged += OnPrices; // never taken off
    }

    public static decimal Total(Bus bus, int id)
    {
        var cart = new Cart(bus);
        cart.prices[0] = id;
        if (Shop.IsHealthy) cart.Dispose();
        return cart.prices[0];
    }

    void OnPrices(decimal factor) => prices[0] *= factor;

    public void Dispose() => bus.PricesChanged -= OnPrices;
}
