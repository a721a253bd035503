package redact_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/redact"
)

func Example() {
	fmt.Println(redact.Error(`Get "https://api.test/bot123:secret/send": EOF`))
	fmt.Println(redact.Name("https://ana:secret@api.test/v1?key=secret"))
	// Output:
	// Get "https://api.test/…": EOF
	// https://api.test/v1?…
}

func TestAnErrorKeepsOnlyTheOriginOfAURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://ana:hunter2@db.test:5432/x":                  "https://db.test:5432/…",
		"https://hunter2@db.test":                             "https://db.test",
		"redis://:hun@ter2@db.test":                           "redis://db.test",
		"postgres://ana:hun/ter?2@db.test/x":                  "postgres://…",
		"postgres:///shop?sslpassword=hunter2":                "postgres:///shop?…",
		"https://ana:hunter":                                  "https://…",
		"POST https://a.test/hooks/hunter2: 500":              "POST https://a.test/…: 500",
		"https://a.test#hunter2":                              "https://a.test#…",
		"https://a.test/x?to=a@hunter2":                       "https://a.test/…",
		"http://a.test/to/http://hunter2@b.test":              "http://a.test/…",
		`Get "https://a.test/?q=a \"b hunter2": EOF`:          `Get "https://a.test/?…": EOF`,
		`Get "https://a.test/%zz hunter2": EOF`:               `Get "https://a.test/…": EOF`,
		"(http://a.test/hunter2), then http://b.test/hunter2": "(http://a.test/…), then http://b.test/…",
	} {
		assert.Equal(t, want, redact.Error(text), text)
	}
}

func TestAnErrorLosesTheCredentialsThatItQuotes(t *testing.T) {
	for text, want := range map[string]string{
		"GET /v1/x?sig=hunter2 failed":          "GET /v1/x?… failed",
		"ana:hunter2@tcp(db.test)/x":            "ana:…@tcp(db.test)/x",
		"sent Bearer hunter2 twice":             "sent Bearer … twice",
		"host=db password=hunter2 port=1":       "host=db password=… port=1",
		"password='hunter 2' x":                 "password=… x",
		`{"client_secret": "hunter 2", "a": 1}`: `{"client_secret": …, "a": 1}`,
		`body "{\"access_token\":\"hunter2\"}"`: `body "{\"access_token\":…}"`,
	} {
		assert.Equal(t, want, redact.Error(text), text)
	}
}

func TestAnErrorLosesHeadersAndFieldsAsGoPrintsThem(t *testing.T) {
	header := http.Header{"Accept": {"a"}, "Authorization": {"Basic hunter2"}, "X-Api-Key": {"hunter2"}}
	for text, want := range map[string]string{
		fmt.Sprint(header):                            "map[Accept:[a] Authorization:… X-Api-Key:…]",
		fmt.Sprintf("%#v", header):                    `http.Header{"Accept":[]string{"a"}, "Authorization":…, "X-Api-Key":…}`,
		"map[x-api-key:[hunter2]]":                    "map[x-api-key:…]",
		`{"Authorization":["Basic hunter2"],"a":1}`:   `{"Authorization":…,"a":1}`,
		"Authorization: Basic hunter2==\r\nAccept: a": "Authorization: …\r\nAccept: a",
		"Cookie: a=b; sid=hunter2":                    "Cookie: …",
		"sent X-Api-Key: hunter2 twice":               "sent X-Api-Key: … twice",
		"{User:ana Password:hunter2 Port:1}":          "{User:ana Password:… Port:1}",
		`db.Config{Password:"hunter 2", Port:1}`:      "db.Config{Password:…, Port:1}",
		"Uid=ana;Pwd=hunter2":                         "Uid=ana;Pwd=…",
	} {
		assert.Equal(t, want, redact.Error(text), text)
	}
}

func TestAMalformedOrEscapedURLIsCutToo(t *testing.T) {
	_, badPassword := url.Parse(fmt.Sprintf("postgres://ana:%s@db.test/x", "hunter/2"))
	for text, want := range map[string]string{
		badPassword.Error(): `parse "postgres://…": invalid port … after host`,
		`Post "a.test/hooks/hunter2": unsupported protocol scheme ""`: `Post "a.test/…": unsupported protocol scheme ""`,
		`Get "/hooks/hunter2?a=b": EOF`:                               `Get "/…": EOF`,
		`{"url":"https:\/\/a.test\/hunter2"}`:                         `{"url":"https://a.test/…"}`,
	} {
		assert.Equal(t, want, redact.Error(text), text)
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	for _, text := range []string{
		"https://api.test:443", "http://[::1]:80/", "dns:///api.test:443", "user:ana@a.test", "unix:///run/x.sock",
		"dial http://127.0.0.1:80: connection refused", `Get "http://a.test:80": EOF`, "(http://a.test:80)",
		"12 tokens: 3 left", "is it down? yes", "expired token: see the tracker",
		"missing bearer token", "Bearer authentication is required", `Bearer error="invalid_token"`,
		`read "db-secret": permission denied`, `Get "http://token": EOF`, "dial tcp auth-token:443: refused",
		"authorization: denied by policy", `parse "a/b" failed`,
	} {
		assert.Equal(t, text, redact.Error(text))
		assert.Equal(t, text, redact.Name(text))
	}
}

func TestANameKeepsItsPath(t *testing.T) {
	for text, want := range map[string]string{
		"https://a.test/tenants/7":               "https://a.test/tenants/7",
		"https://ana:hunter2@a.test/7?hunter2":   "https://a.test/7?…",
		"http://a.test/to/http://hunter2@b.test": "http://a.test/…",
		"token=weekly":                           "token=weekly",
	} {
		assert.Equal(t, want, redact.Name(text), text)
	}
	assert.NotContains(t, redact.Name("http://a.test,http://ana:hunter2@b.test"), "hunter2")
}

func TestFingerprintsTellKeysApart(t *testing.T) {
	assert.Equal(t, "#2bd806c97f0e00af1a1fc332", redact.Fingerprint("alice"))
	assert.NotEqual(t, redact.Fingerprint("a"), redact.Fingerprint("b"))
	assert.Empty(t, redact.Fingerprint(""))
}
