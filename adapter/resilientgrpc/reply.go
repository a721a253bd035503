package resilientgrpc

import (
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// isPointer reports whether reply is of a kind that newReply can make.
func isPointer(reply any) bool {
	v := reflect.ValueOf(reply)
	return v.Kind() == reflect.Pointer && !v.IsNil()
}

// newReply returns an empty message of reply's type.
func newReply(reply any) any {
	if m, ok := reply.(proto.Message); ok {
		return m.ProtoReflect().New().Interface()
	}
	return reflect.New(reflect.TypeOf(reply).Elem()).Interface()
}

// snapshot copies a request that is sent after its caller has moved on.
func snapshot(request any) any {
	switch m := request.(type) {
	case proto.Message:
		return proto.Clone(m)
	case *grpc.PreparedMsg:
		return new(*m) // Encode replaces the buffers, and never writes to them.
	}
	return request
}

// setReply copies src, which may come from a fallback, to dst. Nil empties dst.
func setReply(dst, src any) error {
	if src == nil && isPointer(dst) {
		src = newReply(dst)
	}
	if !isPointer(dst) || !isPointer(src) || !sameType(dst, src) {
		return status.Errorf(codes.Internal, "resilientgrpc: the pipeline returned a %T for a reply of type %T", src, dst)
	}
	if dst == src {
		return nil
	}
	if m, ok := dst.(proto.Message); ok {
		proto.Reset(m)
		proto.Merge(m, src.(proto.Message))
	} else {
		reflect.ValueOf(dst).Elem().Set(reflect.ValueOf(src).Elem())
	}
	return nil
}

func sameType(a, b any) bool {
	if reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false
	}
	m, ok := a.(proto.Message) // dynamic messages share one Go type
	return !ok || m.ProtoReflect().Descriptor() == b.(proto.Message).ProtoReflect().Descriptor()
}
