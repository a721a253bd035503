package repotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAConditionOnlyTests(t *testing.T) {
	for _, s := range sources(t) {
		if s.isTest() {
			continue
		}
		for _, line := range headersWithEffects(s) {
			t.Errorf("%s:%d: move the statement before the semicolon to a line of its own", s.path, line)
		}
	}
}

func TestOnlyADefinitionMayStartAHeader(t *testing.T) {
	const text = `package p
func f() {
	if v, ok := g(); ok {}
	switch v := g(); v {}
	switch v := x.(type) {}
	if x = g(); x {}
	if x {} else if n++; x {}
	if n += 2; x {}
	switch g(); {}
	switch g(); x.(type) {}
}`
	syntax, err := parser.ParseFile(token.NewFileSet(), "p.go", text, 0)
	require.NoError(t, err)
	assert.Equal(t, []int{6, 7, 8, 9, 10}, headersWithEffects(source{text: text, syntax: syntax}))
}

// headersWithEffects returns the line of each if or switch whose init statement is not a := definition.
func headersWithEffects(s source) []int {
	var lines []int
	for node := range ast.Preorder(s.syntax) {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		case *ast.TypeSwitchStmt:
			first = node.Init
		}
		if assign, ok := first.(*ast.AssignStmt); first == nil || ok && assign.Tok == token.DEFINE {
			continue
		}
		lines = append(lines, 1+strings.Count(s.text[:first.Pos()-s.syntax.FileStart], "\n"))
	}
	return lines
}
