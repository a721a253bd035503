package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/adapter/protocol"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

// NewMiddleware returns middleware that sheds the requests that a limiter
// refuses: with 429 for [limiter.ErrRateLimited] and 503 otherwise, both with
// Retry-After. All the handlers that it wraps share the limiter.
//
// A handler keeps its permit until it returns or panics. Its context has the request's
// priority, which the calls that it makes inherit.
// Flush and Hijack work, and a pipeline inside the handler is an execution of its own. A request whose
// context ends before the handler starts gets a 503. An exempt request reports no events.
func NewMiddleware(opts ServerOptions) (Middleware, error) {
	server, err := protocol.NewServer(opts.server())
	if err != nil {
		return nil, fmt.Errorf("invalid middleware:\n%w", err)
	}
	answers := new(slowestAnswer)
	return func(next http.Handler) http.Handler { return &shedder{&opts, server, answers, next} }, nil
}

// Middleware puts a handler behind a limiter. The status page can show one that [NewMiddleware] has made.
type Middleware func(next http.Handler) http.Handler

// Wrap calls m. It fits a router that has a middleware type of its own.
func (m Middleware) Wrap(next http.Handler) http.Handler { return m(next) }

// Snapshot returns the limiter's settings and live state.
func (m Middleware) Snapshot() inspect.Snapshot {
	if m != nil {
		if s, ok := m(http.NotFoundHandler()).(*shedder); ok {
			return s.Snapshot()
		}
	}
	return inspect.Snapshot{}
}

type shedder struct {
	opts    *ServerOptions
	server  *protocol.Server
	answers *slowestAnswer
	next    http.Handler
}

func (s *shedder) Snapshot() inspect.Snapshot { return s.server.Snapshot() }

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
		defer copyBack(original, r)
	}

	if exempt {
		s.next.ServeHTTP(w, r)
		return
	}
	// A done context gets an answer too: its client may still be there, and would take silence for a 200.
	if err := s.admit(w, r); err != nil || timed && !watched.began && r.Context().Err() != nil {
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

// copyBack passes on what a handler has set in a copy of the request. The server removes the files of
// the original's form, and outer middleware reads its pattern.
func copyBack(original, served *http.Request) {
	original.MultipartForm, original.Pattern = served.MultipartForm, served.Pattern
}

// admit serves r if the limiter allows, and otherwise returns why not.
func (s *shedder) admit(w http.ResponseWriter, r *http.Request) error {
	return s.server.Admit(context.WithValue(r.Context(), incomingKey{}, r), func(attempt context.Context, began time.Time) error {
		served := r
		if ctx, changed := protocol.HandlerContext(r.Context(), attempt); changed {
			served = r.WithContext(ctx)
			defer copyBack(r, served)
		}
		s.next.ServeHTTP(w, served)
		return s.verdict(w, r, began)
	})
}

// verdict returns the error that the limiter should see for a request that was handled.
//
// Overload makes clients leave, and an adaptive limit reads that as a sign. A stream has no other way to end.
func (s *shedder) verdict(w http.ResponseWriter, r *http.Request, began time.Time) error {
	err := r.Context().Err()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return err
	case !s.server.Timed():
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
