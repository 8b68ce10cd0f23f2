// One goroutine spends 400 ms in `leaf`, while another keeps the collector busy.
package main

import (
	"fmt"
	"time"
)

//go:noinline
func leaf(x int) int {
	for i := 0; i < 100000; i++ {
		x = x*31 + i
	}
	return x
}

//go:noinline
func hot() (x int) {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		x = leaf(x)
	}
	return
}

func main() {
	go func() {
		for names := map[string]int{}; ; names = map[string]int{} {
			for i := 0; i < 5000; i++ {
				names[fmt.Sprint(i)] = i
			}
		}
	}()
	hot()
}
