//nolint:bodyclose // SDKStack has a response only as a type argument.
package sdks_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"golang.org/x/oauth2"

	"github.com/holdfast/holdfast/adapter/resilienthttp"
)

// The tables use the functions below, and docs/guides/sdks.md shows their bodies.

func setUpAnthropic(opts ...anthropicoption.RequestOption) (anthropic.Client, error) {
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(0, 10*time.Minute)})
	client := anthropic.NewClient(append(opts, anthropicoption.WithHTTPClient(&http.Client{Transport: transport}))...)
	return client, err
}

func setUpOpenAI(opts ...openaioption.RequestOption) (openai.Client, error) {
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(0, 10*time.Minute)})
	client := openai.NewClient(append(opts, openaioption.WithHTTPClient(&http.Client{Transport: transport}))...)
	return client, err
}

// setUpAWS keeps the SDK's own client, whose rules for redirects guard the session token.
func setUpAWS(cfg aws.Config, buildable *awshttp.BuildableClient) (aws.Config, error) {
	client := buildable.Freeze().(*http.Client)
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: client.Transport, Standard: resilienthttp.SDKStack(0, 0)})
	client.Transport, cfg.HTTPClient = transport, client
	return cfg, err
}

// setUpGitHub repeats no PUT or DELETE, since a merge is a PUT and its repeat is refused.
func setUpGitHub(opts ...github.ClientOptionsFunc) ([]github.ClientOptionsFunc, error) {
	noWrite := func(*http.Request) bool { return false }
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(2, 0), Idempotent: noWrite})
	opts = append(opts, github.WithTransport(transport))
	return opts, err
}

// setUpConnect sends methods that have no side effects as GETs, which is how the transport knows them.
func setUpConnect(url string) (*connect.Client, error) {
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(2, 0)})
	client := connect.NewClient(connecthttp.NewTransport(&http.Client{Transport: transport}, url, connecthttp.WithHTTPGet()))
	return client, err
}

func setUpOAuth2Above(source oauth2.TokenSource) (*http.Client, error) {
	noWrite := func(*http.Request) bool { return false }
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(2, 0), Idempotent: noWrite})
	client := &http.Client{Transport: &oauth2.Transport{Source: source, Base: transport}}
	return client, err
}

// setUpOAuth2Below has no retries, since each retry of a read would repeat a refresh that had failed.
func setUpOAuth2Below(source oauth2.TokenSource) (*http.Client, error) {
	base := &oauth2.Transport{Source: source}
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Base: base, Standard: resilienthttp.SDKStack(0, 0)})
	client := &http.Client{Transport: transport}
	return client, err
}

func setUpProxy(proxy *httputil.ReverseProxy) error {
	noWrite := func(*http.Request) bool { return false }
	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Standard: resilienthttp.SDKStack(2, 0), Idempotent: noWrite})
	proxy.Transport = transport
	return err
}

// go-github has no retries of its own. With the transport, a read outlasts a 502.
func Example() {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, `{"name":"kelp"}`)
	}))
	defer server.Close()

	opts, err := setUpGitHub(github.WithURLs(&server.URL, &server.URL), github.WithAuthToken("dummy"))
	if err != nil {
		panic(err)
	}
	client, err := github.NewClient(opts...)
	if err != nil {
		panic(err)
	}
	repo, _, err := client.Repositories.Get(context.Background(), "ann", "kelp")
	fmt.Println(repo.GetName(), err, requests.Load())
	// Output: kelp <nil> 2
}
