package httpretry

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
)

var mebibyte = strings.Repeat("0123456789abcdef", 1<<16)

type server struct {
	*httptest.Server
	calls, opened, closed atomic.Int32
}

// serve answers call n with handlers[n-1]; the last one repeats.
func serve(t *testing.T, configure func(*httptest.Server), handlers ...http.HandlerFunc) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(s.calls.Add(1)), len(handlers))-1](w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if counter := map[http.ConnState]*atomic.Int32{http.StateNew: &s.opened, http.StateClosed: &s.closed}[state]; counter != nil {
			counter.Add(1)
		}
	}
	configure(s.Server)
	t.Cleanup(s.Close)
	return s
}

func bothProtocols(t *testing.T, test func(*testing.T, *server), handlers ...http.HandlerFunc) {
	for major := 1; major <= 2; major++ {
		t.Run(fmt.Sprint("HTTP/", major), func(t *testing.T) {
			checked := func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, major, r.ProtoMajor)
				handlers[0](w, r)
			}
			test(t, serve(t, func(s *httptest.Server) {
				s.EnableHTTP2 = major == 2
				s.StartTLS()
			}, append([]http.HandlerFunc{checked}, handlers[1:]...)...))
		})
	}
}

func (s *server) get(t *testing.T, p retry.Policy) (int, string, error) {
	return fetch(NewTransport(s.Client().Transport, p), request(t.Context(), t, "GET", s.URL, nil))
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
		_ = http.NewResponseController(w).Flush()
	}
}

func TestBodyIsSentAgainOverOneConnection(t *testing.T) {
	for _, payload := range []string{mebibyte[:825], mebibyte} {
		expect := func(code int) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.True(t, string(body) == payload, "got %d bytes", len(body))
				answer(code, mebibyte[:30_000])(w, r)
			}
		}
		bothProtocols(t, func(t *testing.T, s *server) {
			rt := NewTransport(s.Client().Transport, twice)
			code, _, err := fetch(rt, request(t.Context(), t, "PUT", s.URL, strings.NewReader(payload)))
			require.NoError(t, err)
			assert.Equal(t, [3]int32{200, 3, 1}, [3]int32{int32(code), s.calls.Load(), s.opened.Load()})
			require.Eventually(t, func() bool {
				(&http.Client{Transport: rt}).CloseIdleConnections()
				return s.closed.Load() == 1
			}, 30*time.Second, time.Millisecond)
		}, expect(503), expect(503), expect(200))
	}
}

func TestFinalBodyIsReadableUnderAnAttemptTimeout(t *testing.T) {
	for _, status := range []int{200, 503} {
		bothProtocols(t, func(t *testing.T, s *server) {
			for range 10 {
				code, body, err := s.get(t, twice.WithAttemptTimeout(time.Minute))
				require.NoError(t, err)
				assert.Equal(t, [2]int{status, len(mebibyte)}, [2]int{code, len(body)})
			}
		}, answer(status, mebibyte))
	}
}

func TestBrokenAndEndlessRepliesAreRetried(t *testing.T) {
	t.Parallel()
	reset := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	resetInBody := func(w http.ResponseWriter, r *http.Request) { answer(503, "half")(w, r); reset(w, r) }
	stall := func(w http.ResponseWriter, r *http.Request) { answer(503, "half")(w, r); <-r.Context().Done() }
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	flood := func(w http.ResponseWriter, r *http.Request) {
		for w.WriteHeader(http.StatusServiceUnavailable); r.Context().Err() == nil; {
			_, _ = io.WriteString(w, mebibyte)
		}
	}
	bothProtocols(t, func(t *testing.T, s *server) {
		_, body, err := s.get(t, retry.MaxRetries(9).WithBackoff(noDelay).WithAttemptTimeout(500*time.Millisecond))
		require.NoError(t, err)
		assert.Equal(t, "fine", body)
	}, reset, resetInBody, stall, flood, hang, answer(200, "fine"))
}

func TestResetInTheFinalBodyIsTheReadersError(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		_, _, err := s.get(t, twice)
		assert.Error(t, err)
		assert.EqualValues(t, 1, s.calls.Load())
	}, func(w http.ResponseWriter, r *http.Request) { answer(200, mebibyte)(w, r); panic(http.ErrAbortHandler) })
}

func TestPostIsRetriedOnlyWithoutAConnection(t *testing.T) {
	s := serve(t, (*httptest.Server).Start, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	post := func() int {
		return retriesOf(t, nil, request(t.Context(), t, "POST", s.URL, io.NopCloser(strings.NewReader("x"))))
	}
	assert.Zero(t, post())
	s.Close()
	assert.Equal(t, 2, post())
}

func TestUpgradedConnectionCanBeWritten(t *testing.T) {
	s := serve(t, (*httptest.Server).Start, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.CopyN(conn, conn, 4)
			_ = conn.Close()
		}
	})
	resp, err := NewTransport(nil, twice).RoundTrip(request(t.Context(), t, "GET", s.URL, nil))
	require.NoError(t, err)
	_, err = io.WriteString(resp.Body.(io.Writer), "ping")
	require.NoError(t, err)
	echo, _ := io.ReadAll(resp.Body)
	assert.Equal(t, "ping", string(echo))
	assert.NoError(t, resp.Body.Close())
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func TestTrailerFilledInByTheBodyIsSent(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		trailer := http.Header{"Sum": nil}
		req := request(t.Context(), t, "POST", s.URL, io.MultiReader(strings.NewReader("x"), readFunc(func([]byte) (int, error) {
			trailer.Set("Sum", "42")
			return 0, io.EOF
		})))
		req.Trailer = trailer
		_, body, err := fetch(NewTransport(s.Client().Transport, twice), req)
		require.NoError(t, err)
		assert.Equal(t, "42", body)
	}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answer(200, r.Trailer.Get("Sum"))(w, r)
	})
}

func TestHalfClosedUpgradeBehindAProxyGetsItsAnswer(t *testing.T) {
	backend := serve(t, (*httptest.Server).Start, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n")
			question, _ := io.ReadAll(conn)
			_, _ = io.WriteString(conn, strings.ToUpper(string(question)))
			_ = conn.Close()
		}
	})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.Listener.Addr().String()})
	proxy.Transport = NewTransport(backend.Client().Transport, twice.WithAttemptTimeout(time.Minute))
	front := serve(t, (*httptest.Server).Start, proxy.ServeHTTP)

	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: front\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n")
	incoming := bufio.NewReader(conn)
	resp, err := http.ReadResponse(incoming, nil)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	_, _ = io.WriteString(conn, "ping")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	shouted, _ := io.ReadAll(incoming)
	assert.Equal(t, "PING", string(shouted))
}

func TestTimeoutIsTheSameErrorOnBothProtocols(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		_, _, err := s.get(t, twice) // so that the timeouts below find a connection
		require.NoError(t, err)
		for _, method := range []string{"GET", "POST"} {
			rt := NewTransport(s.Client().Transport, retry.MaxRetries(0).WithAttemptTimeout(20*time.Millisecond))
			_, _, err := fetch(rt, request(t.Context(), t, method, s.URL, nil))
			assert.ErrorIs(t, err, context.DeadlineExceeded, method)
			assert.NotErrorIs(t, err, context.Canceled, method)
			assert.True(t, err.(*url.Error).Timeout(), method) //nolint:errorlint // A client returns nothing else.
		}
	}, answer(200, ""), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
}
