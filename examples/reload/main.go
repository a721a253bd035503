// Command reload is a service that reads its pipeline from a file, and reads it
// again on SIGHUP. It passes each request to a flaky backend of its own.
//
//	go run ./reload -config reload/pipelines.yaml
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/telemetry"
)

func main() {
	path := flag.String("config", "reload/pipelines.yaml", "the file of pipelines")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *path, telemetry.NewSlogListener(slog.Default()), func(url string) {
		fmt.Printf("Try: curl %s\nThen edit %s and: kill -HUP %d\n", url, *path, os.Getpid())
	})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves on loopback until ctx is done.
func run(ctx context.Context, path string, listener telemetry.Listener, ready func(url string)) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	r, err := registry.New(pipeline.Options{Listeners: []telemetry.Listener{listener}},
		registry.Func[any]("host", resilienthttp.HostKey),
	)
	if err != nil {
		return err
	}
	if err := r.LoadFile(ctx, path); err != nil {
		return err
	}
	client, err := newClient(r)
	if err != nil {
		return err
	}
	backend := httptest.NewServer(flaky())
	defer backend.Close()
	service := httptest.NewServer(forward(client, backend.URL))
	defer service.Close()
	ready(service.URL)

	for {
		select {
		case <-hangups:
			_ = r.LoadFile(ctx, path) // the listener hears of a bad file, which changes nothing
		case <-ctx.Done():
			return nil
		}
	}
}

//nolint:bodyclose // only a type argument
func newClient(r *registry.Registry) (*http.Client, error) {
	p, err := registry.Get(r, "backend", resilienthttp.Handling())
	if err != nil {
		return nil, err
	}
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Pipeline: p})
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: transport}, nil
}

// flaky answers every third call.
func flaky() http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		n := calls.Add(1)
		if n%3 != 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, "backend call", n)
	}
}

func forward(client *http.Client, url string) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		status, body, err := fetch(in.Context(), client, url)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func fetch(ctx context.Context, client *http.Client, url string) (status int, body string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}
