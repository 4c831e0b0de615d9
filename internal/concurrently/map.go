// Package concurrently does the same work on several inputs at once.
package concurrently

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// Cores is the limit for work that only computes. It is low, since a decoded manifest is many times its size.
func Cores() int { return min(runtime.GOMAXPROCS(0), 4) }

// Map calls do for each input, at most limit at a time, and returns the results in the same order.
// A panic goes to the caller, so that one bundle cannot end the controller.
func Map[In, Out any](limit int, inputs []In, do func(In) Out) []Out {
	results := make([]Out, len(inputs))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, input := range inputs {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				}
			}()
			results[i] = do(input)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		panic(err)
	}
	return results
}
