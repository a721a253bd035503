package pipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
)

func TestAnOperationKeyIsTheRouteUntilItIsTakenAway(t *testing.T) {
	routed, keyed := pipeline.WithRoute(t.Context(), "GET /"), pipeline.WithOperationKey(t.Context(), "key")
	left := pipeline.WithRoute(keyed, "")
	for name, c := range map[string]struct {
		ctx        context.Context
		route, key string
	}{
		"neither":            {t.Context(), "", ""},
		"a route":            {routed, "GET /", ""},
		"a key over a route": {pipeline.WithOperationKey(routed, "key"), "key", "key"},
		"a route over a key": {pipeline.WithRoute(keyed, "GET /"), "key", "key"},
		"the empty route":    {left, "", "key"},
		"and then another":   {pipeline.WithRoute(left, "GET /"), "GET /", "key"},
		"detached":           {pipeline.Detach(routed, t.Context()), "", ""},
	} {
		assert.Equal(t, c.route, pipeline.Route(c.ctx), name)
		assert.Equal(t, c.key, pipeline.OperationKey(c.ctx), name)
	}
}
