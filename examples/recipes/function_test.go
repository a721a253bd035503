package recipes

import (
	"context"
	"io"
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/retry"
)

func TestDownloadMakesSixAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		_, err := download(t.Context(), func(context.Context) ([]byte, error) { calls++; return nil, io.ErrUnexpectedEOF })
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.Equal(t, 6, calls)
	})
}

func TestLoadDoesNotRetryAMissingFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage, err := newStorage()
		require.NoError(t, err)
		assert.Empty(t, storage.Warnings())
		for failure, want := range map[error]int{fs.ErrNotExist: 1, io.ErrUnexpectedEOF: 4} {
			calls := 0
			_, err := load(t.Context(), storage, func(context.Context) ([]byte, error) { calls++; return nil, failure })
			require.ErrorIs(t, err, failure)
			assert.Equal(t, want, calls, failure)
		}
	})
}

func TestCheckOutPaysOnceInsideAnotherRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quotes, payments := 0, 0
		quote := func(context.Context) error {
			quotes++
			if quotes == 1 {
				return io.EOF
			}
			return nil
		}
		pay := func(context.Context) error { payments++; return io.ErrUnexpectedEOF }
		err := retry.Do(t.Context(), func(ctx context.Context) error { return checkOut(ctx, quote, pay) })
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.Equal(t, 2, quotes)
		assert.Equal(t, 1, payments)
	})
}
