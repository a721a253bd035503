package resilienthttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
)

// failingOnce starts a server that answers its first request with a 503.
func failingOnce() *httptest.Server {
	var requests atomic.Int32
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := requests.Add(1)
		if n == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, "request ", n)
	}))
}

func printAnswer(ctx context.Context, client *http.Client, method, url string) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader("query"))
	if err != nil {
		log.Fatal(err)
	}
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	text, err := io.ReadAll(resp.Body)
	fmt.Println(resp.StatusCode, string(text), err, resp.Body.Close())
}

func Example() {
	server := failingOnce()
	defer server.Close()

	transport, err := resilienthttp.NewTransport(resilienthttp.Options{})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

	printAnswer(context.Background(), client, http.MethodPut, server.URL)
	// Output: 200 request 2 <nil> <nil>
}

func ExampleWithIdempotent() {
	first, second := failingOnce(), failingOnce()
	defer first.Close()
	defer second.Close()
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

	ctx := context.Background()
	printAnswer(ctx, client, http.MethodPost, first.URL)
	ctx = resilienthttp.WithIdempotent(ctx)
	printAnswer(ctx, client, http.MethodPost, second.URL)
	// Output:
	// 503 request 1 <nil> <nil>
	// 200 request 2 <nil> <nil>
}

//nolint:bodyclose // it takes a type argument for a response
func ExampleNewTransport_tuned() {
	server := failingOnce()
	defer server.Close()

	stack := standard.Defaults[*http.Response]()
	stack.AttemptTimeout = 2 * time.Second
	stack.Retry.MaxRetryAttempts = 2
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Name: "users", Standard: &stack})
	if err != nil {
		panic(err)
	}

	printAnswer(context.Background(), &http.Client{Transport: transport}, http.MethodPut, server.URL)
	// Output: 200 request 2 <nil> <nil>
}

//nolint:bodyclose // it takes a type argument for a response
func ExampleNewTransport_ownPipeline() {
	server := failingOnce()
	defer server.Close()

	retries := retry.Defaults[*http.Response]()
	retries.Delay = 50 * time.Millisecond
	retries.ShouldHandle = resilienthttp.Transient
	retries.DelayGenerator = resilienthttp.RetryAfter

	breaks := breaker.Defaults[*http.Response]()
	breaks.ShouldHandle = resilienthttp.Transient
	breaks.Circuits = breaker.NewCircuits(breaker.CircuitsOptions{Key: resilienthttp.HostKey, MaxKeys: 100})

	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "users"}, retry.New(retries), breaker.New(breaks)))
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Pipeline: p})
	if err != nil {
		panic(err)
	}

	printAnswer(context.Background(), &http.Client{Transport: transport}, http.MethodPut, server.URL)
	// Output: 200 request 2 <nil> <nil>
}

//nolint:bodyclose // it takes a type argument for a response
func ExampleStandardDefaults() {
	server := failingOnce()
	defer server.Close()

	limit := timeout.New(timeout.Options[*http.Response]{Timeout: 5 * time.Second})
	p := pipeline.Must(pipeline.New(pipeline.Options{Name: "users"}, limit, standard.New(resilienthttp.StandardDefaults())))
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Pipeline: p})
	if err != nil {
		panic(err)
	}

	printAnswer(context.Background(), &http.Client{Transport: transport}, http.MethodGet, server.URL)
	// Output: 200 request 2 <nil> <nil>
}
