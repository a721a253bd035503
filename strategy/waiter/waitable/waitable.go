// Package waitable runs Smithy waiters, the values of the
// smithy.waiters#waitable trait, with no code generation.
//
// Read a [Definition] with [Parse], or pick one out of a JSON model with
// [ParseModel]. [Options] turns it into the options of a waiter, to which the
// caller adds a bound. Without Smithy, [Path] makes a single matcher.
//
// # Matchers
//
//   - output matches a success, when the path on its output compares equal to expected.
//   - inputOutput does the same on an object with the members input and output. Pass the
//     input to [Options], or all its members are null.
//   - success matches any success if it is true, and otherwise any error but a cancellation.
//   - errorType matches an error anywhere in the chain with that ErrorCode() or Go type
//     name, ignoring the namespace.
//
// The comparators are stringEquals, booleanEquals, anyStringEquals and allStringEquals, which
// needs at least one element. A failure acceptor's message goes to [waiter.FailedError.Message].
//
// A path that cannot be evaluated, such as length(Items) when Items is null, does not match.
// If the wait runs out on that output, its error wraps a [*PathError]. An output that is cyclic,
// too large or has no JSON form fails the wait at once, unless an acceptor without a path matches.
// Each path copies the output, so a poll costs the output's size times the number of paths.
//
// # Values
//
// Paths are JMESPath. They search decoded JSON and typed Go values, such as the
// outputs of the AWS SDK, in Smithy's data model: pointers are followed, string
// enums are strings, times are epoch seconds, byte slices are base64, and nil
// slices and maps are empty. A path may spell a struct field by its name, with a
// lower-case first letter, or by its JSON tag. Map keys are exact.
//
// The other conversions are these:
//
//   - Every number, [encoding/json.Number] and those of math/big included, is a
//     float64, so integers beyond 2⁵³ lose precision. An integer enum is a number
//     unless it has MarshalText.
//   - A nil byte slice is null. Another nil slice or map is empty, but also null to
//     ==, != and not_null.
//   - A number, time or boolean that is a map key is written as text. The functions
//     keys and values, and *, go in the order of the keys.
//   - A struct is an object of its exported and promoted fields, less those that
//     are null or tagged json:"-". Only the first letter of a name changes case, so
//     id finds the field ID only if that is its tag.
//   - A union of the AWS SDK is an object with one member, as in Item.state.S.
//   - An [encoding/json.RawMessage] or a Smithy document is the JSON inside it.
//   - A value with no exported fields is its JSON if it is a struct with
//     MarshalJSON, and otherwise its text if it has MarshalText. A zero value that
//     refuses to marshal is null.
//   - An [io.Reader] field, a function and a channel are null.
//
// A value may have a million elements, where each 64 bytes of a blob count as one.
// It may be nested 1,000 deep, counting pointers and interfaces.
//
// Paths are those of jmespath.org, without the community edition's additions. A byte slice is a
// blob to them, so return undecoded JSON as an [encoding/json.RawMessage].
package waitable

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/waiter"
)

// Options returns the options of a waiter that follows def, with its name, its
// delays and jitter. The caller then sets MaxWait.
//
// Input is what inputOutput matchers see as the operation's input, and may be
// nil if there are none. It is copied, so later changes to it have no effect.
//
// Acceptors has those of def in order, and then one that fails the wait on any
// other error, as Smithy requires, or on an output that is cyclic or too large.
// A failure acceptor's message goes to [waiter.FailedError.Message]. A path that
// cannot be evaluated does not match, and a wait that runs out on such an output
// wraps a [*PathError]. If a message's path gives an array, its strings are joined
// by "; ".
func Options[T any](def Definition, input any) (waiter.Options[T], error) {
	if len(def.acceptors) == 0 {
		return waiter.Options[T]{}, errors.New("waitable: the Definition is empty: get one from Parse or ParseModel")
	}
	opts := waiter.Options[T]{Name: def.Name, MinDelay: def.minDelay, MaxDelay: def.maxDelay, UseJitter: true}
	bound := make(acceptors, len(def.acceptors))
	for i, a := range def.acceptors {
		m, err := a.matcher.bind(input)
		if err != nil {
			return waiter.Options[T]{}, def.wrap(fmt.Errorf("acceptors[%d]: %w", i, err))
		}
		bound[i] = acceptor{state: a.state, matcher: m, message: a.message}
		opts.Acceptors = append(opts.Acceptors, waiter.Acceptor[T]{State: a.state, Matcher: predicateOf[T](m)})
	}
	unreadable := predicate.Results(func(output T) bool { return bound.unreadable(output) })
	opts.Acceptors = append(opts.Acceptors, waiter.Acceptor[T]{
		State: waiter.Failure, Matcher: predicate.AnyOf(predicate.Failures[T](), unreadable),
	})
	opts.Explain = func(output T) (string, error) { return bound.explain(output) }
	return opts, nil
}

// Path returns a predicate that matches a success when the result of the
// JMESPath expression compares equal to expected. An output on which the path
// cannot be evaluated does not match.
func Path[T any](expression string, comparator Comparator, expected string) (predicate.Predicate[T], error) {
	m, err := newPathMatcher(expression, comparator, expected)
	if err != nil {
		return nil, fmt.Errorf("waitable: %w", err)
	}
	return predicateOf[T](m), nil
}

func predicateOf[T any](m matcher) predicate.Predicate[T] {
	return predicate.AnyOf(
		predicate.Errors[T](m.matchError),
		predicate.Results(func(output T) bool {
			matched, _ := m.matchOutput(output) // explain reports the error
			return matched
		}),
	)
}
