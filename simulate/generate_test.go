package simulate

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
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
		"Items:", "Deadline:", "CancelAfter:", "impatient", "Route:",
		`"fail"`, `"fail at once"`, `"refuse"`, `"hang"`, `"slow"`, `"freeze"`, `"surge"`, `"resize"`,
	} {
		assert.True(t, slices.ContainsFunc(all, func(w string) bool { return strings.Contains(w, setting) }), setting)
	}
}

// A test that fails cannot be watched from inside, so this one runs itself again.
func TestHarmFailsTheTestWithTheSeedAndSettings(t *testing.T) {
	const child = "HOLDFAST_TEST_HARM"
	if os.Getenv(child) != "" {
		CheckNoHarm(t, stateless(func(context.Context, func(context.Context) error) error { return ErrFailed }), 7, 1)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "simulate.Generate(7)")
	assert.Contains(t, string(out), Generate(7).String())
	assert.Contains(t, string(out), "| bare call |")
}
