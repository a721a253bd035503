package budget

import (
	"fmt"
	"math"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/internal/options"
	"github.com/holdfast/holdfast/pipeline"
)

// Inspect gives the settings and the tokens of each key. They appear under the layer that uses b.
func (b *Budget) Inspect() inspect.Details {
	opts, _ := b.settings.Load()
	return inspect.Details{
		Settings: options.Settings("Budget.", *opts),
		Warnings: func(inspect.Place) []inspect.Warning { return options.Unused("Budget.", *opts, Defaults()) },
		States: func(yield func(inspect.State) bool) {
			for key, each := range b.buckets.Listed(opts.Key != nil) {
				tokens := each.tokens(opts)
				s := inspect.State{Kind: "budget", Key: key, Status: "available", Readings: []inspect.Reading{{Name: "tokens", Value: tokens}}}
				if tokens+slack < 1 {
					s.Status, s.Health, s.Reason = "empty", inspect.Degraded, opts.whyEmpty()
				}
				if !yield(s) {
					return
				}
			}
		},
	}
}

// Explain returns the Key and the Reason for the event of an extra call that b has refused.
func (b *Budget) Explain(ctx pipeline.Context) (key, reason string) {
	opts, _ := b.settings.Load()
	return keyed.Of(ctx, opts.Key), opts.whyEmpty()
}

func (o *Options) whyEmpty() string {
	return fmt.Sprintf("extra calls have spent the budget faster than calls earn it back (Capacity is %d, Ratio is %v)", o.Capacity, o.Ratio)
}

// tokens returns what a withdrawal would find now, and changes nothing.
func (b *bucket) tokens(opts *Options) float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	balance := credited(b.balance, b.deposits.Load(), opts)
	if b.clock != nil {
		balance = aged(balance, b.clock.Now().Sub(b.settled), opts)
	} else {
		balance = min(balance, 0) // The first withdrawal cannot tell the age of a surplus, and drops it.
	}
	return math.Max(float64(opts.Capacity)+balance, 0)
}
