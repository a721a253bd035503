package simulate

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedWorldsAreValidAndVaried(t *testing.T) {
	var all []string
	for seed := range uint64(2000) {
		w := Generate(seed)
		require.NoError(t, w.Validate(), "seed %d", seed)
		require.Equal(t, w, Generate(seed))
		all = append(all, w.String())
	}
	for _, setting := range []string{
		"AttemptTimeout:", "Clients:", "Layers:", "MaxInFlight:", "RefusalCost:", "Thrash:", "SlowShare:", "lognormal",
		"Items:", "Deadline:", "CancelAfter:", "impatient", "Sticky:",
		`"fail"`, `"fail at once"`, `"refuse"`, `"hang"`, `"slow"`, `"freeze"`, `"surge"`, `"resize"`,
	} {
		assert.True(t, slices.ContainsFunc(all, func(w string) bool { return strings.Contains(w, setting) }), setting)
	}
}

func TestGeneratedServersAreValidAndVaried(t *testing.T) {
	var all []string
	for seed := range uint64(2000) {
		w := GenerateServer(seed)
		require.NoError(t, w.Validate(), "seed %d", seed)
		require.Equal(t, w, GenerateServer(seed))
		require.LessOrEqual(t, w.Rate(), w.Server.Capacity(), "seed %d", seed)
		all = append(all, w.String())
	}
	for _, setting := range []string{
		"Thrash:", "SlowShare:", "IgnoresContext:", "Burst:", "Deadline:", "CancelAfter:", "Priority: critical", "Tenant:",
		`"fail at once"`, `"slow"`, `"freeze"`, `"surge"`, `"resize"`,
	} {
		assert.True(t, slices.ContainsFunc(all, func(w string) bool { return strings.Contains(w, setting) }), setting)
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
