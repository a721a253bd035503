package pipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
)

func TestOnlyOneCallClaimsARaceWhoseTimeHasRunOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var race pipeline.Race
	defer race.Cancel()
	first, second := race.Enter(pipeline.From(ctx)), race.Enter(pipeline.From(ctx))
	cancel()
	assert.True(t, pipeline.Claim(first))
	assert.False(t, pipeline.Claim(second))
	race.Leave(first)
	assert.False(t, pipeline.Claim(second))
}
