package registry

import (
	"fmt"
	"strings"
)

// longName is the length from which a name stays recognizable after two edits, and not only one.
const longName = 8

// slipInName says why an unknown name is probably not what its writer meant, or returns "".
func slipInName(name string, known []string) string {
	if advice := adviceFor([]byte(name), slips); advice != "" {
		return "it " + advice
	}
	typed := letters(name)
	for edits := range 3 {
		for _, each := range known {
			if meant := letters(each); (edits < 2 || len(meant) >= longName) && withinEdits(typed, meant, edits) {
				return fmt.Sprintf("did you mean %s?", plain(each))
			}
		}
	}
	return ""
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// letters drops the differences between rate_limiter, rate-limiter and RateLimiter.
func letters(name string) []rune { return []rune(strings.ToLower(separators.Replace(shorten(name)))) }

// withinEdits reports whether n edits can turn a into b. An edit adds, drops or changes a letter,
// or swaps two neighbours.
func withinEdits(a, b []rune, n int) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 || n == 0 {
		return len(a)+len(b) <= n
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1) || withinEdits(a[1:], b[1:], n-1) ||
		swapped && withinEdits(a[2:], b[2:], n-1)
}
