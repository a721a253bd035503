package registry

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
)

// Each sample is checked as it is, and then with one slip at a time, from a fixed seed.
func TestCheckAgreesWithLoad(t *testing.T) {
	var paths []string
	for _, pattern := range []string{"testdata/*.yaml", "../examples/*/*.yaml", "../simulate/testdata/*.yaml"} {
		found, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, found, pattern)
		paths = append(paths, found...)
	}
	damaged := 120
	if testing.Short() {
		damaged = 8
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			assertAgreement(t, data)
			dice := rand.New(rand.NewPCG(1, 2))
			for i := 0; i < damaged && !t.Failed(); i++ {
				assertAgreement(t, damage(dice, data))
			}
		})
	}
}

var token = regexp.MustCompile(`[\w.]+`)

func damage(dice *rand.Rand, data []byte) []byte {
	tokens := token.FindAllIndex(data, -1)
	at, other := tokens[dice.IntN(len(tokens))], tokens[dice.IntN(len(tokens))]
	choices := []string{"", "0", "-1", "0s", "25h", "false", "{}", "[]", "other", "\n", string(data[other[0]:other[1]])}
	return slices.Concat(data[:at[0]], []byte(choices[dice.IntN(len(choices))]), data[at[1]:])
}

func assertAgreement(t *testing.T, data []byte) {
	t.Helper()
	r := v1Registry(t)
	report, checkErr := r.Check(bytes.NewReader(data), CheckOptions{})
	loadErr := r.Load(t.Context(), data)
	assert.Equal(t, loadErr, checkErr, "%s", data)
	assert.Empty(t, report.Notes)
	if loadErr == nil {
		running := r.Snapshot().Pipelines
		require.Len(t, report.Pipelines, len(running))
		for i, p := range running {
			for j := range p.Layers {
				p.Layers[j].States = nil
			}
			assert.Len(t, report.Pipelines[i].Bounds.Caveats, len(p.Bounds.Caveats))
			p.Control, p.Bounds.Caveats = nil, report.Pipelines[i].Bounds.Caveats
			assert.Equal(t, p, report.Pipelines[i])
		}
	}

	// With none of the entries, only the problems of the names themselves may differ.
	bare, err := New(pipeline.Options{})
	require.NoError(t, err)
	alone, aloneErr := bare.Check(bytes.NewReader(data), CheckOptions{AllowUnregistered: true})
	if e, ok := errors.AsType[*FileError](loadErr); ok && slices.ContainsFunc(e.Problems, isAboutAName) {
		assert.True(t, aloneErr != nil || len(alone.Notes)+len(alone.Warnings) > 0, "%s", data)
		return
	}
	assert.Equal(t, loadErr, aloneErr, "%s", data)
	assert.Equal(t, report.Warnings, alone.Warnings, "%s", data)
	assert.Equal(t, report.Pipelines, alone.Pipelines, "%s", data)
}

func isAboutAName(p Problem) bool {
	return strings.Contains(p.Cause, "registered function") || strings.Contains(p.Cause, "unknown strategy")
}
