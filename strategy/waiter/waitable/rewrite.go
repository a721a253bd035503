package waitable

import "github.com/jmespath-community/go-jmespath/pkg/parsing"

// rewrite returns an expression that go-jmespath evaluates as the specification says
// that n should be. It reuses the memory of n.
//
// Several of the library's nodes mishandle their left side: they turn its error into
// null, or skip the right side when it is null. Its pipe does neither, so the left side
// is moved into one.
func rewrite(n node) node {
	for i, child := range n.Children {
		n.Children[i] = rewrite(child)
	}
	current := node{NodeType: parsing.ASTCurrentNode}
	switch n.NodeType {
	case parsing.ASTSubexpression, parsing.ASTIndexExpression: // As a pipe, the slice of a string is null too.
		n.NodeType = parsing.ASTPipe
	case parsing.ASTFlatten, parsing.ASTFilterProjection:
		left := n.Children[0]
		n.Children[0] = current
		return node{NodeType: parsing.ASTPipe, Children: []node{left, n}}
	case parsing.ASTValueProjection:
		n.NodeType, n.Children[0] = parsing.ASTProjection, call(wildcard, n.Children[0])
	case parsing.ASTMultiSelectList, parsing.ASTMultiSelectHash: // Only these are to be skipped on null.
		return node{NodeType: parsing.ASTSubexpression, Children: []node{current, n}}
	case parsing.ASTComparator:
		switch n.Value {
		case parsing.TOKEQ:
			return call(equals, n.Children...)
		case parsing.TOKNE:
			return node{NodeType: parsing.ASTNotExpression, Children: []node{call(equals, n.Children...)}}
		}
	}
	return n
}

func call(function string, arguments ...node) node {
	return node{NodeType: parsing.ASTFunctionExpression, Value: function, Children: arguments}
}
