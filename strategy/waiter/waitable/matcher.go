package waitable

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/cause"
)

// Comparator says how the result of a path is compared with the expected text.
// A result of another type does not match.
type Comparator string

// The comparators of Smithy.
const (
	StringEquals    Comparator = "stringEquals"    // a string that is equal
	BooleanEquals   Comparator = "booleanEquals"   // a boolean; expected is "true" or "false"
	AllStringEquals Comparator = "allStringEquals" // an array, not empty, of strings that are all equal
	AnyStringEquals Comparator = "anyStringEquals" // an array with a string that is equal
)

// matcher is a member of Smithy's Matcher union. It is immutable.
type matcher interface {
	// bind returns the matcher for a wait on the given input.
	bind(input any) (matcher, error)
	matchOutput(output any) (bool, error)
	matchError(err error) bool
}

type successMatcher bool

func (m successMatcher) bind(any) (matcher, error)     { return m, nil }
func (m successMatcher) matchOutput(any) (bool, error) { return bool(m), nil }
func (m successMatcher) matchError(error) bool         { return !bool(m) }

// errorMatcher is a wire code in some models and the name of a shape in others.
type errorMatcher string

func (m errorMatcher) bind(any) (matcher, error)   { return m, nil }
func (errorMatcher) matchOutput(any) (bool, error) { return false, nil }

func (m errorMatcher) matchError(err error) bool {
	if err == nil {
		return false
	}
	if coded, ok := err.(interface{ ErrorCode() string }); ok && shapeName(coded.ErrorCode()) == string(m) {
		return true
	}
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Name() == string(m) || slices.ContainsFunc(cause.Inside(err), m.matchError)
}

// shapeName drops the namespace of an absolute shape ID.
func shapeName(id string) string { return id[strings.LastIndexByte(id, '#')+1:] }

type pathMatcher struct {
	path    *path
	accepts func(result any) bool
	// root, if set, makes what the path searches from the converted output.
	root func(output any) any
	// withInput says that bind sets root.
	withInput bool
}

func newPathMatcher(expression string, comparator Comparator, expected string) (pathMatcher, error) {
	accepts, err := comparator.against(expected)
	if err != nil {
		return pathMatcher{}, err
	}
	p, err := compile(expression)
	if err != nil {
		return pathMatcher{}, fmt.Errorf("path %w", err)
	}
	return pathMatcher{path: p, accepts: accepts}, nil
}

func (m pathMatcher) bind(input any) (matcher, error) {
	if m.withInput {
		converted, err := convert(input, m.path.names)
		if err != nil {
			return nil, fmt.Errorf("the input %w", err)
		}
		m.root = func(output any) any { return map[string]any{"input": converted, "output": output} }
	}
	return m, nil
}

func (m pathMatcher) matchOutput(output any) (bool, error) {
	result, err := m.path.search(output, m.root)
	return err == nil && m.accepts(result), err
}

func (pathMatcher) matchError(error) bool { return false }

func (c Comparator) against(expected string) (func(result any) bool, error) {
	equal := func(result any) bool { return result == expected }
	switch c {
	case StringEquals:
		return equal, nil
	case BooleanEquals:
		if expected != "true" && expected != "false" {
			return nil, fmt.Errorf(`expected is %.64q: must be "true" or "false" for %s`, expected, c)
		}
		return func(result any) bool { return result == (expected == "true") }, nil
	case AllStringEquals:
		return func(result any) bool {
			list, _ := result.([]any)
			return len(list) > 0 && !slices.ContainsFunc(list, func(element any) bool { return !equal(element) })
		}, nil
	case AnyStringEquals:
		return func(result any) bool {
			list, _ := result.([]any)
			return slices.ContainsFunc(list, equal)
		}, nil
	}
	return nil, fmt.Errorf("comparator is %.64q: must be %s, %s, %s or %s",
		c, StringEquals, BooleanEquals, AllStringEquals, AnyStringEquals)
}
