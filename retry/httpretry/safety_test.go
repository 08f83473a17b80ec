package httpretry

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

// answerHTTP2 sends frame when a request's headers have come, and then hangs up.
func answerHTTP2(conn net.Conn, frame string) {
	const preface, headersFrame, noSettings = 24, 1, "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	_, _ = io.CopyN(io.Discard, conn, preface)
	_, _ = io.WriteString(conn, noSettings)
	for head := make([]byte, 9); head[3] != headersFrame; {
		if _, err := io.ReadFull(conn, head); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, int64(head[1])<<8|int64(head[2]))
	}
	_, _ = io.WriteString(conn, frame)
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn) // Closing with data unread would reset the connection.
}

func TestPostIsRepeatedOnlyIfHTTP2SaysThatItWasNotProcessed(t *testing.T) {
	reset := func(code string) string { return "\x00\x00\x04\x03\x00\x00\x00\x00\x01\x00\x00\x00" + code }
	goAway := func(last string) string {
		return "\x00\x00\x08\x07\x00\x00\x00\x00\x00\x00\x00\x00" + last + "\x00\x00\x00\x00"
	}
	for name, c := range map[string]struct {
		frame   string
		retries int
	}{
		"refused stream":           {reset("\x07"), 2},
		"internal error":           {reset("\x02"), 0},
		"protocol error":           {reset("\x01"), 0},
		"GOAWAY before the stream": {goAway("\x00"), 2},
		"GOAWAY after the stream":  {goAway("\x01"), 0},
	} {
		address := listen(t, func(conn net.Conn) { answerHTTP2(conn, c.frame) })
		rt := &http.Transport{Protocols: new(http.Protocols), DisableKeepAlives: true}
		rt.Protocols.SetUnencryptedHTTP2(true)
		req := request(t.Context(), t, "POST", "http://"+address, fileOf(t, "payload"))
		assert.Equal(t, c.retries, retriesOf(t, rt, req), name)
	}
}
