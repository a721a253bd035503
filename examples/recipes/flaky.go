package recipes

import (
	"net/http"
	"time"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

// newClient returns a client that retries what is safe to repeat. Make one and share it.
//
//nolint:bodyclose // *http.Response is only a type argument
func newClient() (*http.Client, error) {
	stack := resilienthttp.StandardDefaults()
	stack.AttemptTimeout = 2 * time.Second // a few times a slow answer
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: &stack})
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: transport}, nil
}
