package label

import "strings"

// IsStatus reports whether name is an HTTP status that tells of an error, or the name of a
// gRPC code that does. There are only so many, so no limit need drop them.
func IsStatus(name string) bool {
	switch name {
	case "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED",
		"RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE",
		"DATA_LOSS", "UNAUTHENTICATED":
		return true
	}
	return len(name) == 3 && (name[0] == '4' || name[0] == '5') && strings.Trim(name, "0123456789") == ""
}
