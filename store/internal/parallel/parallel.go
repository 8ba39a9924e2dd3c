// Package parallel spreads the decoding of a long log over the cores.
package parallel

import (
	"iter"
	"runtime"
	"sync"
)

// maxAhead bounds the memory of items that wait their turn.
const maxAhead = 8

// Map yields f of each item, in order. It works a few items ahead on other
// goroutines, and none is left running when the loop ends.
func Map[T, U any](items iter.Seq[T], f func(T) U) iter.Seq[U] {
	return func(yield func(U) bool) {
		results, stop := make(chan chan U, min(2*runtime.GOMAXPROCS(0), maxAhead)), make(chan struct{})
		var wg sync.WaitGroup
		defer wg.Wait()
		defer close(stop)
		wg.Go(func() {
			defer close(results)
			for item := range items {
				result := make(chan U, 1)
				select {
				case results <- result:
					wg.Go(func() { result <- f(item) })
				case <-stop:
					return
				}
			}
		})
		for result := range results {
			if !yield(<-result) {
				return
			}
		}
	}
}
