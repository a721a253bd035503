package route

import (
	"slices"
	"strings"
)

// isCredential goes by how a header's name ends, since each provider names its own. The manual
// lists these words. In doubt it says yes, as a missing header is seen and a leaked one is not.
func isCredential(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	endsIn := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(name, s) })
	}
	return endsIn(
		"auth", "authentication", "authorization", "cookie", "cookie2", "credential", "credentials", "jwt", "assertion",
		"key", "password", "secret", "session", "session-id", "signature", "token",
	) && !endsIn(
		"proxy-authorization", "idempotency-key", "websocket-key", "partition-key", "partitionkey", "routing-key", "cache-key",
		"page-token", "next-token", "continuation-token", "idempotency-token", "lock-token",
	)
}
