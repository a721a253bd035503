package options

import (
	"fmt"

	"github.com/holdfast/holdfast/inspect"
)

// Plural gives n with the words that fit it, such as "1 call waits".
func Plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// HeldBy says who has set h, which may be nil.
func HeldBy(h *inspect.Hold) string {
	if h != nil && h.FromFile {
		return "by the file"
	}
	return "by hand"
}
