package hedge

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/budget"
)

// maxHedges bounds the goroutines of one execution.
const maxHedges = 10

// Options configure a hedge. Start from [Defaults]. The functions run on the
// goroutine that called the strategy, one at a time within an execution.
type Options[T any] struct {
	// Name identifies the layer in errors and events. Empty means "hedge".
	Name string
	// ShouldHandle picks the outcomes that do not win, and that start the next
	// hedge at once. Nil means [predicate.Failures], less the errors that the
	// pipeline's classifier blames on the caller. Whatever it says, no hedge starts
	// after an error from retry.Permanent, though the attempts that are running can still win.
	ShouldHandle predicate.Predicate[T]
	// MaxHedgedAttempts is the number of calls after the first: from 0 to 10.
	MaxHedgedAttempts int
	// Delay is the time from the start of one attempt to the start of the next,
	// from 0 to 24 hours. 0 starts them all at once.
	Delay time.Duration
	// Quantile, unless 0, takes the delay from recent calls: with 0.95, a call is hedged once it
	// has taken longer than 95% of them did. It is from 0.5 to 0.9999. Delay serves until
	// enough calls have been seen, which for 0.95 is 20.
	Quantile float64
	// DelayGenerator, if it returns true and zero or more, replaces the delay
	// before the given attempt. The first hedge is attempt 1.
	DelayGenerator func(ctx pipeline.Context, attempt int) (time.Duration, bool)
	// OnHedging runs before each hedge.
	OnHedging func(Hedging)
	// Budget pays for each hedge, and each execution makes a deposit. A hedge that
	// is rejected locally gets its token back. Nil gives the strategy a budget of
	// its own, from [BudgetDefaults].
	Budget *budget.Budget
	// Unbudgeted hedges without a budget, however slow the dependency becomes.
	Unbudgeted bool
}

// Hedging describes a hedge that is about to start.
type Hedging struct {
	Context pipeline.Context
	// Attempt is the hedge's number, from 1.
	Attempt int
	// Delay is the delay that ran out, or 0 if a handled outcome set the hedge off.
	// For a hedge that [Postpone] delayed, it is the last wait for the pause.
	Delay time.Duration
	// Err is that outcome's error, or the one that its result stands for, if any.
	Err error
}

// Defaults returns one hedge, after 2 seconds or a failure, on a budget.
func Defaults[T any]() Options[T] {
	return Options[T]{MaxHedgedAttempts: 1, Delay: 2 * time.Second}
}

// BudgetDefaults returns a budget for hedges: 100 tokens, and one more for every
// 20 executions.
func BudgetDefaults() budget.Options {
	return budget.Options{Capacity: 100, Ratio: 0.05, MaxKeys: keyed.DefaultMax}
}

// Validate reports every invalid field. [pipeline.New] calls it.
func (o Options[T]) Validate() error {
	var p check.Problems
	if o.MaxHedgedAttempts < 0 || o.MaxHedgedAttempts > maxHedges {
		p.Addf("MaxHedgedAttempts", "is %d: must be from 0 to %d", o.MaxHedgedAttempts, maxHedges)
	}
	p.Delay("Delay", o.Delay)
	if o.Quantile != 0 && !(o.Quantile >= 0.5 && o.Quantile <= 0.9999) {
		p.Addf("Quantile", "is %v: must be from 0.5 to 0.9999, such as 0.95 for the 95th percentile, or 0", o.Quantile)
	}
	if o.Budget != nil {
		p.Nested("Budget", o.Budget.Validate())
		if o.Unbudgeted {
			p.Addf("Unbudgeted", "is true, but Budget is set: choose one")
		}
	}
	return p.Err()
}

func (o *Options[T]) delay(ctx pipeline.Context, attempt int, recent *quantile) time.Duration {
	if o.DelayGenerator != nil {
		if d, ok := o.DelayGenerator(ctx.WithAttempt(attempt), attempt); ok && d >= 0 {
			return d
		}
	}
	if d, ok := recent.value(); ok {
		return d
	}
	return o.Delay
}

func (o *Options[T]) summary() string {
	if o.MaxHedgedAttempts == 0 {
		return "hedges 0"
	}
	text := fmt.Sprintf("hedges %d, delay %v", o.MaxHedgedAttempts, o.Delay)
	if o.Quantile != 0 {
		text += fmt.Sprintf(", then quantile %v", o.Quantile)
	}
	if !o.Unbudgeted {
		text += ", budget"
	}
	return text
}
