package recipes

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter"
)

// polls returns the statuses in turn, and then the last for ever. An empty one is an error.
func polls(statuses ...string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		status := statuses[0]
		if len(statuses) > 1 {
			statuses = statuses[1:]
		}
		if status == "" {
			return "", io.EOF
		}
		return status, nil
	}
}

func TestWaitForJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status, err := waitForJob(t.Context(), polls("running", "", "", "running", "done"))
		require.NoError(t, err)
		assert.Equal(t, "done", status)

		status, err = waitForJob(t.Context(), polls("running", "failed"))
		require.ErrorAs(t, err, new(*waiter.FailedError))
		assert.Equal(t, "failed", status)

		_, err = waitForJob(t.Context(), polls(""))
		require.ErrorAs(t, err, new(*waiter.FailedError))
		require.ErrorIs(t, err, io.EOF)

		began := time.Now()
		_, err = waitForJob(t.Context(), polls("running"))
		require.ErrorAs(t, err, new(*waiter.MaxWaitExceededError))
		assert.InDelta(t, 599, time.Since(began).Seconds(), 1)

		ctx, cancel := context.WithCancel(t.Context())
		began = time.Now()
		time.AfterFunc(time.Minute, cancel)
		_, err = waitForJob(ctx, polls("running"))
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
