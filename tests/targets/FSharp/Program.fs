// Each kind of method that the F# compiler makes does the same work.
module Billing

open System.Runtime.CompilerServices
open System.Threading.Tasks

[<MethodImpl(MethodImplOptions.NoInlining)>]
let work () =
    let mutable x = 1.0
    for i in 1 .. 12_000_000 do
        x <- sqrt (x + float i)
    x

let total prices =
    prices
    |> Seq.filter (fun price -> work () > price)
    |> Seq.map (fun price -> work () + price)
    |> Seq.sum

let charge (amount: float) =
    task {
        do! Task.Yield()
        return work () + amount
    }

let refund (amount: float) =
    async {
        do! Async.Sleep 1
        return work () - amount
    }

let invoices count = seq { for number in 1..count do yield work () + float number }

let interest years =
    let rec grow left sum = if left = 0 then sum else work () + grow (left - 1) sum
    grow years 0.0 + 1.0

type Ledger() =
    member _.Balance(entries: float list) = entries |> List.map (fun entry -> work () + entry) |> List.sum

[<EntryPoint>]
let main _ =
    let sum =
        total [ 1.0 ] + (charge 1.0).Result + Async.RunSynchronously(refund 1.0)
        + Seq.sum (invoices 1) + interest 1 + Ledger().Balance [ 1.0 ]
    if sum > 0.0 then 0 else 1
