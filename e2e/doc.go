// Package e2e holds the tests of nilas as a whole that need nothing but Go.
package e2e
