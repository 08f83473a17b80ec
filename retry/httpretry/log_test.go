package httpretry

import (
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/testutil"
)

func TestLogNamesTheMethodAndHostAndNoSecret(t *testing.T) {
	for name, failing := range map[string]base{
		"a reply": func(*http.Request) (*http.Response, error) { return reply(503, "secret") },
		"a base that quotes the URL": func(r *http.Request) (*http.Response, error) {
			return nil, &url.Error{Op: "Get", URL: r.URL.String(), Err: io.EOF}
		},
	} {
		for method, want := range map[string]string{"PUT": "PUT", "": "GET"} {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				var log strings.Builder
				req := request(h.Context(), t, method, "http://secret:secret@127.0.0.1:81/secret?token=secret#secret", nil)
				req.Method = method
				_, _, _ = fetch(NewTransport(failing, twice.WithMaxRetries(1).WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), req)
				subject := " .* method=" + want + " host=127.0.0.1:81\n"
				assert.Regexp(t, "^.* msg=retrying"+subject+`.* msg="giving up"`+subject+"$", log.String(), name)
				assert.NotContains(t, log.String(), "secret", name)
			})
		}
	}
}

func TestRequestWithoutAURLIsLogged(t *testing.T) {
	var log strings.Builder
	rt := NewTransport(new(http.Transport), twice.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	_, err := rt.RoundTrip(new(http.Request)) //nolint:bodyclose // There is no reply.
	require.EqualError(t, err, "http: nil Request.URL")
	assert.Contains(t, log.String(), `method=GET host=""`)
}
