// Package rebound is the root of a library of typed reactive streams, built around retry.
//
// With Go 1.27, it has the type Stream, whose methods are the operators. A pipeline then
// reads from left to right:
//
//	numbers, err := rebound.From(lines).Retry(policy).TryMap(strconv.Atoi).Take(10).ToSlice(ctx)
//
// The other packages need only Go 1.26, and none of them imports this one.
//
// To retry a call, start with [github.com/rebound-go/rebound/retry]. Its policies also
// retry streams and single items, and have breakers, limiters, budgets and hedging.
// These packages go with it:
//
//   - [github.com/rebound-go/rebound/backoff] computes the delays.
//   - [github.com/rebound-go/rebound/retry/httpretry] retries for an HTTP client.
//   - [github.com/rebound-go/rebound/retry/consumer] consumes from any message broker, at
//     least once. The modules natsretry and kafkaretry are built on it.
//   - [github.com/rebound-go/rebound/retry/rxretry] retries an RxGo chain.
//   - The module otelretry reports to OpenTelemetry.
//
// To build a stream, start with [github.com/rebound-go/rebound/observable], which has the
// sources, the consumers, and the contract that every stream keeps.
// [github.com/rebound-go/rebound/operators] transforms streams.
//
// [github.com/rebound-go/rebound/testutil] runs all of this on a virtual clock.
//
// The manual is in the repository, and begins with README.md.
package rebound

//go:generate go run ./internal/chaingen
