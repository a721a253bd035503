package protocol

import (
	"hash/maphash"
	"iter"
	"slices"
	"strings"
)

// segments yields the parts of a path, each with the slash before it. It skips empty ones, and yields a
// star for what is left after maxSegments.
func segments(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		rest := path[max(strings.IndexByte(path, '/'), 0):]
		for n := 0; strings.HasPrefix(rest, "/"); n++ {
			if n == maxSegments {
				yield(star)
				return
			}
			end := strings.IndexByte(rest[1:], '/') + 1
			if end == 0 {
				end = len(rest)
			}
			if end > 1 && !yield(rest[:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}

const (
	// maxWordLen has room for the full name of a gRPC service.
	maxWordLen = 64
	// maxLetters is the longest run of small letters, as in "recommendations".
	maxLetters = 16
	// maxDigits is enough for a version, as in "v1beta1".
	maxDigits = 2
	// A word may have freeMarks digits and stray capitals, and one more for each charsPerMark of its length.
	freeMarks, charsPerMark = 3, 20
)

// isWord reports whether a programmer may have written text. Numbers, hashes and tokens have
// too many digits or capitals for that, or too many letters in a row.
func isWord(text string) bool {
	if text == "" || len(text) > maxWordLen {
		return false
	}
	var letters, digits, strays int
	for i := range len(text) {
		letters++
		switch c := text[i]; {
		case isSmall(c):
		case 'A' <= c && c <= 'Z':
			letters = 0
			if startsWord := i+2 < len(text) && isSmall(text[i+1]) && isSmall(text[i+2]); !startsWord {
				strays++
			}
		case '0' <= c && c <= '9' && i > 0:
			digits++
		case c == '-', c == '_', c == '.', c == '$':
			letters = 0
		default:
			return false
		}
		if letters > maxLetters || digits > maxDigits {
			return false
		}
	}
	return digits+strays <= freeMarks+len(text)/charsPerMark
}

func isSmall(c byte) bool { return 'a' <= c && c <= 'z' }

// knownMethod gives all the methods that a client may invent one name.
func knownMethod(method string) string {
	switch method {
	case "", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "QUERY":
		return method
	}
	return "OTHER"
}

// tallied is how many words a tally follows. It finds those that make up more than one in so many.
const tallied = 16

// tally finds the frequent words among any number, in fixed space, as Misra and Gries do.
type tally struct {
	seed   maphash.Seed
	hashes [tallied]uint64
	votes  [tallied]int
}

func newTally() *tally { return &tally{seed: maphash.MakeSeed()} }

// elect gives word a vote, and reports whether it now has enough, which it spends. A word that finds no
// room takes a vote from all the others.
func (t *tally) elect(word string, enough int) bool {
	hash := maphash.String(t.seed, word)
	slot := slices.Index(t.hashes[:], hash)
	if slot < 0 {
		slot = slices.Index(t.votes[:], 0)
	}
	if slot < 0 {
		for i := range t.votes {
			t.votes[i]--
		}
		return false
	}
	t.hashes[slot] = hash
	t.votes[slot]++
	if t.votes[slot] < enough {
		return false
	}
	t.votes[slot] = 0
	return true
}
