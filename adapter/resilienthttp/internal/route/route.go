// Package route turns a request to a service into one to an endpoint, and the endpoint's answer back.
package route

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// Route is how a request to a service is sent to one of its endpoints.
type Route struct {
	// Host is the endpoint's, as [HostKey] writes it.
	Host   string
	base   *url.URL
	header http.Header
}

// New returns the route to a base URL, whose requests get header. Its errors are those of [ParseBase].
func New(name string, header http.Header) (*Route, error) {
	base, err := ParseBase(name)
	if err != nil {
		return nil, err
	}
	return &Route{base: base, Host: HostKey(base), header: header}, nil
}

// ParseBase reads a base URL. Its errors continue a sentence, and quote nothing that may be secret.
func ParseBase(name string) (*url.URL, error) {
	u, err := url.Parse(SameBase(name))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New(`is not a base URL: write one such as "https://eu.example.com/v1"`)
	case u.User != nil || u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("has a user, a query or a fragment: put credentials in Headers, since base URLs appear in logs")
	}
	return u, nil
}

// Direct points req, which is a copy of the caller's, at the endpoint. It takes out the
// credentials unless the endpoint may have them.
func (r *Route) Direct(req *http.Request, credentials bool) {
	if strings.EqualFold(req.Host, req.URL.Host) { // Any other Host is one that the caller has asked for.
		req.Host = ""
	}
	req.URL, req.Header = r.target(req.URL), maps.Clone(req.Header)
	if !credentials {
		req.URL.User = nil
		maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return isCredential(name) })
	}
	if req.Header != nil {
		maps.Copy(req.Header, r.header)
	}
	req.Host = cmp.Or(r.header.Get("Host"), req.Host) // net/http sends this field in place of the header.
}

// target returns the URL at the endpoint for one at the service.
func (r *Route) target(requested *url.URL) *url.URL {
	u := *requested
	u.Scheme, u.Host = r.base.Scheme, r.base.Host
	u.Path, u.RawPath = r.base.Path+rooted(requested.Path), r.base.EscapedPath()+rooted(requested.EscapedPath())
	if rest, hasHost := strings.CutPrefix(u.Opaque, "//"); hasHost {
		_, path, _ := strings.Cut(rest, "/")
		u.Opaque = "//" + r.base.Host + r.base.EscapedPath() + "/" + path
	} else if u.Opaque != "" {
		u.Opaque = r.base.EscapedPath() + rooted(u.Opaque)
	}
	return &u
}

func rooted(path string) string {
	if path == "" || path[0] == '/' {
		return path
	}
	return "/" + path
}

// Relocate writes a Location in terms of the service if it is under the base URL, and otherwise whole.
// It returns one that is on the endpoint's host but outside that URL, or else "".
func (r *Route) Relocate(resp *http.Response, location string, requested *http.Request) (outside string) {
	sent := r.target(requested.URL)
	sent.User = nil
	u, err := sent.Parse(location)
	if err != nil {
		return ""
	}
	if rest, ok := strings.CutPrefix(u.EscapedPath(), r.base.EscapedPath()); ok && rest == rooted(rest) && HostKey(u) == r.Host {
		u.Scheme, u.Host, u.Path, u.RawPath = requested.URL.Scheme, requested.URL.Host, strings.TrimPrefix(u.Path, r.base.Path), rest
	} else if HostKey(u) == r.Host {
		outside = u.String()
	}
	resp.Header.Set("Location", u.String())
	return outside
}

// HostKey returns the scheme, host and port of u in lower case.
func HostKey(u *url.URL) string {
	scheme, host, port := strings.ToLower(u.Scheme), strings.ToLower(u.Host), ""
	if u.Port() == "" {
		host, port = strings.TrimSuffix(host, ":"), DefaultPort(scheme)
	}
	return scheme + "://" + host + port
}

// DefaultPort returns the port of a scheme after a colon, or "".
func DefaultPort(scheme string) string {
	switch scheme {
	case "http":
		return ":80"
	case "https":
		return ":443"
	}
	return ""
}

// SameBase returns one spelling for a base URL with and without a slash at its end.
func SameBase(name string) string { return strings.TrimRight(name, "/") }
