package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary be the server process.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-serve" {
		main()
		return
	}
	m.Run()
}

// The figures depend on the machine, so this checks only that each limiter gets a row.
func TestEachLimiterIsMeasured(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), strings.Fields("-work 1ms -warm 0 -settle 0 -measure 300ms -loads 0.5"), &out)
	if !errors.Is(err, errMissed) {
		require.NoError(t, err)
	}
	for _, name := range []string{"none", "failsafe-go", "holdfast"} {
		assert.Regexp(t, `\| 0.5× \| `+name+` \| [1-9]\d* \| \d+% \|`, out.String())
	}
}

func TestBadLoadIsNamed(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), []string{"-loads", "many"}, new(strings.Builder)), `-loads has "many"`)
}
