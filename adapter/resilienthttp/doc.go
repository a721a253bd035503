// Package resilienthttp puts a pipeline under a [net/http.Client], and a limiter
// in front of a server.
//
// [NewTransport] with zero options gives the standard stack, with its state kept
// for each host. Whatever the pipeline, a request is sent again only if that is
// safe: its method is idempotent, it has an idempotency key, the caller said so
// with [WithIdempotent], the server asks for it, or it never left the process.
//
//	transport, err := resilienthttp.NewTransport(resilienthttp.Options{Name: "users"})
//	...
//	client := &http.Client{Transport: transport}
//
// [StandardDefaults] fits a pipeline of your own to HTTP, and [Handling] one from a file.
// For streams, see IdleTimeout, AwaitFirstByte and HoldPermits in [Options].
// [NewMiddleware] sheds load in a server.
//
// # Credentials
//
// A [Service] keeps a request's credentials from endpoints that may not have them. It knows them by name, in any case:
//
//   - The URL's user.
//   - A header with a word that ends in Auth, Authentication, Authorization, ApiKey, JWT, Credential, Credentials,
//     Passphrase, Password, Secret or Signature.
//   - A header that ends in Assertion, Cookie, Key, Session, Session-Id, -Sign or Token. A few, such as
//     idempotency keys and page tokens, are exempt.
//   - The query parameters key, token, sig, auth and jwt, and those with names such as api_key, access_token,
//     client_secret and X-Amz-Signature, but not sort_key or page_token.
//
// A PUT, PATCH or DELETE is never sent without a parameter such as key, which may say what to change.
//
// # How a body ends
//
// A strategy that follows a response through [pipeline.LeaseOf] gets one of these as the Err of its [pipeline.Ending]:
//
//   - Nil if the body was read to its end, and the error of the Read if it broke.
//   - An [*outcome.TimeoutError] if it met IdleTimeout.
//   - An error that matches [context.DeadlineExceeded] if it met the caller's deadline or [net/http.Client.Timeout].
//   - [context.Canceled] if it was closed early or its context was cancelled. Without HoldPermits, a body
//     that is dropped unclosed also ends so, once it is garbage collected.
//
// # When a handler's time runs out
//
// The times that a trusted caller sends end the handler's context with [context.DeadlineExceeded]. A handler that has
// not started is refused with a 503 that invites a retry. One that has written nothing may still answer, and
// gives a 503 if it does not. One that has begun its response gives the client a read error, unless it has written all of
// its Content-Length.
package resilienthttp
