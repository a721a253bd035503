// Failover sends requests to three replicas on loopback, kills one under load, and loses none.
//
//	go run ./failover
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

const workers, requests = 8, 3000

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	var (
		replicas [3]*httptest.Server
		served   [3]atomic.Int64
		urls     []string
	)
	for i := range replicas {
		replicas[i] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Millisecond) // This stands for the work of a request.
			served[i].Add(1)
			fmt.Fprintln(w, "hello")
		}))
		defer replicas[i].Close()
		urls = append(urls, replicas[i].URL)
	}

	transport, err := resilienthttp.NewTransport(resilienthttp.Options{
		Services: map[string]resilienthttp.Service{"users": {URLs: urls}},
	})
	if err != nil {
		return err
	}
	client := &http.Client{Transport: transport}
	defer client.CloseIdleConnections()

	var (
		sent, lost atomic.Int64
		wg         sync.WaitGroup
	)
	for range workers {
		wg.Go(func() {
			for n := sent.Add(1); n <= requests; n = sent.Add(1) {
				if n == requests/3 {
					_ = replicas[0].Config.Close() // Its listener and its connections go at once, as in a crash.
				}
				if err := get(ctx, client, "http://users/ann"); err != nil {
					lost.Add(1)
				}
			}
		})
	}
	wg.Wait()

	for i := range served {
		fmt.Fprintf(out, "replica %d served %d\n", i, served[i].Load())
	}
	fmt.Fprintf(out, "lost %d of %d\n", lost.Load(), requests)
	return nil
}

func get(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	_, err = io.Copy(io.Discard, resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", resp.StatusCode)
	}
	return err
}
