package admin

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
)

func TestAPipelineWithNoStateIsJudgedByItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHistory()
		fine, down := pipeline.Must(pipeline.New[int](heardBy(h, "fine"))), pipeline.Must(pipeline.New[int](heardBy(h, "down")))
		c := newClient(t, Options{History: h}, fine, down)
		calls := func(n int, result error) inspect.Health {
			for range n {
				_ = call(down, "", result)
			}
			return c.json("pipeline=down").Pipelines[0].Health
		}

		assert.Equal(t, inspect.Healthy, calls(4, errors.New("boom")), "too few to judge")
		assert.Equal(t, inspect.Failing, calls(1, errors.New("boom")))
		assert.Equal(t, []string{"down", "fine"}, c.json("").names())
		assert.Equal(t, healthCounts{Failing: 1, Healthy: 1}, c.json("").Counts)
		assert.Contains(t, c.page(""), "5 of 5 calls in the last 30s failed or were refused")
		assert.Equal(t, inspect.Degraded, calls(5, nil))
		time.Sleep(time.Minute)
		assert.Equal(t, inspect.Healthy, calls(0, nil))
	})
}

func TestUnnamedPipelinesAreNotJudgedByEachOthersCalls(t *testing.T) {
	h := NewHistory()
	idle, down := pipeline.Must(pipeline.New[int](heardBy(h, ""))), pipeline.Must(pipeline.New[int](heardBy(h, "")))
	for range 10 {
		_ = call(down, "", errors.New("boom"))
	}
	got := newClient(t, Options{History: h}, idle, down).json("")
	assert.Equal(t, healthCounts{Healthy: 2}, got.Counts)
	assert.Equal(t, []string{"2 pipelines have no name, so they share one history: set Name in their options"}, got.Problems)
}
