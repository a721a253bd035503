package budget

import (
	"fmt"
	"math"
	"slices"

	"github.com/holdfast/holdfast/inspect"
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
			for key, a := range b.accounts.Listed(opts.Key != nil) {
				if !yield(a.state(key, opts)) {
					return
				}
			}
		},
	}
}

func (a *account) state(key string, opts *Options) inspect.State {
	tokens := a.all.tokens(opts)
	s := inspect.State{Kind: "budget", Key: key, Status: "available", Readings: []inspect.Reading{{Name: "tokens", Value: tokens}}}
	if tokens+slack < 1 {
		s.Status, s.Health, s.Reason = "empty", inspect.Degraded, opts.whyEmpty()
		return s
	}
	var spent []string
	for route, each := range a.routes.Listed(true) {
		if each.tokens(opts)+slack < 1 {
			spent = append(spent, route)
		}
	}
	if len(spent) > 0 {
		slices.Sort(spent)
		s.Reason = fmt.Sprintf("these routes have spent what they earned, and get no extra calls: %q", spent)
	}
	return s
}

// Explain returns the Key and the Reason for the event of an extra call that b has refused.
func (b *Budget) Explain(ctx pipeline.Context) (key, reason string) {
	opts, _ := b.settings.Load()
	return b.accounts.Keys.Show(b.accounts.Keys.Of(ctx, opts.Key)), opts.whyEmpty()
}

func (o *Options) whyEmpty() string {
	return fmt.Sprintf("extra calls have spent the budget faster than calls earn it back (Capacity is %d, Ratio is %v)", o.Capacity, o.Ratio)
}

// tokens returns what a withdrawal would find now, and changes nothing.
func (b *bucket) tokens(opts *Options) float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.ledger
	l.credit(b.deposits.Load(), opts)
	if b.clock != nil {
		l.age(b.clock.Now().Sub(b.settled), opts)
	} else {
		l.balance = min(l.balance, 0) // The first withdrawal cannot tell the age of a surplus, and drops it.
	}
	return math.Max(float64(opts.Capacity)+l.balance, 0)
}
