package label_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/telemetry/internal/label"
)

func TestEveryErrorTypeInTheLibraryIsOwn(t *testing.T) {
	method := regexp.MustCompile(`\) ErrorType\(\) string \{\s*return "(\w+)"`)
	repo := os.DirFS("../../..")
	var names []string
	require.NoError(t, fs.WalkDir(repo, ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case path == ".git" && d.IsDir(), path == "examples", path == "bench":
			return fs.SkipDir
		case err != nil, !strings.HasSuffix(path, ".go"), strings.HasSuffix(path, "_test.go"):
			return err
		}
		text, err := fs.ReadFile(repo, path)
		for _, m := range method.FindAllStringSubmatch(string(text), -1) {
			names = append(names, m[1])
			assert.True(t, label.IsOwn(m[1]), "%s: add %q to label.IsOwn", path, m[1])
		}
		return err
	}))
	assert.Contains(t, names, "wait_failed")
	assert.False(t, label.IsOwn("503"))
}
