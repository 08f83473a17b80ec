package httpretry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
)

// retriesOf sends a request that must fail, and returns how often it was retried.
func retriesOf(t *testing.T, rt http.RoundTripper, req *http.Request) (retries int) {
	t.Helper()
	_, _, err := fetch(NewTransport(rt, twice.OnRetry(func(_ context.Context, e retry.Event) {
		// Once in thousands, HTTP/1 reports that it closed the connection, and not why.
		if !errors.Is(e.Err, net.ErrClosed) {
			retries++
		}
	})), req)
	assert.Error(t, err)
	return retries
}

// client returns a changed copy of the transport that trusts s.
func (s *server) client(t *testing.T, change func(*http.Transport)) *http.Transport {
	rt := s.Client().Transport.(*http.Transport).Clone()
	change(rt)
	t.Cleanup(rt.CloseIdleConnections)
	return rt
}

func TestMalformedRequestIsNotRetried(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		for name, spoil := range map[string]func(*http.Request){
			"scheme":      func(r *http.Request) { r.URL.Scheme = "ftp" },
			"no host":     func(r *http.Request) { r.URL.Host = "" },
			"port":        func(r *http.Request) { r.URL.Host = "127.0.0.1:99999" },
			"method":      func(r *http.Request) { r.Header.Set("Idempotency-Key", "k"); r.URL.Scheme, r.Method = "http", "A B" },
			"header":      func(r *http.Request) { r.Header.Set("X", "a\nb") },
			"trailer":     func(r *http.Request) { r.ContentLength, r.Trailer = -1, http.Header{"Content-Length": nil} },
			"long body":   func(r *http.Request) { r.ContentLength = 2 },
			"cancel chan": func(r *http.Request) { r.Cancel = closedChannel() }, //nolint:staticcheck // http.Client still uses it.
			"unreadable body": func(r *http.Request) {
				r.Body, _ = os.Open(t.TempDir())
				r.GetBody = nil
			},
		} {
			req := request(t.Context(), t, "PUT", s.URL, strings.NewReader("payload"))
			spoil(req)
			assert.Zero(t, retriesOf(t, s.Client().Transport, req), name)
		}
	}, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body); <-r.Context().Done() })
}

func closedChannel() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

func TestWhatHTTP2ForbidsIsNotRetried(t *testing.T) {
	s := serve(t, func(s *httptest.Server) {
		s.EnableHTTP2, s.Config.MaxHeaderBytes = true, 1024
		s.StartTLS()
	}, answer(200, ""))
	_, _, err := s.get(t, twice) // The client learns the server's limits.
	require.NoError(t, err)
	for name, value := range map[string]string{"Connection": "odd", "Transfer-Encoding": "gzip", "Upgrade": "odd", "Cookie": mebibyte[:9000]} {
		req := request(t.Context(), t, "GET", s.URL, nil)
		req.Header.Set(name, value)
		assert.Zero(t, retriesOf(t, s.Client().Transport, req), name)
	}
}

func TestOversizedReplyHeaderIsNotRetried(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		strict := &http.Transport{TLSClientConfig: s.Client().Transport.(*http.Transport).TLSClientConfig, ForceAttemptHTTP2: s.EnableHTTP2, MaxResponseHeaderBytes: 1000}
		defer strict.CloseIdleConnections()
		assert.Zero(t, retriesOf(t, strict, request(t.Context(), t, "GET", s.URL, nil)))
	}, func(w http.ResponseWriter, _ *http.Request) {
		for range 20 {
			w.Header().Add("Set-Cookie", mebibyte[:100])
		}
	})
}

func TestRefusedHandshakeIsNotRetried(t *testing.T) {
	refusal := errors.New("not the pinned key")
	for name, configure := range map[string]func(client, server *tls.Config){
		"untrusted certificate": func(c, _ *tls.Config) { c.RootCAs = nil },
		"wrong name":            func(c, _ *tls.Config) { c.ServerName = "other.invalid" },
		"VerifyConnection":      func(c, _ *tls.Config) { c.VerifyConnection = func(tls.ConnectionState) error { return refusal } },
		"no common version":     func(c, s *tls.Config) { c.MinVersion, s.MaxVersion = tls.VersionTLS13, tls.VersionTLS12 },
		"no common protocol":    func(c, s *tls.Config) { c.NextProtos, s.NextProtos = []string{"h2"}, []string{"imap"} },
		"no client certificate": func(_, s *tls.Config) {
			s.ClientAuth, s.MaxVersion = tls.RequireAnyClientCert, tls.VersionTLS12
		},
		"untrusted client certificate": func(c, s *tls.Config) {
			c.Certificates, s.ClientAuth, s.MaxVersion = s.Certificates, tls.RequireAndVerifyClientCert, tls.VersionTLS12
		},
		"GetClientCertificate": func(c, s *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return nil, refusal }
			s.ClientAuth = tls.RequireAnyClientCert
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothProtocols(t, func(t *testing.T, s *server) {
				config := s.TLS.Clone()
				strict := serve(t, func(strict *httptest.Server) {
					strict.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return config, nil }}
					strict.StartTLS()
				}, answer(200, ""))
				rt := s.client(t, func(rt *http.Transport) { configure(rt.TLSClientConfig, config) })
				assert.Zero(t, retriesOf(t, rt, request(t.Context(), t, "GET", strict.URL, nil)))
			}, answer(200, ""))
		})
	}
}

func TestConcurrentRefusalsAreEachKnownAndTracedOnce(t *testing.T) {
	const requests = 16
	s := serve(t, (*httptest.Server).StartTLS, answer(200, ""))
	var handshakes atomic.Int32
	rt := NewTransport(s.client(t, func(rt *http.Transport) {
		rt.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { return fmt.Errorf("refusal %d", handshakes.Add(1)) }
	}), twice)
	var group sync.WaitGroup
	for i := range requests {
		group.Go(func() {
			var traced atomic.Int32
			ctx := t.Context()
			if i%2 == 1 {
				ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{TLSHandshakeStart: func() { traced.Add(1) }})
			}
			_, _, err := fetch(rt, request(ctx, t, "GET", s.URL, nil))
			assert.ErrorContains(t, err, "refusal")
			assert.EqualValues(t, i%2, traced.Load())
		})
	}
	group.Wait()
	assert.EqualValues(t, requests, handshakes.Load())
}

func TestCertificateRefusedAfterTheHandshakeIsNotRetried(t *testing.T) {
	// Under TLS 1.3 the refusal races the server's reset, which looks like any other.
	s := serve(t, func(s *httptest.Server) {
		s.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		s.StartTLS()
	}, answer(200, ""))
	_, _, err := s.get(t, retry.MaxRetries(50).WithBackoff(noDelay))
	assert.ErrorContains(t, err, "certificate required")
	assert.NotErrorIs(t, err, retry.ErrExhausted)
}

func TestTLSToAPlainServerIsNotRetried(t *testing.T) {
	plain := serve(t, (*httptest.Server).Start, answer(200, ""))
	assert.Zero(t, retriesOf(t, plain.Client().Transport, request(t.Context(), t, "GET", "https"+strings.TrimPrefix(plain.URL, "http"), nil)))
}

// listen has talk serve each connection.
func listen(t *testing.T, talk func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				talk(conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

// script answers each thing that it reads with the next of lines.
func script(t *testing.T, lines ...string) (address string) {
	return listen(t, func(conn net.Conn) {
		for _, line := range lines {
			_, _ = conn.Read(make([]byte, 1<<16))
			_, _ = io.WriteString(conn, line)
		}
	})
}

func TestInterruptedHandshakeIsRetried(t *testing.T) {
	const internalError = "\x15\x03\x03\x00\x02\x02\x50"
	for _, lines := range [][]string{nil, {""}, {"\x16\x03"}, {internalError}} {
		req := request(t.Context(), t, "POST", "https://"+script(t, lines...), nil)
		assert.Equal(t, 2, retriesOf(t, new(http.Transport), req), "%q", lines)
	}
}

func TestProxyIsAskedAgainOnlyIfItMayRelent(t *testing.T) {
	status := func(line string) []string { return []string{fmt.Sprintf("HTTP/1.1 %s\r\n\r\n", line)} }
	socks := func(code string) []string {
		return []string{"\x05\x00", "\x05" + code + "\x00\x01\x00\x00\x00\x00\x00\x00"}
	}
	for _, c := range []struct {
		scheme  string
		lines   []string
		retries int
	}{
		{"http", status("407 Proxy Authentication Required"), 0},
		{"http", status("407 Proxy authentication required (ask the office)"), 0},
		{"http", status("401 Unauthorized"), 0},
		{"http", status("403 Forbidden"), 0},
		{"http", status("405 Method Not Allowed"), 0},
		{"http", status("429 Too Many Requests"), 2},
		{"http", status("502 Bad Gateway"), 2},
		{"socks5", []string{"\x05\xff"}, 0},
		{"socks5", []string{"\x05\x02", "\x01\x01"}, 0},
		{"socks5", socks("\x02"), 0}, // not allowed
		{"socks5", socks("\x05"), 2}, // connection refused
	} {
		address := script(t, c.lines...)
		rt := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: c.scheme, Host: address, User: url.UserPassword("user", "wrong")})}
		assert.Equal(t, c.retries, retriesOf(t, rt, request(t.Context(), t, "GET", "https://"+address, nil)), "%q", c.lines)
	}
}
