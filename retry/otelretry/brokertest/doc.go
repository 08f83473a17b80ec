// Package brokertest follows a message's trace through real brokers. It has only tests,
// and is a module of its own so that otelretry's go.mod names no broker.
package brokertest
