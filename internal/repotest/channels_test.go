package repotest

import (
	"go/ast"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A strategy of a user's own cannot import an internal package, so layers must tell each other
// nothing through one. That would take a context value, a property or a package's variable.
func TestInternalPackagesCarryNoStateBetweenLayers(t *testing.T) {
	shared := make(map[string]bool)
	for grown := true; grown; {
		before := len(shared)
		for _, s := range sources(t) {
			if s.isTest() || !within(s.dir(), "strategy") && !within(s.dir(), "adapter") && !shared[s.dir()] {
				continue
			}
			for _, imported := range s.imports() {
				if dir, ok := strings.CutPrefix(imported, module+"/internal/"); ok {
					shared[path.Join("internal", dir)] = true
				}
			}
		}
		grown = len(shared) > before
	}
	require.Contains(t, shared, "internal/loop")
	for _, s := range sources(t) {
		if shared[s.dir()] && !s.isTest() {
			assert.Empty(t, channels(s.syntax), "%s could carry state between layers: put that in package pipeline", s.path)
		}
	}
}

func channels(file *ast.File) (found []string) {
	for _, decl := range file.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			if d.Recv != nil && d.Name.Name == "Value" {
				found = append(found, "a context's Value method")
			}
		case *ast.GenDecl:
			if d.Tok.String() == "var" {
				found = append(found, "a variable")
			}
		}
	}
	ast.Inspect(file, func(n ast.Node) bool {
		if call, ok := n.(*ast.SelectorExpr); ok && (call.Sel.Name == "WithValue" || call.Sel.Name == "NewKey") {
			found = append(found, call.Sel.Name)
		}
		return true
	})
	return found
}

func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	for _, s := range sources(t) {
		for _, imported := range s.imports() {
			assert.False(t, within(s.dir(), "examples") && !s.isTest() && within(imported, module+"/internal"), "%s imports %s", s.path, imported)
		}
	}
}
