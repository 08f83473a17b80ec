package httpretry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry"
)

// A server may refuse a write because of another copy of it, which a hedge, a retry
// or the base transport has sent. This file keeps such a refusal from the caller.

var errResent = errors.New("the base transport sent the request again")

// launch makes the call c, where the other copies can see it.
func (x *exchange) launch(attempt context.Context, c *call, body io.ReadCloser) error {
	if x.effect != read {
		x.mu.Lock()
		x.inFlight++
		x.mu.Unlock()
	}
	var doubt error
	defer func() { x.land(c, doubt) }() // after a panic too
	err := c.send(attempt, x, body)
	doubt = x.doubtLeftBy(c, err)
	return err
}

func (x *exchange) land(c *call, doubt error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if c.reply != nil {
		x.replies = append(x.replies, c)
	}
	if doubt != nil {
		x.doubt = doubt
	}
	if x.effect != read {
		x.inFlight--
		x.landed.Broadcast()
	}
}

// doubtLeftBy returns c's failure, if the server may have acted on c all the same.
func (x *exchange) doubtLeftBy(c *call, err error) error {
	switch {
	case err != nil && mayHaveArrived(err, &c.conn):
		return err
	case err == nil && c.failure != nil && !isRefusal(c.reply): // A 5xx may be a gateway's.
		return &StatusError{Code: c.reply.StatusCode}
	case x.effect == keyedWrite && c.conn.got.Load() > 1:
		return errResent
	}
	return nil
}

// settle decides what the refusal of c means, once no other copy is in flight.
func (x *exchange) settle(attempt context.Context, c *call) (*http.Response, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.inFlight > 0 {
		x.landed.Wait() // The end of the attempt ends the others too.
		if attempt.Err() != nil {
			return nil, fault.Cause(attempt)
		}
	}
	best := c
	for _, other := range x.replies {
		if (other.failure == nil || !mayPass(other.reply)) && weight(other.reply) >= weight(best.reply) {
			best = other
		}
	}
	switch code := best.reply.StatusCode; {
	case x.doubt == nil:
	case x.effect == keyedWrite && code == http.StatusConflict:
		best, c.failure = c, retryable(c.reply)
	case x.effect == idempotentWrite && code == http.StatusPreconditionFailed:
		return nil, retry.Permanent(fmt.Errorf("httpretry: HTTP 412 may be due to an earlier copy of the request, whose outcome is unknown: %w", x.doubt))
	}
	return x.outcomeOf(best)
}

func isRefusal(reply *http.Response) bool { return reply.StatusCode/100 == 4 }

// weight is higher for a reply that is more likely to be to the copy which did the work.
func weight(reply *http.Response) int {
	switch {
	case reply.StatusCode == http.StatusConflict:
		return 0
	case isRefusal(reply):
		return 1
	}
	return 2
}
