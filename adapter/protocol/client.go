package protocol

import (
	"cmp"
	"time"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/keyed"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

const defaultMaxRetryAfter = 30 * time.Second

// Client is the options that every client adapter has, under these names, and what the adapter knows
// of its protocol. The zero value is the standard stack.
type Client[T any] struct {
	// Handling fills the gaps in Standard. A retry waits at least as long as its DelayGenerator asks.
	// Its ShouldHandle may be asked several times about one outcome.
	Handling predicate.Handling[T]

	// Name and Listeners are those of the pipeline.
	Name      string
	Listeners []telemetry.Listener
	// Standard tunes the stack. Nil means [standard.Defaults].
	Standard *standard.Options[T]
	// Pipeline, if set, takes the place of Name, Listeners and Standard.
	Pipeline *pipeline.Pipeline[T]
	// MaxRetryAfter is the longest pause that a server may ask for; see [Client.MaxWait].
	MaxRetryAfter time.Duration
}

// StandardDefaults returns [standard.Defaults] with the functions of h, for a user's own pipeline.
func StandardDefaults[T any](h predicate.Handling[T]) standard.Options[T] {
	s := standard.Defaults[T]()
	s.ShouldHandle, s.Retry.DelayGenerator, s.Key = h.ShouldHandle, h.DelayGenerator, h.Key
	return s
}

// Validate reports every invalid field.
func (c Client[T]) Validate() error {
	var p check.Problems
	p.Delay("MaxRetryAfter", c.MaxRetryAfter)
	if c.Pipeline == nil {
		if p.Err() != nil {
			c.MaxRetryAfter = 0 // Otherwise the stack's retry would report it too.
		}
		check.NoneNil(&p, "Listeners", c.Listeners)
		p.Nested("Standard", c.Stack().Validate())
		return p.Err()
	}
	if c.Pipeline.AsStrategy() == nil {
		p.Addf("Pipeline", "was not made by pipeline.New")
	}
	if c.Name != "" {
		p.Addf("Name", "is set beside Pipeline: put it in that pipeline's options")
	}
	if len(c.Listeners) > 0 {
		p.Addf("Listeners", "is set beside Pipeline: put them in that pipeline's options")
	}
	if c.Standard != nil {
		p.Addf("Standard", "is set beside Pipeline: set only one of them")
	}
	return p.Err()
}

// Build returns Pipeline, or else a new pipeline of [Client.Stack].
func (c Client[T]) Build() (*pipeline.Pipeline[T], error) {
	if c.Pipeline != nil {
		return c.Pipeline, nil
	}
	return pipeline.New(pipeline.Options{Name: c.Name, Listeners: c.Listeners}, standard.New(c.Stack()))
}

// Stack returns a copy of Standard that is fitted to the protocol.
func (c Client[T]) Stack() standard.Options[T] {
	s := standard.Defaults[T]()
	if c.Standard != nil {
		s = *c.Standard
	}
	if s.Key == nil {
		s.Key, s.MaxKeys = c.Handling.Key, cmp.Or(s.MaxKeys, keyed.DefaultMax)
	}
	// Each part gets the protocol's predicate as its own, which spares the stack from remembering its answers.
	fill := func(own *predicate.Predicate[T]) {
		if *own == nil && s.ShouldHandle == nil {
			*own = c.Handling.ShouldHandle
		}
	}
	if s.Breaker != nil {
		s.Breaker = new(*s.Breaker)
		fill(&s.Breaker.ShouldHandle)
	}
	if s.Retry != nil {
		s.Retry = new(*s.Retry)
		s.Retry.DelayGenerator, s.Retry.MaxRetryAfter = longerOf(s.Retry.DelayGenerator, c.Handling.DelayGenerator), c.MaxWait()
		fill(&s.Retry.ShouldHandle)
	}
	return s
}

// MaxWait returns MaxRetryAfter, or else that of Standard's retry, or else 30 seconds.
func (c Client[T]) MaxWait() time.Duration {
	var ofRetry time.Duration
	if c.Standard != nil && c.Standard.Retry != nil {
		ofRetry = c.Standard.Retry.MaxRetryAfter
	}
	return cmp.Or(c.MaxRetryAfter, ofRetry, defaultMaxRetryAfter)
}

type delayGenerator[T any] = func(predicate.Arguments[T]) (time.Duration, bool)

// longerOf lets the user's generator lengthen the server's wait, but never shorten it. Either may be nil.
func longerOf[T any](users, servers delayGenerator[T]) delayGenerator[T] {
	switch {
	case users == nil:
		return servers
	case servers == nil:
		return users
	}
	return func(a predicate.Arguments[T]) (time.Duration, bool) {
		asked, hinted := servers(a)
		if d, ok := users(a); ok && d >= asked {
			return d, true
		}
		return asked, hinted
	}
}
