package simulate

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedWorldsAreValidAndVaried(t *testing.T) {
	seeds := uint64(2000)
	if testing.Short() {
		seeds = 300
	}
	for name, c := range map[string]struct {
		generate func(uint64) World
		settings string
	}{
		"clients": {Generate, `AttemptTimeout:,Clients:,Layers:,MaxInFlight:,RefusalCost:,Thrash:,SlowShare:,lognormal,Items:,Deadline:,` +
			`CancelAfter:,impatient,Sticky:,"fail","fail at once","refuse","hang","slow","freeze","surge","resize"`},
		"servers": {GenerateServer, `Inbound:,Thrash:,SlowShare:,IgnoresContext:,Burst:,Deadline:,CancelAfter:,Priority: critical,Tenant:,` +
			`"fail at once","slow","freeze","surge","resize"`},
		"pools": {GeneratePool, `replica-4,Endpoint:,Clients:,Workers:`},
		"mixed": {GenerateMixed, `Inbound:,IgnoresContext:,Clients:,Layers:,Endpoints:,Endpoint:,"events",Path:,Workers:,SharedCores:,NoLimit:,` +
			`Stream:,SlowShare:,FanOut:,Deadline:,CancelAfter:,"fail","fail at once","refuse","hang","slow","freeze","surge"`},
	} {
		var all strings.Builder
		for seed := range seeds {
			w := c.generate(seed)
			require.NoError(t, w.Validate(), "%s, seed %d", name, seed)
			require.Equal(t, w, c.generate(seed))
			all.WriteString(w.String())
		}
		for setting := range strings.SplitSeq(c.settings, ",") {
			assert.Positive(t, strings.Count(all.String(), setting), "%s: %s", name, setting)
		}
	}
}

func TestGeneratedServersBeginWithinTheirCapacity(t *testing.T) {
	for seed := range uint64(2000) {
		w := GenerateServer(seed)
		require.LessOrEqual(t, w.Rate(), w.Server.Capacity(), "seed %d", seed)
	}
}

func TestAHealthyServerMayNotLoseOnePoint(t *testing.T) {
	if os.Getenv(child) != "" {
		var calls atomic.Int64
		CheckServerNoHarm(t, stateless(func(ctx context.Context, op func(context.Context) error) error {
			if calls.Add(1)%70 == 0 {
				return ErrFailed
			}
			return op(ctx)
		}), 1, 1)
		return
	}
	assert.Contains(t, failsInChild(t), "simulate.GenerateServer(1)")
}

// child is set in the environment of a test that failsInChild runs.
const child = "HOLDFAST_TEST_HARM"

// failsInChild runs the test again, and returns its output. A test that fails cannot be watched from inside.
func failsInChild(t *testing.T) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	return string(out)
}

func TestHarmFailsTheTestWithTheSeedAndSettings(t *testing.T) {
	if os.Getenv(child) != "" {
		CheckNoHarm(t, stateless(func(context.Context, func(context.Context) error) error { return ErrFailed }), 7, 1)
		return
	}
	out := failsInChild(t)
	assert.Contains(t, out, "simulate.Generate(7)")
	assert.Contains(t, out, Generate(7).String())
	assert.Contains(t, out, "| bare call |")
}
