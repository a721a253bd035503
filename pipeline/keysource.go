package pipeline

import (
	"context"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/redact"
)

// KeyFromRequest is for a key function to call, with its context, when it takes its key from a request.
// Such a key may be a credential, so snapshots, events and logs show its fingerprint. The key itself stays as
// it is. The adapters call this wherever they give a key function the request.
func KeyFromRequest(ctx context.Context) {
	if f := From(ctx).frame; f != nil {
		f.root().requestKeys.Add(1)
	}
}

// KeySource calls a strategy's key function, and so learns whether its keys may be shown. Keep one
// with the state that has the keys. The zero KeySource is ready to use, and must not be copied.
type KeySource struct{ fromRequests atomic.Bool }

// Of returns key(ctx), or "" if key is nil.
func (s *KeySource) Of(ctx Context, key func(context.Context) string) string {
	switch {
	case key == nil:
		return ""
	case ctx.frame == nil || s.fromRequests.Load():
		return key(ctx.AsContext())
	}
	text, marked := ctx.callKey(key)
	if marked { // The mark may have been a hedge's, on another goroutine.
		text, marked = ctx.callKey(key)
	}
	if marked {
		s.fromRequests.Store(true)
	}
	return text
}

// callKey also reports whether [KeyFromRequest] was called meanwhile.
func (c Context) callKey(key func(context.Context) string) (text string, marked bool) {
	marks := &c.frame.root().requestKeys
	before := marks.Load()
	text = key(c.AsContext())
	return text, marks.Load() != before
}

// Show returns key as a snapshot or an event may have it: as a fingerprint, once any key of s has come
// from a request. A nil s shows every key.
func (s *KeySource) Show(key string) string {
	if s != nil && s.fromRequests.Load() {
		return redact.Fingerprint(key)
	}
	return key
}
