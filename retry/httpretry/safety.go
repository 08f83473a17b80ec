package httpretry

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
)

// isIdempotent reports whether the server may get req twice without harm.
func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return hasKey(req.Header, "Idempotency-Key") || hasKey(req.Header, "X-Idempotency-Key")
}

// hasKey refuses a blank key, by which no server can know a repeat. An entry with
// no values is different: net/http takes it as a promise, and does not send it.
func hasKey(header http.Header, name string) bool {
	values, present := header[name]
	return present && !slices.ContainsFunc(values, func(key string) bool { return strings.Trim(key, " \t\"") == "" })
}

// unprocessedTexts are the errors in which net/http knows that the server did not
// act on the request. It gives them no type.
var unprocessedTexts = []string{
	"net/http: cannot rewind body after connection loss",
	"http2: client conn not usable",
	"http2: client conn could not be established",
	"http2: Transport received Server's graceful shutdown GOAWAY",
	"; REFUSED_STREAM",
}

// mayHaveArrived is true of a request that failed with err, unless there is proof
// to the contrary. A base transport that reports no trace can give that only in
// its error.
func mayHaveArrived(err error, conn *connectionWatch) bool {
	switch {
	case conn.got.Load():
		return !mentions(err, unprocessedTexts)
	case conn.sought.Load():
		return false
	}
	_, unresolved := errors.AsType[*net.DNSError](err)
	op, ok := errors.AsType[*net.OpError](err)
	return !unresolved && (!ok || op.Op != "dial")
}

func mentions(err error, texts []string) bool {
	message := err.Error()
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}
