package resilientgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/telemetry"
)

const (
	defaultMaxRetryAfter = 30 * time.Second
	longestDuration      = 24 * time.Hour
)

// Options configure [ClientInterceptors]. The zero value is ready to use.
type Options struct {
	// Name identifies the pipeline in events and metrics.
	Name string
	// Listeners receive every event.
	Listeners []telemetry.Listener
	// Standard tunes the stack. Nil means [standard.Defaults]. Start from those,
	// since a part that is not set is left out. A nil ShouldHandle means [Transient]
	// and a nil Key [TargetKey]. Its retry waits at least as long as a server's
	// pushback asks.
	Standard *standard.Options[any]
	// Pipeline, if set, replaces the stack, and so Name, Listeners and Standard.
	// The result of a unary call is its reply message.
	Pipeline *pipeline.Pipeline[any]
	// MaxRetryAfter is the longest pushback to wait for, at most 24 hours. A
	// longer one ends the call. 0 means Standard.Retry.MaxRetryAfter, or else 30 seconds.
	MaxRetryAfter time.Duration
	// Idempotent reports whether a method, named as in "/package.Service/Method",
	// may run twice. Only such a method is hedged, or repeated after a timeout, a
	// broken connection or the server's headers. Nil means none. [WithIdempotent] says
	// the same of single calls.
	Idempotent func(fullMethod string) bool
	// Propagate picks the calls that go to your own services; [TargetKey] works on its
	// context. They carry their priority in metadata, for [ServerOptions.Trusted]. No other
	// call has that metadata. Nil picks none.
	Propagate func(ctx context.Context, fullMethod string) bool
	// FirstMessageTimeout fails an attempt at a server-streaming call as timed out if its first
	// message has not come in this time, even where the pipeline's own timeouts are shorter.
	// Once the server's headers have come, only time spent in RecvMsg counts. 0 means no limit.
	// The time includes connecting. Once the caller has the headers from Header, the call has left the
	// pipeline, so a late message fails it with no retry. With no limit, a stream that is quiet at the
	// pipeline's timeout leaves the pipeline as a success.
	FirstMessageTimeout time.Duration
	// IdleTimeout ends a stream of any kind with DeadlineExceeded when RecvMsg has waited this
	// long, and nothing was sent meanwhile. FirstMessageTimeout, where it applies, takes its
	// place for the first message. 0 means no limit.
	// Time in a limiter's queue or between attempts is not idle. An idle stream reports no event.
	IdleTimeout time.Duration
	// HoldPermits makes a limiter's permit last until its stream ends. A caller must then
	// receive until it gets an error or io.EOF, or cancel the stream's context.
	HoldPermits bool
}

// Validate reports every invalid field. [NewClientInterceptors] calls it.
func (o Options) Validate() error {
	problems := []error{
		checkDuration("MaxRetryAfter", o.MaxRetryAfter),
		checkDuration("FirstMessageTimeout", o.FirstMessageTimeout),
		checkDuration("IdleTimeout", o.IdleTimeout),
	}
	if o.Standard != nil && o.Standard.Pool != nil {
		problems = append(problems, errors.New("Standard.Pool is set: gRPC chooses addresses by its own resolver and balancer"))
	}
	if o.Pipeline == nil {
		return errors.Join(append(problems, nilListeners(o.Listeners), within("Standard", o.stack().Validate()))...)
	}
	refuse := func(wrong bool, field, reason string) {
		if wrong {
			problems = append(problems, fmt.Errorf("%s %s", field, reason))
		}
	}
	refuse(o.Pipeline.AsStrategy() == nil, "Pipeline", "was not made by pipeline.New")
	refuse(o.Name != "", "Name", "is set beside Pipeline: put it in that pipeline's options")
	refuse(len(o.Listeners) > 0, "Listeners", "is set beside Pipeline: put them in that pipeline's options")
	refuse(o.Standard != nil, "Standard", "is set beside Pipeline: set only one of them")
	return errors.Join(problems...)
}

func checkDuration(field string, d time.Duration) error {
	if d < 0 || d > longestDuration {
		return fmt.Errorf("%s is %v: must be from 0 to %v", field, d, longestDuration)
	}
	return nil
}

func nilListeners(listeners []telemetry.Listener) error {
	var problems []error
	for i, l := range listeners {
		if l == nil {
			problems = append(problems, fmt.Errorf("Listeners[%d] is nil", i)) //nolint:staticcheck // it starts with a field's name
		}
	}
	return errors.Join(problems...)
}

// within puts field before each of the problems joined in err.
func within(field string, err error) error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return fmt.Errorf("%s.%w", field, err)
	}
	var problems []error
	for _, err := range joined.Unwrap() {
		problems = append(problems, within(field, err))
	}
	return errors.Join(problems...)
}

func (o Options) maxRetryAfter() time.Duration {
	if o.Standard != nil && o.Standard.Retry != nil {
		return cmp.Or(o.MaxRetryAfter, o.Standard.Retry.MaxRetryAfter, defaultMaxRetryAfter)
	}
	return cmp.Or(o.MaxRetryAfter, defaultMaxRetryAfter)
}

func (o Options) pipeline() (*pipeline.Pipeline[any], error) {
	if err := o.Validate(); err != nil {
		return nil, fmt.Errorf("invalid client interceptors:\n%w", err)
	}
	if o.Pipeline != nil {
		return o.Pipeline, nil
	}
	return pipeline.New(pipeline.Options{Name: o.Name, Listeners: o.Listeners}, standard.New(o.stack()))
}

// stack returns a copy of Standard with its gaps filled.
func (o Options) stack() standard.Options[any] {
	stack := standard.Defaults[any]()
	maxKeys := stack.MaxKeys
	if o.Standard != nil {
		stack = *o.Standard
	}
	if stack.ShouldHandle == nil {
		stack.ShouldHandle = Transient
	}
	if stack.Key == nil {
		stack.Key, stack.MaxKeys = TargetKey, cmp.Or(stack.MaxKeys, maxKeys)
	}
	if stack.Retry != nil {
		r := *stack.Retry
		r.DelayGenerator = atLeastRetryAfter(r.DelayGenerator)
		if o.MaxRetryAfter > 0 {
			r.MaxRetryAfter = min(o.MaxRetryAfter, longestDuration)
		}
		stack.Retry = &r
	}
	return stack
}

type targetKey struct{}

// TargetKey returns the target of the connection that [ClientInterceptors] are
// calling, as given to [google.golang.org/grpc.NewClient]. Use it as the Key of a
// budget, of circuits or of a limiter. Outside the interceptors it returns "".
func TargetKey(ctx context.Context) string {
	target, _ := ctx.Value(targetKey{}).(string)
	return target
}

type idempotentKey struct{}

// WithIdempotent returns a context whose calls may run twice whatever their
// method, as if [Options.Idempotent] said so. Use it where the server's handling
// a call twice does no harm, as when the request has an ID.
func WithIdempotent(ctx context.Context) context.Context {
	return context.WithValue(ctx, idempotentKey{}, true)
}

// withMethod makes method the operation key, unless ctx has one.
func withMethod(ctx context.Context, method string) context.Context {
	return &defaulted{ctx, pipeline.WithOperationKey(context.Background(), method)}
}

// defaulted takes from defaults the values that its context lacks.
type defaulted struct {
	context.Context
	defaults context.Context
}

func (d *defaulted) String() string { return pipeline.Context{Context: d.Context}.String() }

func (d *defaulted) Value(key any) any {
	if v := d.Context.Value(key); v != nil {
		return v
	}
	return d.defaults.Value(key)
}
