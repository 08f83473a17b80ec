package natsretry_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

// sendAsAnotherClient publishes header lines that nats.go would refuse.
func (r *rig) sendAsAnotherClient(payload string, lines ...string) {
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", r.js.Conn().ConnectedAddr())
	require.NoError(r.t, err)
	defer func() { _ = conn.Close() }()
	header := "NATS/1.0\r\n" + strings.Join(lines, "\r\n") + "\r\n\r\n"
	_, err = fmt.Fprintf(conn, "CONNECT {\"headers\":true}\r\nHPUB in %d %d\r\n%s%s\r\n", len(header), len(header+payload), header, payload)
	require.NoError(r.t, err)
	r.awaitCount("IN", 1)
}

func TestHeaderThatTheClientCannotSendIsParkedStoredAndReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	const poser = "Rebound-Original-Escaped-app%2Fversion"
	r.sendAsAnotherClient("x", "app/version: 1", "app/version: 2", `"(),;<=>?@[\]{}%+: odd`, "größe in cm: 3", "Nats-a/b: 4", "50%: 5")
	header := nats.Header{"app/version": {"1", "2"}, `"(),;<=>?@[\]{}%+`: {"odd"}, "größe in cm": {"3"}, "Nats-a/b": {"4"}, "50%": {"5"}}
	r.send(&nats.Msg{Subject: "in", Data: []byte("y"), Header: nats.Header{poser: {"mine"}}})
	want := map[string]nats.Header{"x": header, "y": {poser: {"mine"}}}

	opts := parkingIn(r.js)
	opts.Monitor = new(retry.Monitor)
	sub := r.start(quickly.WithMaxRetries(1), opts, func(_ context.Context, m jetstream.Msg) (int, error) {
		assert.Equal(t, want[string(m.Data())], m.Headers())
		return 0, errFlaky
	})
	r.awaitCount("DEAD", 2)
	sub.Cancel()
	<-sub.Done()
	assert.EqualValues(t, 2, opts.Monitor.Snapshot().Parked)

	delete(header, "Nats-a/b")
	letters, _ := r.letters(2)
	for _, letter := range letters {
		read, err := natsretry.ReadDeadLetter(letter)
		require.NoError(t, err)
		assert.Equal(t, want[string(letter.Data())], read.Message.Header)
		if string(letter.Data()) == "x" {
			require.NoError(t, natsretry.Replay(t.Context(), r.js, letter))
		}
	}
	assert.Equal(t, []string{"1", "2"}, r.stored("IN")[2].Header[poser])
}

func TestMessageWithNoRoomToEscapeAHeaderIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	payload := strings.Repeat("x", int(r.js.Conn().MaxPayload())-len("NATS/1.0\r\na/b: 1\r\nc: 2\r\n\r\n"))
	r.sendAsAnotherClient(payload, "a/b: 1", "c: 2")
	require.NoError(t, r.giveUp(1, "dead"))
	letter := r.stored("DEAD")[0]
	assert.Len(t, letter.Data, len(payload))
	assert.Equal(t, nats.Header{"c": {"2"}}, letter.Header)
}
