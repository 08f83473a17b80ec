package httpretry

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
)

func isRepeatable(req *http.Request) bool {
	if hasBody(req) && req.GetBody == nil {
		return false
	}
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	_, keyed := req.Header["Idempotency-Key"]
	_, xKeyed := req.Header["X-Idempotency-Key"]
	return keyed || xKeyed
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// hopelessTexts are errors that net/http and crypto/tls give no type.
var hopelessTexts = []string{
	"unsupported protocol scheme",
	"http: no Host in request URL",
	"http: nil Request.",
	"http: ContentLength=",
	"net/http: invalid ",
	"net/http: can't write control character",
	"remote error: tls: bad certificate",
	"remote error: tls: certificate required",
	"remote error: tls: expired certificate",
	"remote error: tls: revoked certificate",
	"remote error: tls: unknown certificate",
	"remote error: tls: handshake failure",
	"remote error: tls: protocol version not supported",
}

// isHopeless reports whether the same request would fail in the same way.
func isHopeless(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badAddress := errors.AsType[*net.AddrError](err)
	text := err.Error()
	return untrusted || notTLS || badAddress || errors.Is(err, http.ErrSchemeMismatch) ||
		slices.ContainsFunc(hopelessTexts, func(hopeless string) bool { return strings.Contains(text, hopeless) })
}

// connectionWatch finds out whether an attempt got as far as a connection.
type connectionWatch struct{ sought, got atomic.Bool }

func (w *connectionWatch) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{
		GetConn: func(string) { w.sought.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { w.got.Store(true) },
	}
}

// mayHaveSent is true unless there is proof to the contrary. A base transport
// that reports no trace can give that only in its error.
func (w *connectionWatch) mayHaveSent(err error) bool {
	if w.sought.Load() || w.got.Load() {
		return w.got.Load()
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	op, ok := errors.AsType[*net.OpError](err)
	return !unresolved && (!ok || op.Op != "dial")
}
