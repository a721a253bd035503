package admin

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
)

func TestADrainNeedsConfirmingIfAnInnerLayerShutsOutTheOtherEndpoints(t *testing.T) {
	pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}}})
	circuits := breaker.NewCircuits(breaker.CircuitsOptions{MaxKeys: 2, Key: balancer.Chosen})
	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "p"},
		balancer.New(balancer.Options[int]{Pool: pool}), breaker.New(breaker.Options[int]{Circuits: circuits, ConsecutiveFailures: 5, BreakDuration: time.Hour})))
	for range 100 {
		require.NoError(t, call(p, "", nil))
	}
	c := newClient(t, withControls(), p)
	c.mustPost("action=hold_open&pipeline=p&key=a")

	w := c.post("action=drain&pipeline=p&key=b", "Accept", typeJSON)
	require.Equal(t, http.StatusConflict, w.Code)
	assert.Contains(t, w.Body.String(), `"unconfirmed":true`)
	assert.Len(t, c.json("").Holds, 1)

	c.mustPost("action=drain&pipeline=p&key=a") // It serves no call.
	assert.Contains(t, c.post("action=drain&pipeline=p&key=b").Body.String(), "the last endpoint that is not drained")
	c.mustPost("action=release&pipeline=p&layer=balancer&key=a")

	c.mustPost("action=drain&pipeline=p&key=b&confirm=yes")
	c.mustPost("action=drain&pipeline=p&key=b&for=1h") // Changing the hold harms no more calls.
}
