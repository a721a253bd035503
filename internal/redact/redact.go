// Package redact decides what the status page, logs and spans may show of a text, by where it came from.
//
//	An operator's note          is shown whole.
//	A name, a key or a setting  is the program's own, and loses only the credentials of a URL; see [Name].
//	An error                    may quote any request, so its URLs are cut to their origins; see [Error].
//	A key from a request        may be a credential itself, and is shown as its [Fingerprint].
package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"strings"
)

// Hidden stands in for text that is left out.
const Hidden = "…"

// fingerprintBytes makes a collision so unlikely that a fingerprint can serve as the key itself.
const fingerprintBytes = 12

var (
	// A quoted URL, as in the errors of net/http, may have spaces in it.
	address = regexp.MustCompile(`"[A-Za-z][\w+.-]*://(?:\\.|[^"\\])*|[A-Za-z][\w+.-]*://[^\s"]*`)
	// These are the parts of a request or a connection string that an error may quote with no scheme. Each
	// match is hidden, but for its first group and its second. An expression is slow, so it runs only on a text with one of its signs.
	quotations = []struct {
		signs   string
		pattern *regexp.Regexp
	}{
		// The URL of a request, as net/http quotes it, and what net/url takes for a port: the start of a password with a slash.
		{`"`, regexp.MustCompile(`(\b(?:Get|Head|Post|Put|Patch|Delete|Options) "(?:[^"/:]|:\d)*/)(?:\\.|[^"\\])+(")`)},
		{`"`, regexp.MustCompile(`(invalid port )"[^"]*"( after host)`)},
		// A header, as Go or JSON prints a map of them, and as it is sent.
		{"[", regexp.MustCompile(`(?i)((?:authorization|cookie|-(?:key|token|secret))\\?"?: ?)(?:\[\]string\{[^}]*\}|\[[^\]]*\])`)},
		{"AC", regexp.MustCompile(`((?:Authorization|Cookie): )[^\r\n"\\]+`)},
		// Any other header, and a field of a struct.
		{"KPST", regexp.MustCompile(`(-(?:Key|Token|Secret): ?|(?:Password|Secret|Token|Key):)(?:` + quoted + `|[^\s"}\]]+)`)},
		// A query, a setting, a string in JSON, and the password of a MySQL source.
		{"?=", regexp.MustCompile(`(?i)(/\S*\?|(?:password|pwd|secret|token|key)=)(?:` + quoted + `|[^\s"]+)`)},
		{`"`, regexp.MustCompile(`(?i)((?:password|secret|token|key)\\?":\s*)(?:` + quoted + `|\\?".*|\[[^\]]*\]|\d+)`)},
		{"@", regexp.MustCompile(`(\w:)[^\s"/]+(@\w+\()`)},
	}
	bearer = regexp.MustCompile(`(?i)(bearer )(?:` + quoted + `|[^\s"]+)`)
	// These follow "Bearer" in a sentence or a challenge.
	notAToken = regexp.MustCompile(`(?i)^bearer (?:(?:tokens?|auth|authentication|authorization|scheme)\W*|(?:realm|error|scope)=\w*)$`)
)

const quoted = `\\?"[^"]*"|'[^']*'`

// Fingerprint stands for a key. It is the same in every process, so the key's full text finds it anywhere.
func Fingerprint(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return "#" + hex.EncodeToString(sum[:fingerprintBytes])
}

// Name returns text with no user, query or fragment in its URLs.
func Name(text string) string { return shorten(text, true) }

// Error returns the text of an error with each URL cut to its origin, and with no credential that it quotes by name.
func Error(text string) string {
	if strings.Contains(text, `:\/\/`) { // JSON may escape slashes.
		text = strings.ReplaceAll(text, `\/`, "/")
	}
	text = shorten(text, false)
	for _, q := range quotations {
		if strings.ContainsAny(text, q.signs) {
			text = q.pattern.ReplaceAllString(text, "${1}"+Hidden+"${2}")
		}
	}
	return hideBearers(text)
}

func hideBearers(text string) string {
	if !strings.Contains(text, "earer ") && !strings.Contains(text, "EARER ") {
		return text
	}
	return bearer.ReplaceAllStringFunc(text, func(match string) string {
		if notAToken.MatchString(match) {
			return match
		}
		return bearer.ReplaceAllString(match, "${1}"+Hidden)
	})
}

func shorten(text string, keepPaths bool) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return address.ReplaceAllStringFunc(text, func(match string) string {
		bare := strings.TrimRight(match, ".,:;)'>") // That is the punctuation of the sentence around it.
		scheme, rest, _ := strings.Cut(bare, "://")
		return scheme + "://" + shortenURL(rest, keepPaths) + match[len(bare):]
	})
}

// shortenURL takes and returns what follows "://".
func shortenURL(rest string, keepPath bool) string {
	rest, query := cutAny(rest, "?#")
	authority, path := cutAny(rest, "/")
	u, err := url.Parse("//" + authority)
	switch {
	case err != nil: // A password with a slash in it may be all that there is.
		return Hidden
	case len(path) > 1 && (!keepPath && u.Host != "" || strings.Contains(path, "//")):
		return u.Host + "/" + Hidden
	case query != "":
		return u.Host + path + query[:1] + Hidden
	}
	return u.Host + path
}

func cutAny(text, chars string) (before, from string) {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}
