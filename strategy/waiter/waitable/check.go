package waitable

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jmespath-community/go-jmespath/pkg/functions"
	"github.com/jmespath-community/go-jmespath/pkg/parsing"
)

// maxGrowth bounds how many times over a path can copy its data. Without it a
// few dozen of "[@,@][]" in a row would exhaust memory.
const maxGrowth = 4096

// checker collects the names in an expression, and finds the mistakes that
// go-jmespath would report only during a search, or not at all.
type checker struct {
	names  map[string]bool
	growth int
}

func (c *checker) check(n node) error {
	growth := 1
	switch n.NodeType {
	case parsing.ASTFunctionExpression:
		return c.call(n.Value.(string), n.Children)
	case parsing.ASTField:
		c.names[n.Value.(string)] = true
	case parsing.ASTMultiSelectList, parsing.ASTMultiSelectHash:
		growth = len(n.Children)
	case parsing.ASTLiteral: // Under map or a projection, each element can become a whole literal.
		growth = leaves(n.Value)
	case parsing.ASTExpRef:
		return errors.New("& may only start the expression that map, sort_by, max_by or min_by takes")
	// The parser reads a later dialect than Smithy's, in which run-state would be a subtraction.
	case parsing.ASTArithmeticExpression, parsing.ASTArithmeticUnaryExpression:
		return errors.New("JMESPath has no arithmetic: put a name with a hyphen in double quotes")
	case parsing.ASTRootNode, parsing.ASTLetExpression, parsing.ASTVariable, parsing.ASTBinding:
		return errors.New("JMESPath has no $ or variables, and compares with ==")
	}
	for _, child := range n.Children {
		if err := c.check(child); err != nil {
			return err
		}
	}
	return c.grow(growth)
}

func (c *checker) call(name string, arguments []node) error {
	f, ok := library[name]
	if !ok {
		return fmt.Errorf("unknown function %.64s", name)
	}
	want := len(f.Arguments)
	if f.Arguments[want-1].Variadic {
		want = max(want, len(arguments))
	}
	if len(arguments) != want {
		return fmt.Errorf("wrong number of arguments to %s: got %d, want %d", name, len(arguments), want)
	}
	for i, argument := range arguments {
		switch spec := f.Arguments[min(i, len(f.Arguments)-1)]; {
		case argument.NodeType == parsing.ASTExpRef && slices.Contains(spec.Types, functions.JpExpref):
			argument = argument.Children[0]
		case argument.NodeType == parsing.ASTLiteral && name == "contains":
			continue // It is only searched, so it may be a long list.
		}
		if err := c.check(argument); err != nil {
			return err
		}
	}
	if name == "to_string" || name == "join" { // Escapes and separators lengthen text.
		return c.grow(2)
	}
	return nil
}

func (c *checker) grow(factor int) error {
	c.growth *= factor
	if c.growth > maxGrowth {
		return fmt.Errorf("it could copy its data more than %d times over", maxGrowth)
	}
	return nil
}

// leaves counts the values in a literal that contain no other.
func leaves(literal any) int {
	n := 0
	switch v := literal.(type) {
	case []any:
		for _, element := range v {
			n += leaves(element)
		}
	case map[string]any:
		for _, element := range v {
			n += leaves(element)
		}
	}
	return max(n, 1)
}
