package httpretry

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
)

// effect is what a request does to its server, and so what a second copy of it would do.
type effect uint8

const (
	read            effect = iota // changes nothing
	idempotentWrite               // a second copy changes nothing more, but may be refused
	keyedWrite                    // a second copy gets the first one's result, or 409 until there is one
	plainWrite                    // a second copy would be carried out too
)

func effectOf(req *http.Request) effect {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return read
	}
	switch {
	case hasKey(req.Header, "Idempotency-Key") || hasKey(req.Header, "X-Idempotency-Key"):
		return keyedWrite
	case req.Method == http.MethodPut || req.Method == http.MethodDelete:
		return idempotentWrite
	}
	return plainWrite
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
	case conn.got.Load() > 0:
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
