// Package simulation runs nilas's real packages together under a fake clock,
// while storage and the catalog misbehave, and judges every snapshot by a model.
//
//	go test ./simulation                      a quick share
//	go test ./simulation -long -timeout 0     10,000 histories
//	go test ./simulation -run Histories -seed 42 -v    one of them again, with its log
//
// There is no scheduler but the clock. What becomes of a call, and how long that
// takes, is a hash of the seed, the caller, the kind of call and the time. So the
// order in which goroutines happen to run within one instant decides nothing.
package simulation
