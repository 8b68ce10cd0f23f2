' Each kind of method that the Visual Basic compiler makes does the same work.
Imports System.Runtime.CompilerServices

Module Billing
    <MethodImpl(MethodImplOptions.NoInlining)>
    Function Work() As Double
        Dim x = 1.0
        For i = 1 To 12_000_000
            x = Math.Sqrt(x + i)
        Next
        Return x
    End Function

    Function Total(prices As Double(), tax As Double) As Double
        Return prices.Where(Function(price) Work() > price).Sum(Function(price) Work() + tax)
    End Function

    Async Function Charge(amount As Double) As Task(Of Double)
        Await Task.Yield()
        Return Work() + Await Task.Run(Async Function()
                                           Await Task.Yield()
                                           Return Work() + amount
                                       End Function)
    End Function

    Iterator Function Invoices(count As Integer) As IEnumerable(Of Double)
        For number = 1 To count
            Yield Work()
        Next
    End Function

    Sub Main()
        Console.WriteLine(Total({1.0}, 2) + Charge(1).Result + Invoices(1).Sum())
    End Sub
End Module
