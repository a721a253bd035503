package resilientgrpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/outcome"
)

func TestStrategiesLearnWhatAStatusSaysOfTheServer(t *testing.T) {
	for code, want := range map[codes.Code]outcome.Kind{
		codes.NotFound: outcome.KindAnswered, codes.InvalidArgument: outcome.KindAnswered, codes.Unavailable: outcome.KindFailed,
		codes.Internal: outcome.KindFailed, codes.ResourceExhausted: outcome.KindOverloaded, codes.DeadlineExceeded: outcome.KindTimedOut,
	} {
		bubble(t, code.String(), func(t *testing.T) {
			_, err := connect(t, failing(status.Error(code, "no")), own(nil)).UnaryCall(t.Context(), new(request))
			assert.Equal(t, want, outcome.KindOf(err))
		})
	}
}
