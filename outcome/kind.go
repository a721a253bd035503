package outcome

import (
	"context"
	"database/sql"
	"slices"
	"strconv"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/internal/check"
)

// Kind says how a call ended, and so whether it reached the dependency and whose
// fault it was. Strategies read it with pipeline.KindOf, and operations set it
// with [Mark].
type Kind int

// The kinds of outcome.
const (
	// KindAnswered is a success, or an error that is a healthy dependency's answer,
	// such as "not found". [sql.ErrNoRows] is one.
	KindAnswered Kind = iota
	// KindFailed is a failure of the dependency. An error that says nothing more is one.
	KindFailed
	// KindTimedOut is a call that ran out of time.
	KindTimedOut
	// KindOverloaded is a call that the dependency refused because it has too much
	// to do, as with an HTTP 429 or 503.
	KindOverloaded
	// KindRejected is a call that never reached the dependency, because this
	// process refused it or was still delaying it when its context ended.
	KindRejected
	// KindCanceled is a call whose caller gave up, or is draining.
	KindCanceled
	// KindCallerFault is a call that was wrong in itself, and would fail the same
	// way again. The nearest retry returns it at once.
	KindCallerFault
)

// IsFault reports whether k counts against the dependency: it failed, timed out
// or was overloaded.
func (k Kind) IsFault() bool { return k == KindFailed || k == KindTimedOut || k == KindOverloaded }

// String returns the name of the constant in snake case, such as "timed_out".
func (k Kind) String() string {
	names := [...]string{"answered", "failed", "timed_out", "overloaded", "rejected", "canceled", "caller_fault"}
	if k < 0 || int(k) >= len(names) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return names[k]
}

// Mark returns err with the given kind, in place of the one that it had. The text
// and what [errors.Is] and [errors.As] find stay the same, and nil stays nil.
//
// An error type can state its kind instead, with the method
//
//	OutcomeKind() outcome.Kind
func Mark(err error, kind Kind) error {
	switch e := err.(type) { //nolint:errorlint // Only the outermost error can be copied.
	case nil:
		return nil
	case *CanceledError:
		// Timeouts and retries look for this type outermost, so it gets no wrapper.
		if e != nil && kind != KindCallerFault {
			marked := *e
			marked.kind, marked.marked = kind, true
			return &marked
		}
	}
	return &markedError{err: err, kind: kind}
}

type marker interface {
	error
	OutcomeKind() Kind
}

type markedError struct {
	err  error
	kind Kind
}

func (e *markedError) Error() string     { return e.err.Error() }
func (e *markedError) Unwrap() error     { return e.err }
func (e *markedError) Timeout() bool     { return cause.IsTimeout(e.err) }
func (e *markedError) OutcomeKind() Kind { return e.kind }

// KindOf returns the kind of a call that returned err. Nil is [KindAnswered].
//
// The outermost mark, rejection, cancellation or timeout in err decides, and with
// none of those it is [KindFailed]. A cancellation or a timeout around a rejection
// is still [KindRejected], since the dependency had no part in it.
func KindOf(err error) Kind {
	if err == nil {
		return KindAnswered
	}
	search := kindSearch{kind: KindFailed}
	search.visit(err)
	return search.kind
}

// kindSearch walks an error's tree from the outside in.
type kindSearch struct {
	kind        Kind
	interrupted bool // kind comes from a cancellation or a timeout
}

// visit reports whether the search is over.
func (s *kindSearch) visit(err error) bool {
	switch err.(type) { //nolint:errorlint // This is one step of a walk.
	case marker, interface{ Unwrap() error }, interface{ Unwrap() []error }, interface{ Is(error) bool },
		interface{ As(any) bool }, interface{ Timeout() bool }, drainedError:
		if check.IsNil(err) { // The methods of a nil pointer may panic.
			return false
		}
	default:
		if err != ErrRejected && err != context.Canceled && err != sql.ErrNoRows { //nolint:errorlint // It wraps nothing.
			return false
		}
	}
	if kind, ok := statedKind(err); ok {
		if !s.interrupted || kind == KindRejected {
			s.kind = kind
		}
		return true
	}
	if e, ok := err.(*NoTimeError); ok { //nolint:errorlint // This is one step of a walk.
		// No call ran out of time, so only the error that it wraps counts.
		return s.visit(e.Err)
	}
	switch {
	case s.interrupted:
	case cause.IsItself(err, context.Canceled), cause.IsItself(err, ErrDrained):
		s.kind, s.interrupted = KindCanceled, true
	case cause.IsOwnTimeout(err):
		s.kind, s.interrupted = KindTimedOut, true
	}
	if e, ok := err.(interface{ Unwrap() error }); ok {
		return s.visit(e.Unwrap())
	}
	return slices.ContainsFunc(cause.Inside(err), s.visit)
}

// statedKind returns the kind of err if err itself is a mark, a rejection or a missing row.
func statedKind(err error) (Kind, bool) {
	switch e := err.(type) { //nolint:errorlint // This is one step of a walk.
	case marker:
		return e.OutcomeKind(), true
	case *CanceledError:
		if e.marked {
			return e.kind, true
		}
	case interface{ As(any) bool }: // Some wrappers show what they wrap only through As.
		var canceled *CanceledError
		if e.As(&canceled) && canceled != nil && canceled.marked {
			return canceled.kind, true
		}
		var m marker
		if e.As(&m) && m != nil {
			return m.OutcomeKind(), true
		}
	}
	if cause.IsItself(err, sql.ErrNoRows) {
		return KindAnswered, true
	}
	return KindRejected, cause.IsItself(err, ErrRejected)
}
