package protocol

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

// Safety is what a request has declared about being handled twice.
type Safety int

// The degrees of safety.
const (
	// Unsafe is a write that must take effect at most once.
	Unsafe Safety = iota
	// Keyed is a write that an endpoint knows again, as by an idempotency key, but that another would not.
	Keyed
	// Idempotent is a request that any endpoint may handle any number of times.
	Idempotent
)

// Delivery says how far a request came.
type Delivery int

// The ends of a send.
const (
	// Lost is a request that may have reached the server, and whose answer did not come.
	Lost Delivery = iota
	// Answered is a request that the server has answered, well or badly.
	Answered
	// Unsent is a request that never left, or of which the server says that it did not act on it.
	Unsent
)

// Report is how one send went. The zero Report is the safe one for a send that panicked.
type Report struct {
	Delivery Delivery
	// Kind is that of an answer. An overloaded server has not acted, but a failed one may have.
	Kind outcome.Kind
	// Accepted says that the answer is a success. If the pipeline sends a keyed request again all the
	// same, as when a predicate dislikes the body, it goes to the same endpoint.
	Accepted bool
	// Wait is the pause that the server has asked for. After a failure it delays hedges, unless another endpoint can take them.
	Wait time.Duration
	// NoRetry, unless empty, says why there must be no retry now, as when the server forbids one.
	NoRetry string
	// Final, unless empty, says why this call can send no more, as when its body is used up.
	Final string
}

// These are the reasons that events give.
const (
	reasonInFlight = "the request is not idempotent, and has been sent"
	reasonAnswered = "the request is not idempotent, and the server has answered it"
	reasonLost     = "the request is not idempotent, and may have taken effect"
	reasonKeyed    = "the request may have taken effect at one endpoint, and the others would not know"
)

// decide says whether the request may be sent again after r. Where a keyed request may go is for
// keepsEndpoint to say. The call could move to another endpoint if canMove is true.
func (c *Call) decide(r Report, canMove bool) (_ pipeline.Repeat, reason string) {
	notNow := pipeline.RepeatNextPoll
	if c.Safety == Unsafe { // No waiter polls with a write.
		notNow = pipeline.RepeatByCaller
	}
	switch {
	case c.Safety == Unsafe && r.Delivery == Lost:
		return pipeline.RepeatNever, reasonLost
	case c.Safety == Unsafe && r.Delivery == Answered:
		return pipeline.RepeatByCaller, reasonAnswered
	case r.Final != "":
		return pipeline.RepeatByCaller, r.Final
	case r.NoRetry != "":
		return notNow, r.NoRetry
	case r.Wait > c.MaxWait && !canMove:
		return notNow, fmt.Sprintf("the server asks for a pause of %v (MaxRetryAfter is %v)", r.Wait, c.MaxWait)
	}
	return pipeline.RepeatAnywhere, ""
}

// keepsEndpoint reports whether the endpoint may have acted on the request without saying so.
func (r Report) keepsEndpoint() bool {
	return r.Accepted || r.Delivery == Lost || r.Delivery == Answered && r.Kind.IsFault() && r.Kind != outcome.KindOverloaded
}

// settles reports whether r is the server's last word on the request.
func (r Report) settles() bool { return r.Delivery == Answered && !r.Kind.IsFault() }
