package retry

import (
	"slices"

	"github.com/holdfast/holdfast/internal/cause"
	"github.com/holdfast/holdfast/outcome"
)

// Permanent marks err as [outcome.KindCallerFault], so that the nearest retry
// returns it at once, also when it is wrapped further. Retries outside that one
// see an ordinary error, but no breaker counts it against the dependency. The
// text stays the same, and nil stays nil. A later mark changes its kind, but does
// not make it retryable.
//
// The retry returns the error wrapped, so test it with [errors.Is] or
// [errors.As], which find both err and the result of Permanent.
func Permanent(err error) error { return outcome.Mark(err, outcome.KindCallerFault) }

// clearedError hides the permanent marks inside it from outer retries. The marks
// themselves cannot be changed, since one error value may serve many executions.
type clearedError struct{ error }

func (e *clearedError) Unwrap() error { return e.error }
func (e *clearedError) Timeout() bool { return cause.IsTimeout(e.error) }

func clearPermanent(err error) error { return &clearedError{err} }

type marker interface{ OutcomeKind() outcome.Kind }

// isPermanent walks the tree itself, since errors.As stops at the first mark, and
// a cleared mark must not hide a live one in another branch.
func isPermanent(err error) bool {
	switch e := err.(type) { //nolint:errorlint // This is one step of a walk.
	case *clearedError:
		return false
	case marker:
		if e.OutcomeKind() == outcome.KindCallerFault {
			return true
		}
	case interface{ As(any) bool }: // Some wrappers show what they wrap only through As.
		var m marker
		if !e.As(new(*clearedError)) && e.As(&m) && m != nil && m.OutcomeKind() == outcome.KindCallerFault {
			return true
		}
	}
	if e, ok := err.(interface{ Unwrap() error }); ok {
		return isPermanent(e.Unwrap())
	}
	return slices.ContainsFunc(cause.Inside(err), isPermanent)
}
