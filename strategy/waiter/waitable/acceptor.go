package waitable

import (
	"strings"

	"github.com/holdfast/holdfast/strategy/waiter"
)

type acceptor struct {
	state   waiter.State
	matcher matcher
	message *path // nil if there is none
}

type acceptors []acceptor

// explain returns the message of the failure acceptor that output matches, or else the first path's error.
func (list acceptors) explain(output any) (message string, problem error) {
	for _, a := range list {
		matched, err := a.matcher.matchOutput(output)
		switch {
		case matched && a.state == waiter.Failure:
			return a.messageFrom(output)
		case matched:
			return "", problem
		case problem == nil:
			problem = err
		}
	}
	return "", problem
}

// unreadable reports whether a path needs output and it cannot be converted. More polls would fail the same way.
func (list acceptors) unreadable(output any) bool {
	for _, a := range list {
		if m, ok := a.matcher.(pathMatcher); ok {
			_, err := convert(output, m.path.names)
			return err != nil
		}
	}
	return false
}

func (a acceptor) messageFrom(output any) (string, error) {
	if a.message == nil {
		return "", nil
	}
	result, err := a.message.search(output, nil)
	if list, ok := result.([]any); ok {
		var texts []string
		for _, element := range list {
			if text, ok := element.(string); ok {
				texts = append(texts, text)
			}
		}
		return strings.Join(texts, "; "), nil
	}
	text, _ := result.(string)
	return text, err
}
