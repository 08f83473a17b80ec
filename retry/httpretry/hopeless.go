package httpretry

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
)

// hopelessTexts are errors to which the standard library gives no type.
var hopelessTexts = []string{
	// The request is malformed, or its sender has withdrawn it.
	"unsupported protocol scheme",
	"http: no Host in request URL",
	"http: nil Request.",
	"http: ContentLength=",
	"http: Request.ContentLength=",
	"http: invalid Host header",
	"invalid Trailer key",
	"net/http: invalid ",
	"net/http: can't write control character",
	"net/http: extended connect not supported",
	"net/http: request canceled",
	"http2: invalid Host header",
	"http2: invalid Connection request header",
	"http2: invalid Transfer-Encoding request header",
	"http2: invalid Upgrade request header",
	"http2: invalid HTTP ",
	"http2: invalid request :path",
	"http2: invalid :protocol",
	"http2: request body larger than specified content length",
	"http2: unsupported scheme",
	"http2: unencrypted HTTP/2 not enabled",
	"idna: ",

	// The headers pass the receiver's limit.
	"header list larger than",
	"net/http: server response headers exceeded",

	// One side refuses the other's certificate or settings.
	"x509: ",
	"remote error: tls: access denied",
	"remote error: tls: bad certificate",
	"remote error: tls: certificate required",
	"remote error: tls: error decrypting message",
	"remote error: tls: expired certificate",
	"remote error: tls: handshake failure",
	"remote error: tls: insufficient security level",
	"remote error: tls: no application protocol",
	"remote error: tls: protocol version not supported",
	"remote error: tls: revoked certificate",
	"remote error: tls: unknown certificate",
	"remote error: tls: unrecognized name",
	"remote error: tls: unsupported certificate",

	// A SOCKS proxy refuses the credentials or the destination.
	"no acceptable authentication methods",
	"unsupported authentication method",
	"invalid username/password",
	"username/password authentication failed",
	"connection not allowed by ruleset",
}

// isHopeless reports whether the same request would fail in the same way.
func isHopeless(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badAddress := errors.AsType[*net.AddrError](err)
	return untrusted || notTLS || badAddress || errors.Is(err, http.ErrSchemeMismatch) ||
		mentions(err, hopelessTexts) || isRefusedTunnel(err)
}

// isRefusedTunnel reports whether a proxy answered CONNECT with a lasting 4xx.
// Of that reply, net/http keeps only the reason phrase.
func isRefusedTunnel(err error) bool {
	phrase := strings.ToLower(err.Error())
	for code := 400; code < 500; code++ {
		if phrase != "" && strings.EqualFold(phrase, http.StatusText(code)) {
			return !isPassingStatus(code)
		}
	}
	return strings.Contains(phrase, "proxy authentication required")
}

// isInterruption reports whether the network or the clock ended a TLS handshake.
func isInterruption(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, io.ErrClosedPipe) || errors.Is(err, context.Canceled)
}
