package httpretry

import (
	"bytes"
	"io"
	"net/http"
)

// judge returns the failure in a reply, or nil.
func (r *route) judge(reply *http.Response) error {
	switch {
	case r.check != nil:
		return r.askCheck(reply)
	case mayPass(reply):
		return retryable(reply)
	}
	return nil
}

// askCheck leaves the reply as if nobody had read it, or closes it if the check panics.
func (r *route) askCheck(reply *http.Response) error {
	body, returned := &peekedBody{body: reply.Body}, false
	defer func() {
		if reply.Body = body.rewound(); !returned {
			_ = reply.Body.Close()
		}
	}()
	reply.Body = body
	err := r.check(reply)
	returned = true
	if err != nil {
		return &rejection{err}
	}
	return nil
}

// rejection is a check's error for one reply. The check may give the same error for many.
type rejection struct{ error }

func (r *rejection) Unwrap() error { return r.error }

// peekedBody keeps what a check reads.
type peekedBody struct {
	body io.ReadCloser
	seen bytes.Buffer
	end  error // of body, if the check got that far
}

func (b *peekedBody) Read(p []byte) (n int, _ error) {
	if b.end == nil {
		n, b.end = b.body.Read(p)
		b.seen.Write(p[:n])
	}
	return n, b.end
}

func (*peekedBody) Close() error { return nil }

func (b *peekedBody) rewound() io.ReadCloser {
	var rest io.Reader = b.body
	switch {
	case b.body == http.NoBody || b.end == nil && b.seen.Len() == 0:
		return b.body // It keeps its type, which may be that of an upgraded connection.
	case b.end != nil:
		rest = failedReader{b.end}
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&b.seen, rest), b.body}
}
