package httpretry

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
)

const keptRefusals = 64

// handshakeWatch learns which errors are refusals of a TLS handshake. Nothing else
// tells them apart, since the callbacks of a tls.Config return what they like. One
// watch serves all requests, which spares most of them a trace of their own.
type handshakeWatch struct {
	shared httptrace.ClientTrace

	mu       sync.Mutex
	refusals []string // the latest texts, each once
}

func newHandshakeWatch() *handshakeWatch {
	w := new(handshakeWatch)
	w.shared.TLSHandshakeDone = w.note
	return w
}

func (w *handshakeWatch) note(_ tls.ConnectionState, err error) {
	if err == nil || isInterruption(err) {
		return
	}
	text := err.Error()
	w.mu.Lock()
	defer w.mu.Unlock()
	others := slices.DeleteFunc(w.refusals, func(known string) bool { return known == text })
	w.refusals = slices.Insert(others[:min(len(others), keptRefusals-1)], 0, text)
}

func (w *handshakeWatch) isRefusal(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; err != nil; err = errors.Unwrap(err) {
		if slices.Contains(w.refusals, err.Error()) {
			return true
		}
	}
	return false
}

// trace returns the trace that shows w the handshakes of a request under ctx.
func (w *handshakeWatch) trace(ctx context.Context) *httptrace.ClientTrace {
	if httptrace.ContextClientTrace(ctx) != nil { // WithClientTrace would add its hooks to ours.
		return new(w.shared)
	}
	return &w.shared
}

// connectionWatch finds out whether one request got as far as a connection, and how
// often: when a connection breaks, net/http may send the request again by itself.
type connectionWatch struct {
	sought atomic.Bool
	got    atomic.Int32
}

// addTo returns a copy of trace that also reports to w.
func (w *connectionWatch) addTo(trace httptrace.ClientTrace) *httptrace.ClientTrace {
	trace.GetConn = func(string) { w.sought.Store(true) }
	trace.GotConn = func(httptrace.GotConnInfo) { w.got.Add(1) }
	return &trace
}
