package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

// NewMiddleware returns middleware that sheds the requests that a limiter
// refuses: with 429 for [limiter.ErrRateLimited] and 503 otherwise, both with
// Retry-After. All the handlers that it wraps share the limiter.
//
// A handler holds its permit until it returns or panics. Its context has the request's
// priority, which the calls that it makes inherit.
func NewMiddleware(opts ServerOptions) (func(http.Handler) http.Handler, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("invalid middleware:\n%w", err)
	}
	limit := opts.limit()
	_, adaptive := limit.Limiter.(*limiter.Adaptive)
	limit.Limiter = serverLimiter{limit.Limiter}
	p, err := pipeline.New(pipeline.Options{Name: opts.Name, Listeners: opts.Listeners}, limiter.New(limit))
	if err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return &shedder{opts: &opts, pipeline: p, adaptive: adaptive, next: next}
	}, nil
}

type shedder struct {
	opts     *ServerOptions
	pipeline *pipeline.Pipeline[any]
	adaptive bool
	next     http.Handler
}

func (s *shedder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trusted := s.opts.Trusted != nil && s.opts.Trusted(r)
	if r = s.withPriority(r, trusted); s.opts.Exempt != nil && s.opts.Exempt(r) {
		s.handle(w, r)
		return
	}
	if left, ok := timeLeft(r.Header); ok { // Only a trusted request still has this header.
		ctx, cancel := context.WithTimeout(r.Context(), left)
		defer cancel()
		r = r.WithContext(ctx)
	}
	s.admit(w, r)
}

// withPriority returns r, or a copy with its priority in the context and no headers that it may not have.
func (s *shedder) withPriority(r *http.Request, trusted bool) *http.Request {
	level, known := priority.Normal, false
	if trusted {
		level, known = priority.Parse(soleValue(r.Header, priorityHeader))
	} else if h, changed := withoutPrivate(r.Header); changed {
		r = r.WithContext(r.Context())
		r.Header = h
	}
	if !known && s.opts.Priority != nil {
		level, known = s.opts.Priority(r), true
	}
	if !known || level == priority.Of(r.Context()) {
		return r
	}
	return r.WithContext(priority.With(r.Context(), level))
}

// admit serves r if the limiter allows.
func (s *shedder) admit(w http.ResponseWriter, r *http.Request) {
	// Only the wait for a permit is cancellable. What a client's leaving means after that is for verdict to say.
	ctx := context.WithValue(context.WithoutCancel(r.Context()), incomingKey{}, r)
	served := false
	_, err := s.pipeline.Execute(ctx, func(context.Context) (any, error) {
		if s.adaptive {
			// When the processors are busy, requests queue in the scheduler, where no middleware sees
			// them. Going to the back of that queue with a permit lets the limiter count and time it.
			runtime.Gosched()
		}
		if r.Context().Err() != nil {
			return nil, outcome.Canceled(r.Context(), nil)
		}
		served = true
		s.handle(w, r)
		return nil, s.verdict(w, r)
	})
	// A done context gets an answer too: its client may still be there, and
	// would take silence for a 200.
	if !served {
		shed(w, err)
	}
}

func (s *shedder) handle(w http.ResponseWriter, r *http.Request) {
	if s.opts.SendNoRetry {
		ctx, gaveUp := retry.Track(r.Context())
		w, r = &noRetryWriter{w, gaveUp}, r.WithContext(ctx)
	}
	s.next.ServeHTTP(w, r)
}

// verdict returns the error that the limiter should see for a request that was handled.
//
// Overload makes clients leave. The adaptive limit reads that as a sign, but other limiters
// would ignore such a request. An event stream has no other way to end.
func (s *shedder) verdict(w http.ResponseWriter, r *http.Request) error {
	err := r.Context().Err()
	if errors.Is(err, context.Canceled) && (!s.adaptive || strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream")) {
		return nil
	}
	return err
}

func shed(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if errors.Is(err, limiter.ErrRateLimited) {
		status = http.StatusTooManyRequests
	}
	hint, _ := outcome.RetryAfter(err)
	seconds := int64((max(hint, 1)-1)/time.Second) + 1
	w.Header().Set("Retry-After", strconv.FormatInt(seconds, 10))
	http.Error(w, http.StatusText(status), status)
}

// serverLimiter makes a wait for a permit end with the request's context.
type serverLimiter struct{ limiter.Limiter }

func (l serverLimiter) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	if r, ok := ctx.Value(incomingKey{}).(*http.Request); ok {
		ctx = ctx.WithContext(context.WithValue(r.Context(), incomingKey{}, r))
	}
	if ctx.Err() != nil {
		return limiter.Permit{}, outcome.Canceled(ctx, nil)
	}
	return l.Limiter.Acquire(ctx)
}

func (l serverLimiter) Gauges() []telemetry.Gauge {
	if g, ok := l.Limiter.(telemetry.Gauger); ok {
		return g.Gauges()
	}
	return nil
}
