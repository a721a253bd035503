package holdfastgrpc

import (
	"context"
	"net/http"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// headersKey has the file's headers for a call. They may be secrets, and any connection would send a context's
// metadata, so they become metadata only in the innermost interceptor.
type headersKey struct{}

// withHeaders returns a context whose call is to have headers. It takes those of a call further out
// from the metadata, since gRPC gives that to per-RPC credentials, which may make a call of their own.
func withHeaders(ctx context.Context, headers http.Header) context.Context {
	if outer := headersOf(ctx); len(outer) > 0 {
		md := outgoing(ctx)
		for name, values := range outer {
			own := slices.DeleteFunc(md.Get(name), func(v string) bool { return slices.Contains(values, v) })
			replace(md, name, own)
		}
		ctx = metadata.NewOutgoingContext(ctx, md)
	} else if len(headers) == 0 {
		return ctx
	}
	return context.WithValue(ctx, headersKey{}, headers)
}

func headersOf(ctx context.Context) http.Header {
	headers, _ := ctx.Value(headersKey{}).(http.Header)
	return headers
}

// asMetadata returns ctx with its call's headers in the outgoing metadata, in place of any of those names.
func asMetadata(ctx context.Context) context.Context {
	headers := headersOf(ctx)
	if len(headers) == 0 {
		return ctx
	}
	md := outgoing(ctx)
	for name, values := range headers {
		replace(md, name, values)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

func sendUnaryHeaders(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoker(asMetadata(ctx), method, req, reply, cc, opts...)
}

func sendStreamHeaders(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	s, err := streamer(asMetadata(ctx), desc, cc, method, opts...)
	if err != nil {
		return nil, err
	}
	return privateStream{s}, nil
}

// privateStream keeps the file's headers out of its context.
type privateStream struct{ grpc.ClientStream }

func (s privateStream) Context() context.Context { return withHeaders(s.ClientStream.Context(), nil) }

// outgoing returns a copy of the outgoing metadata, which is never nil.
func outgoing(ctx context.Context) metadata.MD {
	if md, _ := metadata.FromOutgoingContext(ctx); md != nil {
		return md
	}
	return metadata.MD{}
}

// replace is [metadata.MD.Set], except that no values leave none.
func replace(md metadata.MD, name string, values []string) {
	md.Delete(name)
	md.Append(name, values...)
}
