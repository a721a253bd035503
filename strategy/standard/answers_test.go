package standard_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
)

func TestAnAnswerIsNotRetriedAndOpensNoCircuit(t *testing.T) {
	for _, answer := range []error{sql.ErrNoRows, fmt.Errorf("user 7: %w", sql.ErrNoRows), outcome.Mark(errors.New("not found"), outcome.KindAnswered)} {
		synctest.Test(t, func(t *testing.T) {
			p := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(standard.Defaults[any]())))
			calls := 0
			for range 1000 {
				err := pipeline.Run(t.Context(), p, func(context.Context) error { calls++; time.Sleep(10 * time.Millisecond); return answer })
				require.Equal(t, answer, err)
			}
			assert.Equal(t, 1000, calls)
		})
	}
}
