package waitable

import (
	"errors"
	"fmt"

	"github.com/jmespath-community/go-jmespath/pkg/interpreter"
	"github.com/jmespath-community/go-jmespath/pkg/parsing"
)

const maxPathBytes = 4096

// PathError reports that a path could not be evaluated on an output.
type PathError struct {
	// Path is the JMESPath expression.
	Path string
	// Err says why, and never quotes the output.
	Err error
}

// Error gives the path and the reason.
func (e *PathError) Error() string {
	return fmt.Sprintf("path %q could not be evaluated: %v", e.Path, e.Err)
}

// Unwrap returns Err.
func (e *PathError) Unwrap() error { return e.Err }

// errArgument replaces the errors of go-jmespath, which quote the data.
var errArgument = errors.New("a function or slice got an argument that it cannot take, such as null for an absent member")

// node is a part of a parsed expression.
type node = parsing.ASTNode

// path is a compiled JMESPath expression, safe for concurrent use.
type path struct {
	text  string
	names map[string]bool // the members that it mentions
	tree  node
}

// compile's errors are worded to follow the name of the field.
func compile(text string) (*path, error) {
	switch {
	case text == "":
		return nil, errors.New("is missing")
	case len(text) > maxPathBytes:
		return nil, fmt.Errorf("is %d bytes: must be at most %d", len(text), maxPathBytes)
	}
	p := &path{text: text}
	if err := p.compile(); err != nil {
		return nil, fmt.Errorf("%.200q does not compile: %w", text, err)
	}
	return p, nil
}

func (p *path) compile() (err error) {
	defer recoverAs(&err, errors.New("invalid syntax"))
	tree, err := parsing.NewParser().Parse(p.text)
	if err != nil {
		return err
	}
	c := checker{names: map[string]bool{}, growth: 1}
	if err := c.check(tree); err != nil {
		return err
	}
	p.names, p.tree = c.names, rewrite(tree)
	return nil
}

// search evaluates the path on output, or on what a non-nil root makes of it.
func (p *path) search(output any, root func(any) any) (any, error) {
	data, err := convert(output, p.names)
	if err != nil {
		return nil, &PathError{Path: p.text, Err: fmt.Errorf("the output %w", err)}
	}
	if root != nil {
		data = root(data)
	}
	result, err := p.run(data)
	if err != nil {
		return nil, &PathError{Path: p.text, Err: errArgument}
	}
	return result, nil
}

func (p *path) run(data any) (result any, err error) {
	defer recoverAs(&err, errArgument)
	return interpreter.NewInterpreter(data, caller, nil).Execute(p.tree, data)
}

// recoverAs turns a panic of go-jmespath, which has several, into an error.
// No code of the user's runs beneath it.
func recoverAs(err *error, replacement error) {
	if recover() != nil {
		*err = replacement
	}
}
