namespace Shop;

record Line(Product Product, int Quantity)
{
    public decimal Total => Product.Price * Quantity;
}

class CardDeclinedException(string reason) : Exception($"The card was declined: {reason}.");

/// <summary>The memory and exception problems: receipts grow by copying, and failures are thrown.</summary>
class Checkout(Catalog catalog, Ledger ledger, int seed)
{
    static readonly string[] Coupons = ["10", "5", "15", "0", "SPRING"];
    readonly Random random = new(seed);

    public void ServeCustomer()
    {
        var cart = FillCart();
        var total = ApplyCoupon(cart.Sum(line => line.Total), Coupons[random.Next(Coupons.Length)]);
        try
        {
            ChargeCard(total);
            ledger.Book(total, PrintReceipt(cart));
        }
        catch (CardDeclinedException declined)
        {
            ledger.Book(0, declined.Message);
        }
    }

    List<Line> FillCart() =>
        Enumerable.Range(0, random.Next(20, 300)).Select(_ => new Line(catalog.Pick(random), random.Next(1, 4))).ToList();

    static decimal ApplyCoupon(decimal total, string coupon)
    {
        try
        {
            return total * (100 - int.Parse(coupon)) / 100;
        }
        catch (FormatException)
        {
            return total;
        }
    }

    void ChargeCard(decimal total)
    {
        Thread.Sleep(1);
        if (total > 55_000) throw new CardDeclinedException("over its limit");
        if (random.Next(20) == 0) throw new CardDeclinedException("expired");
    }

    static string PrintReceipt(List<Line> cart)
    {
        var receipt = "";
        foreach (var line in cart) receipt += $"{line.Quantity} x {line.Product.Name,-36}{line.Total,10:N2}\n";
        return receipt;
    }
}
