package retry_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

var errWithToken = &url.Error{Op: "Post", URL: `https://user:secret@pay.example:8443/secret/"?token=secret#secret`, Err: errFlaky}

func TestErrorTextShowsOnlyAURLsSchemeAndHost(t *testing.T) {
	const want = `Post "https://pay.example:8443": flaky`
	for text, err := range map[string]error{
		want:                     errWithToken,
		"charging: " + want:      fmt.Errorf("charging: %w", retry.Permanent(errWithToken)),
		"flattened: " + want:     errors.New("flattened: " + errWithToken.Error()),
		"fatal\n" + want:         errors.Join(errFatal, errWithToken),
		"panic: " + want:         &observable.PanicError{Value: errWithToken},
		`Get "…": flaky`:         &url.Error{Op: "Get", URL: "pay.example/?token=secret", Err: errFlaky},
		`parse "…": flaky`:       &url.Error{Op: "parse", URL: "https://pay.example/%secret", Err: errFlaky},
		`Get "order 7": missing`: errors.New(`Get "order 7": missing`),
		`failed to parse Location header "…": parse "…": bad`: errors.New(`failed to parse Location header "/%.pdf?secret": parse "/%.pdf?secret": bad`),
		"<nil>": (*url.Error)(nil),
	} {
		assert.Equal(t, text, retry.ErrorText(err))
	}
}

func TestNoLogLineOrDeadLetterHasAURLsSecret(t *testing.T) {
	everyEntry(t, func(r *rig) {
		var out bytes.Buffer
		logger := slog.New(slog.NewJSONHandler(&out, nil))
		_, err := r.run(every(s, 1).WithLogger(logger), fail(errWithToken))
		logger.Info("done", "err", err, "letter", consumer.NewDeadLetter(r.ctx, consumer.Origin{}, err).Headers())
		assert.Equal(r, 4, bytes.Count(out.Bytes(), []byte("pay.example")))
		assert.NotContains(r, out.String(), "secret")
	})
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var out bytes.Buffer
		p := retry.Policy{}.WithBreaker(retry.NewBreaker(retry.BreakerOptions{})).WithLogger(slog.New(slog.NewJSONHandler(&out, nil)))
		for range 10 {
			_, _ = retry.Do(h.Context(), p, fail(errWithToken))
		}
		assert.Contains(t, out.String(), "the breaker has opened")
		assert.NotContains(t, out.String(), "secret")
	})
}
