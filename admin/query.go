package admin

import (
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/redact"
)

const (
	defaultLimit = 20
	// maxPageLimit bounds the states of one layer on a page that a browser fetches over and over.
	maxPageLimit = 500
)

// query is a GET's parameters. It is matched only against redacted text, so that it cannot reveal a secret.
type query struct {
	Filter        string
	Limit, Offset int
	lowerFilter   string
	fingerprint   string
	values        url.Values
}

func parseQuery(values url.Values) (query, *requestError) {
	q := query{Filter: strings.TrimSpace(values.Get("q")), Limit: defaultLimit, values: values}
	q.lowerFilter = strings.ToLower(q.Filter)
	q.fingerprint = redact.Fingerprint(q.Filter)
	var err error
	if text := values.Get("limit"); text == "all" {
		q.Limit = math.MaxInt
	} else if text != "" {
		q.Limit, err = strconv.Atoi(text)
		if err != nil || q.Limit < 1 {
			return q, errorf(http.StatusBadRequest, `limit must be a whole number, 1 or more, or "all"`)
		}
	}
	if text := values.Get("offset"); text != "" {
		q.Offset, err = strconv.Atoi(text)
		if err != nil || q.Offset < 0 {
			return q, errorf(http.StatusBadRequest, "offset must be a whole number, 0 or more")
		}
	}
	return q, nil
}

// finds reports whether one of the texts has the filter in it.
func (q query) finds(texts ...string) bool {
	return q.Filter == "" || slices.ContainsFunc(texts, func(text string) bool {
		return strings.Contains(strings.ToLower(text), q.lowerFilter)
	})
}

// isKey reports whether the filter is the whole of a shown key, or of the key that it is the fingerprint of. It
// does so even once Filter is cleared, as for a pipeline whose name has matched.
func (q query) isKey(shown string) bool {
	return shown != "" && (shown == q.fingerprint || strings.EqualFold(shown, q.lowerFilter))
}

// withFingerprint returns q with the fingerprint in place of the filter, so that the page does not repeat a credential.
func (q query) withFingerprint() query {
	q.Filter, q.values = q.fingerprint, maps.Clone(q.values)
	q.values.Set("q", q.fingerprint)
	return q
}

// selects reports whether the parameter is absent or has that name. An empty one selects the unnamed.
func (q query) selects(parameter, name string) bool {
	return !q.values.Has(parameter) || q.values.Get(parameter) == name
}

// Narrowed reports whether the query leaves out some pipelines or layers by name.
func (q query) Narrowed() bool {
	return q.values.Has("pipeline") || q.values.Has("instance") || q.values.Has("layer")
}

// Link returns a URL with the same filter and limit, and the given parameters and values. It is
// only a query, so it is right wherever the handler is mounted.
func (q query) Link(pairs ...string) string {
	values := url.Values{}
	for _, kept := range []string{"q", "limit"} {
		if value := q.values.Get(kept); value != "" {
			values.Set(kept, value)
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		values.Set(pair[0], pair[1])
	}
	return "?" + values.Encode()
}
