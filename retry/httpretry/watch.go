package httpretry

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync/atomic"
)

// connectionWatch finds out how far one request got toward a connection.
type connectionWatch struct {
	trace       httptrace.ClientTrace
	sought, got atomic.Bool
	refused     atomic.Bool // the TLS handshake, by either side
}

// attach returns the context for the request. Whether that got a connection
// matters only if it is not idempotent.
func (w *connectionWatch) attach(ctx context.Context, idempotent bool) context.Context {
	w.trace.TLSHandshakeDone = func(_ tls.ConnectionState, err error) {
		w.refused.Store(err != nil && !isInterruption(err))
	}
	if !idempotent {
		w.trace.GetConn = func(string) { w.sought.Store(true) }
		w.trace.GotConn = func(httptrace.GotConnInfo) { w.got.Store(true) }
	}
	return httptrace.WithClientTrace(ctx, &w.trace)
}
