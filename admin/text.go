package admin

import (
	"crypto/sha256"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	hidden = redact.Hidden
	// maxShown bounds the bytes of one text, before its odd characters are escaped.
	maxShown = 1024
	// hashedKeyLen is the length of a key that a strategy has shortened. Such a key ends in a binary hash.
	hashedKeyLen = 256
)

// show makes one of the program's own texts fit to show. Pass every text through it or one of its like.
func (h *handler) show(text string) string { return h.showNote(redact.Name(text)) }

// showNote is show for what an operator has written for the page.
func (h *handler) showNote(text string) string { return escape(h.redact(text)) }

// showKey is show for a key. It leaves out the hash at the end of a long one.
func (h *handler) showKey(key string) string {
	if len(key) > hashedKeyLen { // A snapshot has the hash in the escapes of a Go string.
		if raw, err := strconv.Unquote(`"` + key + `"`); err == nil && len(raw) == hashedKeyLen && !utf8.ValidString(raw) {
			key = raw
		}
	}
	if len(key) == hashedKeyLen {
		if start, sum := key[:hashedKeyLen-sha256.Size], key[hashedKeyLen-sha256.Size:]; !isPlain(sum) {
			return h.show(start) + hidden
		}
	}
	return h.show(key)
}

// showError is show for the text of an error, which may be several joined by newlines.
func (h *handler) showError(text string) string {
	return escape(strings.ReplaceAll(strings.ReplaceAll(h.redact(redact.Error(text)), ":\n", ": "), "\n", "; "))
}

// redact shortens text last, since half of a secret may not be recognized.
func (h *handler) redact(text string) string {
	if text == "" {
		return ""
	}
	if h.opts.Redact != nil {
		text = h.opts.Redact(text)
	}
	if len(text) > maxShown {
		text = strings.ToValidUTF8(text[:maxShown], "") + hidden
	}
	return text
}

// escape writes control characters, invisible ones such as bidi overrides, and invalid UTF-8 as Go does.
func escape(text string) string {
	if isPlain(text) {
		return text
	}
	var b strings.Builder
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !isPlain(char) {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		b.WriteString(char)
		text = text[size:]
	}
	return b.String()
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) })
}

func mapped[From, To any](list []From, f func(From) To) []To {
	out := make([]To, len(list))
	for i, each := range list {
		out[i] = f(each)
	}
	return out
}
