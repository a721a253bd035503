package holdfastgrpc

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/standard"
)

// DialOptions returns the options that install the service's client interceptors, together with more. An
// interceptor chained in more runs once for each attempt, and before the file's headers join the metadata.
//
// A call gets the pipeline and options of its entry under "clients" in the file, where it counts as a POST to its
// full method at the host and port of its target, whatever its authority. That is users:8080 for "users:8080" or
// "passthrough:///users:8080", users:443 for "dns:///users" or "xds:///users", and localhost:8080 for ":8080". A Unix socket has no host.
//
// Any other call gets the standard stack, NAME.grpc.client, which all the service's connections share. So does one
// whose entry is only for HTTP, since its pipeline has a pool or was built in code for responses. It then gets none of
// the entry's options. The stack outlasts changes of the file.
func DialOptions(service *holdfast.Service, more ...grpc.DialOption) []grpc.DialOption {
	stack := defaultPipeline(service, "grpc.client", func() pipeline.Strategy[any] { return standard.New(resilientgrpc.StandardDefaults()) })
	c := &client{files: follower[*entries]{registry: service.Registry(), wire: func(file *registry.File) (*entries, error) {
		fallback, err := resilientgrpc.NewClientInterceptors(resilientgrpc.Options{Pipeline: stack})
		return &entries{file: file, stack: stack, fallback: &entry{interceptors: fallback}}, err
	}}}
	outermost := []grpc.DialOption{grpc.WithChainUnaryInterceptor(c.unary), grpc.WithChainStreamInterceptor(c.stream)}
	innermost := []grpc.DialOption{grpc.WithChainUnaryInterceptor(sendUnaryHeaders), grpc.WithChainStreamInterceptor(sendStreamHeaders)}
	return slices.Concat(outermost, more, innermost)
}

// client passes each call to the interceptors of its entry.
type client struct{ files follower[*entries] }

func (c *client) unary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	e, err := c.entryFor(cc, method)
	if err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return e.interceptors.Unary(withHeaders(ctx, e.headers), method, req, reply, cc, invoker, e.callOptions(opts)...)
}

func (c *client) stream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	e, err := c.entryFor(cc, method)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return e.interceptors.Stream(withHeaders(ctx, e.headers), desc, cc, method, streamer, e.callOptions(opts)...)
}

func (c *client) entryFor(cc *grpc.ClientConn, method string) (*entry, error) {
	all, err := c.files.current()
	if err != nil {
		return nil, err
	}
	matched := all.file.Client(request(hostOf(cc.CanonicalTarget()), method))
	// gRPC would ignore a pool's choice, and so charge its failures to an endpoint that never saw the call.
	if matched == nil || matched.Pooled {
		return all.fallback, nil
	}
	e, ok := all.made.Load(matched)
	if !ok {
		made, err := all.newEntry(matched)
		if err != nil {
			return nil, err
		}
		e, _ = all.made.LoadOrStore(matched, made)
	}
	return e.(*entry), nil
}

// entries are the clients of one load of the file.
type entries struct {
	file     *registry.File
	stack    *pipeline.Pipeline[any]
	fallback *entry
	made     sync.Map // from a *registry.Client to its *entry, made by its first call
}

func (all *entries) newEntry(c *registry.Client) (_ *entry, err error) {
	opts := resilientgrpc.Options{
		Pipeline: all.stack, MaxRetryAfter: c.MaxRetryAfter,
		FirstMessageTimeout: c.FirstMessageTimeout, IdleTimeout: c.IdleTimeout, HoldPermits: c.HoldPermits,
		Idempotent: func(string) bool { return c.Idempotent != nil && *c.Idempotent },
		Propagate:  func(context.Context, string) bool { return c.Propagate },
	}
	if c.Pipeline != "" {
		opts.Pipeline, err = registry.From(all.file, c.Pipeline, resilientgrpc.Handling())
		if err != nil {
			return all.fallback, nil //nolint:nilerr // The load has seen that it exists, so it is one for HTTP responses.
		}
	}
	headers := http.Header(c.Headers).Clone()
	e := &entry{headers: headers, authority: headers.Get("Host")}
	headers.Del("Host")
	e.interceptors, err = resilientgrpc.NewClientInterceptors(opts)
	return e, err
}

// entry serves the calls that match one pattern.
type entry struct {
	interceptors *resilientgrpc.ClientInterceptors
	headers      http.Header
	authority    string // what HTTP/2 has in place of the header Host
}

func (e *entry) callOptions(opts []grpc.CallOption) []grpc.CallOption {
	if e.authority == "" {
		return opts
	}
	return append(slices.Clip(opts), grpc.CallAuthority(e.authority))
}
