package repotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	module = "github.com/holdfast/holdfast"
)

var repo = os.DirFS(root)

// source is a Go file. Its path is relative to the repository's root.
type source struct {
	path, text string
	syntax     *ast.File
}

func (s source) dir() string  { return path.Dir(s.path) }
func (s source) isTest() bool { return strings.HasSuffix(s.path, "_test.go") }

func (s source) inRootModule() bool {
	for dir := s.dir(); dir != "."; dir = path.Dir(dir) {
		if _, err := fs.Stat(repo, path.Join(dir, "go.mod")); err == nil {
			return false
		}
	}
	return true
}

// sources returns the Go files of every module, less those that the go command ignores by name.
func sources(t *testing.T) []source {
	t.Helper()
	list, err := parseTree()
	require.NoError(t, err)
	require.NotEmpty(t, list)
	return list
}

var parseTree = sync.OnceValues(func() (list []source, _ error) {
	err := fs.WalkDir(repo, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		ignored := d.Name() == "testdata" || strings.HasPrefix(d.Name(), ".") || strings.HasPrefix(d.Name(), "_")
		if ignored && d.IsDir() {
			return fs.SkipDir
		}
		if ignored || path.Ext(name) != ".go" {
			return nil
		}
		text, err := fs.ReadFile(repo, name)
		if err != nil {
			return err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments)
		list = append(list, source{path: name, text: string(text), syntax: syntax})
		return err
	})
	return list, err
})

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(repo, name)
	require.NoError(t, err)
	return string(data)
}

// within reports whether the slash-separated name is dir or lies under it.
func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

func isInternal(dir string) bool { return strings.Contains("/"+dir+"/", "/internal/") }
