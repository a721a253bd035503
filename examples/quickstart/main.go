// Quickstart retries a call that fails twice, and then calls a protected server with a resilient client.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/strategy/retry"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	calls := 0
	ping := func(context.Context) error {
		calls++
		if calls < 3 {
			return errors.New("not yet")
		}
		return nil
	}
	err := retry.Do(ctx, ping) // 3 retries, with backoff and jitter
	if err != nil {
		return err
	}
	fmt.Println("answered at call", calls)

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	shed, err := resilienthttp.NewMiddleware(resilienthttp.ServerDefaults())
	if err != nil {
		return err
	}
	handler := shed(mux)
	server := httptest.NewServer(handler)
	defer server.Close()

	transport, err := resilienthttp.NewTransport(resilienthttp.Options{})
	if err != nil {
		return err
	}
	client := &http.Client{Transport: transport}

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	fmt.Println(resp.Status)
	return resp.Body.Close()
}
