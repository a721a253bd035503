package admin

import (
	"regexp"
	"slices"
	"strings"
)

// hidden stands in for text that is left out.
const hidden = "…"

var (
	// A quoted URL, as in the errors of net/http, may have spaces in it.
	urlPattern        = regexp.MustCompile(`"[A-Za-z][\w+.-]*://(?:\\.|[^"\\])*|://\S*`)
	innerUserPattern  = regexp.MustCompile(`://[^/]*@`)
	secretNamePattern = regexp.MustCompile(`(?i)(?:` + secretNames + `)$`)
)

// secretPattern finds one sort of secret. The expression is slow, so it is tried only on a text
// that has one of the hints, in either case.
type secretPattern struct {
	hints       []string
	expr        *regexp.Regexp
	replacement string
}

const (
	secretNames = `password|passwd|passphrase|pwd|secret|token|credential|credentials|signature|(?:api|access|secret|private)[_-]?key`
	quotedValue = `\\"(?:[^\\]|\\[^"])*(?:\\")?|"(?:\\.|[^"\\])*"?|'[^']*'?`
)

var secretPatterns = []secretPattern{
	// A stack trace.
	{[]string{"goroutine "}, regexp.MustCompile(`(?s)goroutine \d+ \[.*`), hidden},
	// The query of a URL with no scheme.
	{[]string{"?"}, regexp.MustCompile(`\?[^\s"]*=[^\s"]*`), "?" + hidden},
	// The password of an address with no scheme, as in "user:password@tcp(host)".
	{[]string{"@"}, regexp.MustCompile(`:[^\s"/]+@`), ":" + hidden + "@"},
	// A header, whose value has several words.
	{[]string{"authorization", "cookie"}, regexp.MustCompile(`(?i)((?:authorization|cookie)\\?["']?\s*[=:]\s*)(?:` + quotedValue + `|[^\r\n"]+)`), "${1}" + hidden},
	{[]string{"bearer"}, regexp.MustCompile(`(?i)(bearer\s+)[^\s"']+`), "${1}" + hidden},
	{[]string{"basic"}, regexp.MustCompile(`(Basic\s+)[A-Za-z0-9+/]{12,}=*`), "${1}" + hidden},
	// A named value.
	{
		[]string{"pass", "pwd", "secret", "token", "credential", "signature", "key"},
		regexp.MustCompile(`(?i)((?:` + secretNames + `)\\?["']?\s*[=:]\s*)(?:` + quotedValue + `|[^\s"]+)`), "${1}" + hidden,
	},
	// A JSON Web Token, or a key with a well-known prefix.
	{
		[]string{"eyj", "sk-", "sk_", "ghp_", "xox", "akia"},
		regexp.MustCompile(`\b(?:eyJ[\w-]{8,}[\w.-]*|sk[-_][\w-]{16,}|ghp_\w{16,}|xox[abp]-[\w-]{10,}|AKIA[0-9A-Z]{16})`), hidden,
	},
}

// scrub removes the credentials, queries and fragments of URLs, and obvious tokens and passwords.
// It would rather hide a harmless word than show a secret.
func scrub(text string) string {
	if strings.Contains(text, "://") {
		text = urlPattern.ReplaceAllStringFunc(text, scrubURL)
	}
	lower := strings.ToLower(text)
	for _, p := range secretPatterns {
		if slices.ContainsFunc(p.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			text = p.expr.ReplaceAllString(text, p.replacement)
		}
	}
	return text
}

// scrubURL does not use net/url, since the URLs in errors are often those that it could not parse.
func scrubURL(url string) string {
	scheme, rest, _ := strings.Cut(url, "://")
	authority := rest[:indexOrEnd(rest, "/?#")]
	hasUser := strings.Contains(authority, "@")
	if hasUser || !isHost(authority) {
		at := strings.LastIndexByte(authority, '@')
		if !hasUser { // The password has a slash or the like in it, or was cut short.
			at = strings.LastIndexByte(rest, '@')
		}
		if at < 0 || !hasUser && strings.Contains(rest[len(authority):at], "=") { // That "@" may be in the query.
			return scheme + "://" + hidden
		}
		rest = hidden + rest[at:]
	}
	if end := indexOrEnd(rest, "?#"); end < len(rest) {
		rest = rest[:end+1] + hidden
	}
	// A list of URLs, or a proxy's path, has another URL inside this one.
	if strings.Contains(rest, "://") {
		rest = innerUserPattern.ReplaceAllString(rest, "://"+hidden+"@")
	}
	return scheme + "://" + rest
}

// isHost reports whether authority has no port or a real one, unlike "user:password". The
// punctuation of a sentence may follow.
func isHost(authority string) bool {
	_, port, _ := strings.Cut(authority, ":")
	if port == "" || authority[0] == '[' {
		return true
	}
	rest := strings.TrimLeft(port, "0123456789")
	digits := len(port) - len(rest)
	return digits >= 1 && digits <= 5 && (rest == "" || strings.ContainsAny(rest[:1], `,:;.)]'"`))
}

func indexOrEnd(text, chars string) int {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return i
	}
	return len(text)
}
