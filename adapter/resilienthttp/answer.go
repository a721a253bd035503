package resilienthttp

import (
	"context"
	"net/http"

	"github.com/holdfast/holdfast/internal/failover"
	"github.com/holdfast/holdfast/pipeline"
)

// answerContext is the context of a response's Request. It is the caller's, and also names the
// host and the endpoint that answered, so that a limiter can find the attempt's key afterwards.
//
// It is not derived from the attempt's context, since a caller may start more work with it, which
// must not join an execution that has ended.
type answerContext struct {
	context.Context
	call   *call
	choice failover.Attempt // nil if no balancer chose

	// These let holdOf find the Lease of a response whose body a strategy has wrapped.
	request *http.Request
	hold    *pipeline.Lease
}

type answerKey struct{}

func (c *call) newAnswerContext(attempt context.Context, hold *pipeline.Lease) *answerContext {
	return &answerContext{Context: c.Context, call: c, choice: failover.Of(attempt), hold: hold}
}

func (a *answerContext) Value(key any) any {
	switch key.(type) {
	case answerKey:
		return a
	case callKey:
		return a.call
	case failover.AttemptKey:
		return a.choice
	}
	return a.Context.Value(key)
}

// String keeps fmt from printing the fields, which other goroutines change.
func (a *answerContext) String() string {
	return pipeline.Context{Context: a.Context}.String() + ".WithResponse"
}

// outerChoice returns the choice of a balancer around the client, or nil. It looks past the
// endpoint of an earlier response whose context the caller has used again.
func (c *call) outerChoice() failover.Attempt {
	choice := failover.Of(c.Context)
	if choice == nil {
		return nil
	}
	if earlier, ok := c.Context.Value(answerKey{}).(*answerContext); ok && earlier.choice == choice {
		return earlier.call.outerChoice()
	}
	return choice
}
