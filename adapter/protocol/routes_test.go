package protocol_test

import (
	cryptorand "crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/adapter/protocol"
)

// traffic uses Routes as an adapter does, and counts the requests of each route.
type traffic struct {
	protocol.Routes
	dice *rand.Rand
	seen map[string]int
}

func newTraffic() *traffic {
	return &traffic{dice: rand.New(rand.NewPCG(1, 2)), seen: map[string]int{}}
}

func (t *traffic) missing(method, path string) (route string, unsure bool) {
	route, unsure = t.Name(method, path)
	t.seen[route]++
	return route, unsure
}

func (t *traffic) get(path string) string {
	route, unsure := t.missing("GET", path)
	if unsure {
		t.Learn("GET", path)
	}
	return route
}

func (t *traffic) repeat(n int, path string) (route string) {
	for range n {
		route = t.get(path)
	}
	return route
}

func (t *traffic) word() string {
	letters := make([]byte, 8)
	for i := range letters {
		letters[i] = "abcdefghijklmnopqrstuvwxyz"[t.dice.IntN(26)]
	}
	return string(letters)
}

func TestIdsAreFoldedAtFirstSight(t *testing.T) {
	for path, want := range map[string]string{
		"":                               "/",
		"/":                              "/",
		"//v1//orders/":                  "/v1/orders",
		"/orders/1234/rows":              "/orders/*/rows",
		"/apis/apps/v1beta1/deployments": "/apis/apps/v1beta1/deployments",
		"/api/chat.postMessage":          "/api/chat.postMessage",
		"/shop.v1.Users/GetUserByID":     "/shop.v1.Users/GetUserByID",
		"/jobs/f47ac10b-58cc-4372-a567-0e02b2c3d479":    "/jobs/*",
		"/commits/da39a3ee5e6b4b0d3255bfef95601890afd8": "/commits/*",
		"/v1/customers/cus_NffrFeUfNV2Hib":              "/v1/customers/*",
		"/photos/2024/01/31/IMG_0042.jpg":               "/photos/*",
		"/users/ann@example.com/mail":                   "/users/*/mail",
		"/bot123456:ABC-DEF/sendMessage":                "/*/sendMessage",
		"/reset/qwhzkxjvbnmplrtdsgfc":                   "/reset/*",
		"/a\x00b/\xff/é/a?b=c/a b/*":                    "/*",
	} {
		assert.Equal(t, "GET "+want, newTraffic().get(path))
	}
}

func TestTokensAreNotShown(t *testing.T) {
	shown, secret := 0, make([]byte, 18)
	for range 1000 {
		_, _ = cryptorand.Read(secret)
		for _, token := range []string{hex.EncodeToString(secret), base64.RawURLEncoding.EncodeToString(secret), cryptorand.Text()} {
			if newTraffic().get("/hooks/"+token) != "GET /hooks/*" {
				shown++
			}
		}
	}
	assert.Less(t, shown, 15, "of 3,000")
}

func TestAPositionThatKeepsShowingNewValuesIsFolded(t *testing.T) {
	for name, c := range map[string]struct {
		path   func(*traffic) string
		repeat int
		want   string
	}{
		"names":         {func(t *traffic) string { return "/users/" + t.word() + "/repos" }, 1, "GET /users/*/repos"},
		"sessions":      {func(t *traffic) string { return "/users/" + t.word() + "/repos" }, 10, "GET /users/*/repos"},
		"two names":     {func(t *traffic) string { return "/repos/" + t.word() + "/" + t.word() + "/issues" }, 1, "GET /repos/*/issues"},
		"slugs":         {func(t *traffic) string { return "/blog/how-to-" + t.word() }, 2, "GET /blog/*"},
		"keys of blobs": {func(t *traffic) string { return "/bucket" + strings.Repeat("/"+t.word(), 1+t.dice.IntN(5)) + ".txt" }, 1, "GET /bucket/*"},
	} {
		tr := newTraffic()
		for range 1000 {
			tr.repeat(c.repeat, c.path(tr))
		}
		assert.Greater(t, tr.seen[c.want], 950*c.repeat, name)
		assert.LessOrEqual(t, len(tr.seen), 30, name)
	}
}

func TestTheRoutesOfEachUserDoNotFillTheTable(t *testing.T) {
	tr, pages := newTraffic(), []string{"repos", "orgs", "keys", "gists", "stars", "events"}
	for range 500 {
		user := tr.word()
		for _, page := range pages {
			tr.get("/users/" + user + "/" + page)
		}
	}
	for _, page := range pages {
		assert.Equal(t, "GET /users/*/"+page, tr.get("/users/"+tr.word()+"/"+page))
	}
	assert.Equal(t, "GET /search", tr.repeat(20, "/search"))
}

func TestTheBusyRoutesOfAWideAPIAreToldApart(t *testing.T) {
	tr := newTraffic()
	resources := make([]string, 100)
	for i := range resources {
		resources[i] = "/v1/" + tr.word()
	}
	popularity := rand.NewZipf(tr.dice, 1.1, 1, 99)
	for range 10_000 {
		tr.get(resources[popularity.Uint64()] + "/7")
	}
	for _, busy := range resources[:5] {
		assert.Equal(t, "GET "+busy+"/*", tr.get(busy+"/7"))
	}
	assert.Equal(t, "GET "+resources[99]+"/*", tr.repeat(200, resources[99]+"/7"), "a rare one that surges")
}

func TestInventedRequestsNeitherMultiplyRoutesNorPushRealOnesOut(t *testing.T) {
	for _, answered := range []bool{false, true} {
		tr := newTraffic()
		require.Equal(t, "GET /health", tr.repeat(3, "/health"))
		for i := range 5000 {
			path := []string{"", "/health"}[i%2] + "/" + tr.word() + strings.Repeat("/"+tr.word(), tr.dice.IntN(40))
			method := []string{"GET", strings.ToUpper(tr.word())}[i/2%2]
			for range 1 + i%50 {
				if _, unsure := tr.missing(method, path); unsure && answered {
					tr.Learn(method, path)
				}
			}
		}
		assert.Equal(t, "GET /health", tr.get("/health"))
		assert.LessOrEqual(t, len(tr.seen), 56+32+1)
		if !answered {
			assert.LessOrEqual(t, len(tr.seen), 32+1)
			assert.Equal(t, "GET /orders/*", tr.repeat(100, "/orders/1"), "there is room for a route that comes later")
		}
	}
}

func TestUnusedRoutesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic()
		tr.repeat(3, "/health")
		for range 100 {
			tr.repeat(300, "/"+tr.word())
		}
		require.NotEqual(t, "GET /orders", tr.repeat(300, "/orders"))
		for range 11 {
			time.Sleep(time.Minute)
			assert.Equal(t, "GET /health", tr.get("/health"))
			tr.repeat(20, "/orders")
		}
		assert.Equal(t, "GET /orders", tr.get("/orders"))
	})
}

func TestNamingAllocatesNothing(t *testing.T) {
	tr := newTraffic()
	paths := make([]string, 100)
	for i := range paths {
		paths[i] = "/users/" + tr.word() + "/repos/12"
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for _, path := range paths {
			tr.get(path)
		}
	}))
}

func TestRoutesAreSafeForConcurrentUse(t *testing.T) {
	var (
		shared protocol.Routes
		wg     sync.WaitGroup
	)
	for range 4 {
		wg.Go(func() {
			words := newTraffic()
			for i := range 2000 {
				path := fmt.Sprintf("/users/%s/%d", words.word(), i)
				route, _ := shared.Name("GET", path)
				shared.Learn("GET", path)
				assert.True(t, strings.HasPrefix(route, "GET /users/") || route == protocol.OtherRoute, route)
			}
		})
	}
	wg.Wait()
}

func FuzzARouteIsShortPlainText(f *testing.F) {
	f.Add("GET", strings.Repeat("/some-long-words-in-a-row", 100))
	f.Add("\xff", strings.Repeat("/a/1", 100)+"?key=secret")
	f.Add("", "no slash")
	f.Fuzz(func(t *testing.T, method, path string) {
		route, _ := new(protocol.Routes).Name(method, path)
		assert.True(t, route != "" && len(route) <= 130 && utf8.ValidString(route), route)
		assert.Regexp(t, `^[\w ./*$-]+$`, route)
	})
}

func BenchmarkRoutesName(b *testing.B) {
	var routes protocol.Routes
	for b.Loop() {
		routes.Name("GET", "/v1/orders/1234/rows")
	}
}
