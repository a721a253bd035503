package registry

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// FileError is everything that is wrong with a file.
type FileError struct {
	// Path is empty unless the error comes from [Registry.LoadFile].
	Path string
	// Problems are in the order of their lines. After 100, a last one says that
	// there are more.
	Problems []Problem
}

// Error gives one problem a line.
func (e *FileError) Error() string {
	lines := []string{strings.TrimSpace("registry: invalid file "+e.Path) + ":"}
	for _, p := range e.Problems {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n")
}

// ErrorType gives the error.type of a failed load in metrics.
func (*FileError) ErrorType() string { return "invalid_file" }

// Problem is one mistake in a file, or a warning or a note of a [Report].
type Problem struct {
	// Line counts from 1. It is 0 if the problem has no line.
	Line int
	// Key is a path such as "pipelines.payments[0].retry.delay". It is empty for
	// a problem of the whole file.
	Key string
	// Cause follows the key in a sentence: "is 0: must be at least 1".
	Cause string
}

// String gives the line, the key and the cause.
func (p Problem) String() string {
	text := strings.TrimSpace(p.Key + " " + p.Cause)
	if p.Line == 0 {
		return text
	}
	return fmt.Sprintf("line %d: %s", p.Line, text)
}

func byLine(a, b Problem) int { return a.Line - b.Line }

// known lists the valid names, for an error message.
func known(names []string) string {
	if len(names) == 0 {
		return "there are none"
	}
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = plain(name)
	}
	return "choose from " + strings.Join(list, ", ")
}

// plain quotes text from the file, unless it is a short word.
func plain(text string) string {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-$/", r)
	}
	if text == "" || len(text) > maxQuoted || strings.ContainsFunc(text, odd) {
		return quote(text)
	}
	return text
}

func quote(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	if len(text) > maxQuoted {
		return strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return text
}
