// Package interop tests nilas against real engines and servers:
//
//	go test -tags interop -timeout 30m ./interop
//
// It installs pinned versions of them into a cache, and runs them on loopback.
// A part that cannot be installed or started is a failure.
package interop
