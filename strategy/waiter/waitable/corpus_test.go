package waitable_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/waiter/waitable"
)

// TestCorpus is what `make waiters` runs. The folder has these files:
//
//   - Each *.json is an array of objects with service, name and waiter.
//   - cases.jsonl has a poll on each line: service, name, input, then output or an error
//     code, and want, which is success, failure or retry.
func TestCorpus(t *testing.T) {
	folder := os.Getenv("HOLDFAST_WAITERS")
	if folder == "" {
		t.Skip("needs a folder of definitions: run make waiters WAITERS=folder")
	}
	definitions := loadDefinitions(t, folder)
	data, err := os.ReadFile(filepath.Join(folder, "cases.jsonl"))
	require.NoError(t, err)

	var total, agreed int
	for line := range bytes.Lines(bytes.TrimSpace(data)) {
		total++
		var c struct {
			Service, Name, Error, Want string
			Input, Output              any
		}
		require.NoError(t, json.Unmarshal(line, &c), "line %d", total)
		def, ok := definitions[c.Service+"/"+c.Name]
		if !assert.True(t, ok, "line %d: no waiter %s/%s", total, c.Service, c.Name) {
			continue
		}
		var pollErr error
		if c.Error != "" {
			pollErr = codeError(c.Error)
		}
		got := verdict(pollOnce(t, def, c.Input, c.Output, pollErr))
		if assert.Equal(t, c.Want, got, "line %d: %s", total, line) {
			agreed++
		}
	}
	t.Logf("%d of %d cases agree", agreed, total)
	require.NotZero(t, total, "no cases")
}

func loadDefinitions(t *testing.T, folder string) map[string]waitable.Definition {
	t.Helper()
	files, err := os.ReadDir(folder)
	require.NoError(t, err)
	definitions := map[string]waitable.Definition{}
	total := 0
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(folder, file.Name()))
		require.NoError(t, err)
		var entries []struct {
			Service, Name string
			Waiter        json.RawMessage
		}
		require.NoError(t, json.Unmarshal(data, &entries), file.Name())
		for _, e := range entries {
			total++
			def, err := waitable.Parse(e.Waiter)
			if err != nil {
				t.Errorf("%s/%s: %v", e.Service, e.Name, err)
				continue
			}
			definitions[e.Service+"/"+e.Name] = def
		}
	}
	t.Logf("%d of %d definitions load", len(definitions), total)
	require.NotZero(t, total, "no definitions")
	assert.Len(t, definitions, total, "each loads, under a name of its own")
	return definitions
}
