package repotest

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This is the checklist of CONTRIBUTING.md.
func TestEveryStrategyIsListedWhereItBelongs(t *testing.T) {
	folders, err := fs.ReadDir(repo, "strategy")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		name := folder.Name()
		imported := `"` + module + "/strategy/" + name + `"`
		for file, want := range map[string]string{
			"README.md":                          "(docs/" + name + ".md)",
			"doc.go":                             "strategy/" + name + " ",
			"registry/builtin.go":                imported,
			"internal/stress/strategies_test.go": imported,
		} {
			assert.True(t, strings.Contains(read(t, file), want), "%s lacks %s", file, want) //nolint:testifylint // Contains would print the whole file.
		}
	}
}
