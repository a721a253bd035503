package outcome_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
)

type busyError struct{}

func (busyError) Error() string             { return "busy" }
func (busyError) OutcomeKind() outcome.Kind { return outcome.KindOverloaded }

func TestKindOfReadsTheOutermostStatement(t *testing.T) {
	down := errors.New("down")
	full := fmt.Errorf("full: %w", outcome.ErrRejected)
	gone := &outcome.CanceledError{Err: context.Canceled}
	for name, c := range map[string]struct {
		err  error
		want outcome.Kind
	}{
		"nil":                         {nil, outcome.KindAnswered},
		"plain":                       {down, outcome.KindFailed},
		"nil pointer":                 {(*url.Error)(nil), outcome.KindFailed},
		"method":                      {fmt.Errorf("get: %w", busyError{}), outcome.KindOverloaded},
		"mark over a mark":            {outcome.Mark(busyError{}, outcome.KindAnswered), outcome.KindAnswered},
		"mark over a rejection":       {outcome.Mark(full, outcome.KindFailed), outcome.KindFailed},
		"rejection with a cause":      {errors.Join(down, full), outcome.KindRejected},
		"cancellation":                {fmt.Errorf("dial: %w", context.Canceled), outcome.KindCanceled},
		"cancellation over a mark":    {&outcome.CanceledError{Err: context.Canceled, Last: busyError{}}, outcome.KindCanceled},
		"cancelled while rejected":    {&outcome.CanceledError{Err: context.Canceled, Last: full}, outcome.KindRejected},
		"marked cancellation":         {outcome.Mark(gone, outcome.KindRejected), outcome.KindRejected},
		"deadline":                    {context.DeadlineExceeded, outcome.KindTimedOut},
		"network timeout":             {&url.Error{Err: fmt.Errorf("read: %w", os.ErrDeadlineExceeded)}, outcome.KindTimedOut},
		"timeout over a cancellation": {&outcome.TimeoutError{Err: context.Canceled}, outcome.KindTimedOut},
		"timeout in a queue":          {&outcome.TimeoutError{Err: outcome.Mark(gone, outcome.KindRejected)}, outcome.KindRejected},
		"no time to retry":            {errors.Join(&outcome.NoTimeError{}, down), outcome.KindFailed},
		"no time to wait":             {&outcome.NoTimeError{Err: full}, outcome.KindRejected},
	} {
		assert.Equal(t, c.want, outcome.KindOf(c.err), name)
	}
}

func TestMarkChangesNothingButTheKind(t *testing.T) {
	require.NoError(t, outcome.Mark(nil, outcome.KindFailed))
	marked := outcome.Mark(os.ErrDeadlineExceeded, outcome.KindOverloaded)
	require.EqualError(t, marked, os.ErrDeadlineExceeded.Error())
	require.ErrorIs(t, marked, os.ErrDeadlineExceeded)
	assert.True(t, os.IsTimeout(marked))

	gone := &outcome.CanceledError{Err: context.Canceled}
	assert.Equal(t, reflect.TypeOf(gone), reflect.TypeOf(outcome.Mark(gone, outcome.KindRejected)))
	assert.Equal(t, outcome.KindCanceled, outcome.KindOf(gone), "the original is shared, and must not change")
}

func TestOnlyThreeKindsAreFaults(t *testing.T) {
	var faults []string
	for k := outcome.KindAnswered - 1; k <= outcome.KindCallerFault+1; k++ {
		if k.IsFault() {
			faults = append(faults, k.String())
		}
	}
	assert.Equal(t, []string{"failed", "timed_out", "overloaded"}, faults)
	assert.Equal(t, "Kind(7)", outcome.Kind(7).String())
}

func ExampleMark() {
	err := outcome.Mark(errors.New("too many connections"), outcome.KindOverloaded)
	fmt.Println(err, "-", outcome.KindOf(fmt.Errorf("query: %w", err)))
	// Output: too many connections - overloaded
}
