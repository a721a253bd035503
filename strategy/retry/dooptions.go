package retry

import (
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/predicate"
)

// Option changes what [Do] and [DoValue] do. Of two that set the same thing, the
// later one counts. The zero Option changes nothing.
type Option struct {
	// An Option is plain data, since a closure would cost an allocation in each call.
	sets       setting
	count      int
	d, longest time.Duration
	match      func(error) bool
	hook       func(attempt int, err error, delay time.Duration)
}

type setting int

const (
	setsMaxRetries setting = iota + 1
	setsBackoff
	setsConstantDelay
	setsMaxElapsed
	setsRetryIf
	setsOnRetry
)

// WithMaxRetries sets the number of calls after the first: 0 or more, or [Unlimited].
func WithMaxRetries(n int) Option { return Option{sets: setsMaxRetries, count: n} }

// WithBackoff sets the first delay, which then doubles, and the longest. Both have
// jitter, and are above 0 and at most 24 hours.
func WithBackoff(first, longest time.Duration) Option {
	return Option{sets: setsBackoff, d: first, longest: longest}
}

// WithConstantDelay waits d before each retry, unless a hint asks for longer:
// from 0 to 24 hours.
func WithConstantDelay(d time.Duration) Option { return Option{sets: setsConstantDelay, d: d} }

// WithMaxElapsed starts no attempt later than d after the first, and follows any
// hint that fits in that time. The error then matches [ErrMaxElapsed]. The number
// of retries still applies: for time alone, add WithMaxRetries([Unlimited]).
func WithMaxElapsed(d time.Duration) Option { return Option{sets: setsMaxElapsed, d: d} }

// WithRetryIf retries only the errors for which match returns true.
func WithRetryIf(match func(error) bool) Option { return Option{sets: setsRetryIf, match: match} }

// WithOnRetry runs hook before each wait, with the number, from 0, of the attempt
// that failed, its error and the delay. A nil hook is none.
func WithOnRetry(hook func(attempt int, err error, delay time.Duration)) Option {
	return Option{sets: setsOnRetry, hook: hook}
}

// apply changes opts, and adds to p what is wrong with o.
func (o *Option) apply(opts *Options[any], p *check.Problems) {
	switch o.sets {
	case setsMaxRetries:
		p.AtLeast("WithMaxRetries: n", o.count, 0)
		opts.MaxRetryAttempts = o.count
	case setsBackoff:
		p.Period("WithBackoff: first", o.d)
		p.Period("WithBackoff: longest", o.longest)
		if o.longest > 0 && o.longest < o.d {
			p.Addf("WithBackoff: longest", "is %v: must be at least first, %v", o.longest, o.d)
		}
		opts.Backoff, opts.Delay, opts.MaxDelay, opts.UseJitter = Exponential, o.d, o.longest, true
	case setsConstantDelay:
		p.Delay("WithConstantDelay: d", o.d)
		opts.Backoff, opts.Delay, opts.MaxDelay, opts.UseJitter = Constant, o.d, 0, false
	case setsMaxElapsed:
		if o.d <= 0 {
			p.Addf("WithMaxElapsed: d", "is %v: must be above 0", o.d)
		}
		opts.MaxElapsed, opts.MaxRetryAfter = o.d, 0
	case setsRetryIf:
		if o.match == nil {
			p.Addf("WithRetryIf: match", "is nil")
		}
		opts.ShouldHandle = predicate.Errors[any](o.match)
	case setsOnRetry:
		opts.OnRetry = nil
		if hook := o.hook; hook != nil {
			opts.OnRetry = func(r Retrying[any]) { hook(r.Attempt, r.Outcome.Err, r.Delay) }
		}
	}
}
