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

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

// NewMiddleware returns middleware that sheds the requests that a limiter
// refuses: with 429 for [limiter.ErrRateLimited] and 503 otherwise, both with
// Retry-After. All the handlers that it wraps share the limiter.
//
// A handler holds its permit until it returns or panics. Its context has the request's
// priority, which the calls that it makes inherit.
// Flush and Hijack work, and a pipeline inside the handler is an execution of its own. A request whose
// context ends before the handler starts gets a 503. An exempt request reports no events.
func NewMiddleware(opts ServerOptions) (func(http.Handler) http.Handler, error) {
	m, err := NewServerMiddleware(opts)
	if err != nil {
		return nil, err
	}
	return m.Wrap, nil
}

// ServerMiddleware is the middleware of [NewMiddleware] as a value that can also be inspected.
// Make one with [NewServerMiddleware].
type ServerMiddleware struct {
	opts     *ServerOptions
	pipeline *pipeline.Pipeline[any]
	answers  *slowestAnswer // nil unless the limit is adaptive
}

// NewServerMiddleware returns the middleware, or an error that names every invalid option.
func NewServerMiddleware(opts ServerOptions) (*ServerMiddleware, error) {
	if err := opts.Validate(); err != nil {
		return nil, fmt.Errorf("invalid middleware:\n%w", err)
	}
	limit := opts.limit()
	var answers *slowestAnswer
	if _, adaptive := limit.Limiter.(*limiter.Adaptive); adaptive {
		answers = new(slowestAnswer)
	}
	limit.Limiter = serverLimiter{limit.Limiter}
	p, err := pipeline.New(pipeline.Options{Name: opts.Name, Listeners: opts.Listeners}, limiter.New(limit))
	if err != nil {
		return nil, err
	}
	return &ServerMiddleware{opts: &opts, pipeline: p, answers: answers}, nil
}

// Wrap returns next behind the limiter.
func (m *ServerMiddleware) Wrap(next http.Handler) http.Handler { return &shedder{m, next} }

// Snapshot returns the limiter's settings and live state.
func (m *ServerMiddleware) Snapshot() inspect.Snapshot { return m.pipeline.Snapshot() }

type shedder struct {
	*ServerMiddleware
	next http.Handler
}

func (s *shedder) ServeHTTP(w http.ResponseWriter, original *http.Request) {
	trusted := s.opts.Trusted != nil && s.opts.Trusted(original)
	r := s.withPriority(original, trusted)
	exempt := s.opts.Exempt != nil && s.opts.Exempt(r)
	left, timed := time.Duration(0), false
	if trusted && !exempt {
		left, timed = timeLeft(original.Header)
	}
	if timed {
		ctx, cancel := context.WithTimeout(r.Context(), left)
		defer cancel()
		r = r.WithContext(ctx)
	}
	var watched *watchedWriter
	if timed || s.opts.SendNoRetry {
		watched = &watchedWriter{ResponseWriter: w}
		w = watched
	}
	if s.opts.SendNoRetry {
		ctx, gaveUp := retry.Track(r.Context())
		r, watched.gaveUp = r.WithContext(ctx), gaveUp
	}
	if r != original {
		// The server removes the files of the original's form, and outer middleware reads its pattern.
		defer func() { original.MultipartForm, original.Pattern = r.MultipartForm, r.Pattern }()
	}

	if exempt {
		s.next.ServeHTTP(w, r)
		return
	}
	// A done context gets an answer too: its client may still be there, and would take silence for a 200.
	if served, err := s.admit(w, r); !served || timed && !watched.began && r.Context().Err() != nil {
		shed(w, err)
	}
}

// withPriority returns r, or a copy with its priority in the context and without the headers
// for trusted services, which a proxy would pass on.
func (s *shedder) withPriority(r *http.Request, trusted bool) *http.Request {
	level, known := priority.Normal, false
	if trusted {
		level, known = priority.Parse(soleValue(r.Header, priorityHeader))
	}
	if h, changed := withoutPrivate(r.Header); changed {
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
func (s *shedder) admit(w http.ResponseWriter, r *http.Request) (served bool, err error) {
	// Only the wait for a permit is cancellable. What a client's leaving means after that is for verdict to say.
	ctx := context.WithValue(context.WithoutCancel(r.Context()), incomingKey{}, r)
	_, err = s.pipeline.Execute(ctx, func(context.Context) (any, error) {
		var began time.Time
		if s.answers != nil {
			// When the processors are busy, requests queue in the scheduler, where no middleware sees
			// them. Going to the back of that queue with a permit lets the limiter count and time it.
			began = time.Now()
			runtime.Gosched()
		}
		if r.Context().Err() != nil {
			return nil, outcome.Canceled(r.Context(), nil)
		}
		served = true
		s.next.ServeHTTP(w, r)
		return nil, s.verdict(w, r, began)
	})
	return served, err
}

// verdict returns the error that the limiter should see for a request that was handled.
//
// Overload makes clients leave. The adaptive limit reads that as a sign, but other limiters
// would ignore such a request. A stream has no other way to end.
func (s *shedder) verdict(w http.ResponseWriter, r *http.Request, began time.Time) error {
	err := r.Context().Err()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return err
	case s.answers == nil:
	case err == nil:
		s.answers.add(began, time.Since(began))
	case s.answers.explains(time.Since(began)) && !strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream"):
		return err
	}
	return nil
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
