package httpretry

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
)

func fileOf(t *testing.T, content string) *os.File {
	path := filepath.Join(t.TempDir(), "upload")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	return file
}

func echo(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer(code, string(body))(w, r)
	}
}

func TestFileIsSentAgainFromWhereItStood(t *testing.T) {
	t.Parallel()
	// The second reply comes while the file is still being read for it.
	bothProtocols(t, func(t *testing.T, s *server) {
		file := fileOf(t, "skipped"+mebibyte)
		_, err := file.Seek(int64(len("skipped")), io.SeekStart)
		require.NoError(t, err)
		rt := NewTransport(s.Client().Transport, retry.MaxRetries(5).WithBackoff(noDelay))
		code, body, err := fetch(rt, request(t.Context(), t, "PUT", s.URL, file))
		require.NoError(t, err)
		assert.Equal(t, 200, code)
		assert.True(t, body == mebibyte, "got %d bytes", len(body))
		assert.Eventually(t, func() bool {
			_, err := file.Stat()
			return errors.Is(err, os.ErrClosed)
		}, 30*time.Second, time.Millisecond)
	}, echo(503), answer(503, ""), echo(200))
}

func TestFileThatCannotSeekIsSentOnce(t *testing.T) {
	s := serve(t, (*httptest.Server).Start, echo(503))
	r, w, err := os.Pipe()
	require.NoError(t, err)
	_, _ = w.WriteString("once")
	require.NoError(t, w.Close())
	code, body, err := fetch(NewTransport(s.Client().Transport, twice), request(t.Context(), t, "PUT", s.URL, r))
	require.NoError(t, err)
	assert.Equal(t, [3]any{503, "once", int32(1)}, [3]any{code, body, s.calls.Load()})
}

// stream returns a body that can be read only once, and not after Close.
func stream(content string) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, content)
		_ = w.Close()
	}()
	return r
}

func TestStreamThatWasRefusedUnreadIsSentAgain(t *testing.T) {
	bothProtocols(t, func(t *testing.T, s *server) {
		s.Client().Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
		patient := s.Client().Transport.(*http.Transport).Clone()
		defer patient.CloseIdleConnections()
		req := request(t.Context(), t, "PUT", s.URL, stream("payload"))
		req.Header.Set("Expect", "100-continue")
		code, body, err := fetch(NewTransport(patient, twice), req)
		require.NoError(t, err)
		assert.Equal(t, [2]any{200, "payload"}, [2]any{code, body})
	}, answer(503, ""), echo(200))
}

func TestStreamThatIsReadAfterItsRefusalLeavesThatReply(t *testing.T) {
	var lent io.Reader
	req := request(t.Context(), t, "PUT", nowhere, strings.NewReader("payload"))
	req.GetBody = nil
	req.Header.Set("Expect", "100-continue")
	refuse := base(func(r *http.Request) (*http.Response, error) {
		assert.Nil(t, lent, "half a body is sent")
		lent = r.Body
		return unavailable(io.NopCloser(io.MultiReader(readFunc(func(p []byte) (int, error) {
			_, _ = lent.Read(p[:1])
			return 0, io.EOF
		}), strings.NewReader("busy"))))
	})
	code, body, err := fetch(NewTransport(refuse, twice), req)
	require.NoError(t, err)
	assert.Equal(t, [2]any{503, "busy"}, [2]any{code, body})
}

func TestBodyIsReadableAfterTheBaseHasClosedItUnread(t *testing.T) {
	// HTTP/2 does this when the connection that it chose gets a GOAWAY.
	body := &countedBody{Reader: strings.NewReader("payload")}
	_, got, err := fetch(NewTransport(base(func(r *http.Request) (*http.Response, error) {
		_ = r.Body.Close()
		content, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		return reply(200, string(content))
	}), retry.MaxRetries(0)), request(t.Context(), t, "POST", nowhere, body))
	require.NoError(t, err)
	assert.Equal(t, "payload", got)
	assert.Equal(t, 1, body.closes)
}

func TestStreamedPostSurvivesGoAway(t *testing.T) {
	t.Parallel()
	s := serve(t, func(s *httptest.Server) {
		s.EnableHTTP2 = true
		s.StartTLS()
	}, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
	}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
	}, echo(200))
	_, _, err := s.get(t, twice)
	require.NoError(t, err)

	// The server closes the connection just after the POST has chosen it.
	closeConnection := sync.OnceFunc(func() {
		_, _, err := s.get(t, twice)
		assert.NoError(t, err)
		assert.Eventually(t, func() bool { return s.closed.Load() == 1 }, 30*time.Second, time.Millisecond)
	})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { closeConnection() }})
	_, body, err := fetch(NewTransport(s.Client().Transport, twice), request(ctx, t, "POST", s.URL, stream("payload")))
	require.NoError(t, err)
	assert.Equal(t, "payload", body)
	assert.EqualValues(t, 3, s.calls.Load())
}
