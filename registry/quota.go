package registry

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// quotaOptions are the limits that the strategy "quota" joins with [limiter.All].
type quotaOptions struct {
	limiter.Options[any]
	Requests, Tokens *limiter.RateOptions
	Concurrency      *limiter.ConcurrencyOptions
}

func (o quotaOptions) problems() error {
	var p check.Problems
	if o.Requests != nil {
		p.Nested("Requests", o.Requests.Validate())
	}
	if o.Tokens != nil {
		p.Nested("Tokens", o.Tokens.Validate())
		if o.Tokens.Cost == nil {
			p.Addf("Tokens", "has no cost: name the function that estimates a call's tokens")
		}
	}
	if o.Concurrency != nil {
		p.Nested("Concurrency", o.Concurrency.Validate())
	}
	if o.Requests == nil && o.Tokens == nil && o.Concurrency == nil {
		p.Addf("Requests", "is not set, nor is Tokens or Concurrency: set at least one")
	}
	return p.Err()
}

func prepareQuota(o quotaOptions, s *state) (limiter.Options[any], error) {
	if err := o.problems(); err != nil { // Check first, so that errors name the file's keys.
		return o.Options, err
	}
	var limiters []limiter.Limiter
	if r := keep(&s.rate, o.Requests, limiter.NewRate); r != nil {
		limiters = append(limiters, r)
	}
	if r := keep(&s.tokens, o.Tokens, limiter.NewRate); r != nil {
		limiters = append(limiters, r)
	}
	if c := keep(&s.concurrency, o.Concurrency, limiter.NewConcurrency); c != nil {
		limiters = append(limiters, c)
	}
	o.Limiter = limiter.All(limiters...)
	return o.Options, nil
}

// quota is the rates of one strategy as a load left them. Either may be nil.
type quota struct{ requests, tokens *limiter.Rate }

func (l *loaded) noteQuota(s step) {
	kept, ok := s.state.(*state)
	if !ok || kept.rate == nil && kept.tokens == nil {
		return
	}
	q := quota{requests: kept.rate, tokens: kept.tokens}
	if o, ok := s.options.Interface().(rateOptions); ok && o.Cost != nil {
		q = quota{tokens: kept.rate}
	}
	l.quotas = append(l.quotas, q)
}

// QuotaRate stands for the requests or the tokens of each "quota" strategy in one pipeline, in the file
// that is in force. A "rate_limiter" counts as tokens if it has a cost, and otherwise as requests. While
// the file has none, its methods do nothing. Get one from [Registry.Quota].
type QuotaRate struct {
	registry *Registry
	pipeline string
	isTokens bool
}

// Quota returns the rates of the pipeline called name, so that code can settle what a call used and
// pass on what the dependency says. From then on, a file without that name is refused.
func (r *Registry) Quota(name string) (requests, tokens *QuotaRate, err error) {
	if err := r.claimFromFile(name); err != nil {
		return nil, nil, err
	}
	return &QuotaRate{registry: r, pipeline: name}, &QuotaRate{registry: r, pipeline: name, isTokens: true}, nil
}

// Settle is [limiter.Rate.Settle].
func (r *QuotaRate) Settle(ctx context.Context, reserved, used int) {
	r.each(func(l *limiter.Rate) { l.Settle(ctx, reserved, used) })
}

// Pause is [limiter.Rate.Pause].
func (r *QuotaRate) Pause(ctx context.Context, d time.Duration) {
	r.each(func(l *limiter.Rate) { l.Pause(ctx, d) })
}

// Observe is [limiter.Rate.Observe].
func (r *QuotaRate) Observe(ctx context.Context, q limiter.Quota) {
	r.each(func(l *limiter.Rate) { l.Observe(ctx, q) })
}

func (r *QuotaRate) each(f func(*limiter.Rate)) {
	if r == nil || !r.registry.made() {
		return
	}
	for _, q := range (*r.registry.current.Load())[r.pipeline].quotas {
		l := q.requests
		if r.isTokens {
			l = q.tokens
		}
		if l != nil {
			f(l)
		}
	}
}
