package resilientsql

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/pipeline"
)

// defaultMaxElapsed outlasts a restart, and MySQL's lock wait timeout of 50 seconds.
const defaultMaxElapsed = time.Minute

// Option changes how a call is repeated. Of two that set the same thing, the later one counts.
// The zero Option changes nothing.
type Option struct {
	apply func(*config, *check.Problems)
}

// WithMaxElapsed starts no attempt later than d after the first, in place of a minute. The error
// then matches retry.ErrMaxElapsed and the last failure.
func WithMaxElapsed(d time.Duration) Option {
	return Option{func(c *config, p *check.Problems) {
		if d <= 0 {
			p.Addf("WithMaxElapsed: d", "is %v: must be above 0", d)
		}
		c.maxElapsed = d
	}}
}

// WithRetryIf also treats the errors for which match returns true as conflicts, such as a stale
// version that the work has found. It cannot repeat a write that may have taken effect.
func WithRetryIf(match func(error) bool) Option {
	return Option{func(c *config, p *check.Problems) {
		if match == nil {
			p.Addf("WithRetryIf: match", "is nil")
		}
		c.isConflict = match
	}}
}

// WithPipeline runs the call through p, which then decides what to do about a database that is
// slow, failing or out of reach. Conflicts are still retried within each of its attempts, so they
// use none of its retries. It repeats no other error, and its fallback can answer only for [Read].
func WithPipeline(p *pipeline.Pipeline[any]) Option {
	return Option{func(c *config, problems *check.Problems) {
		if p.AsStrategy() == nil {
			problems.Addf("WithPipeline: p", "was not made by pipeline.New")
		}
		c.pipeline = p
	}}
}

type config struct {
	maxElapsed time.Duration
	isConflict func(error) bool        // may be nil
	pipeline   *pipeline.Pipeline[any] // may be nil
	once       bool                    // Neither the call nor its pipeline retries.
}

// argument is one that must not be nil.
type argument struct {
	name  string
	value any
}

// configure returns the config for opts, or every problem of a call of the named function.
func configure(ctx context.Context, function string, opts []Option, args ...argument) (*config, error) {
	var p check.Problems
	if ctx == nil {
		p.Addf("ctx", "is nil")
	}
	for _, a := range args {
		if check.IsNil(a.value) {
			p.Addf(a.name, "is nil")
		}
	}
	c := &config{maxElapsed: defaultMaxElapsed}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(c, &p)
		}
	}
	if err := p.Err(); err != nil {
		return nil, fmt.Errorf("resilientsql.%s: %w", function, err)
	}
	return c, nil
}
