package options

import (
	"strconv"

	"github.com/holdfast/holdfast/inspect"
)

// Count gives n with commas between the thousands.
func Count[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural gives n with the words that fit it, such as "1 call waits".
func Plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Count(n) + " " + many
}

// HeldBy says who has set h, which may be nil.
func HeldBy(h *inspect.Hold) string {
	if h != nil && h.FromFile {
		return "by the file"
	}
	return "by hand"
}
