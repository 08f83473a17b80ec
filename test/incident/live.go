package incident

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// Live gives a real broker that many messages, and consumes them under p: in order if there is
// one worker, and else with no order. It returns once all are finished, with the numbers of the
// dead letters.
type Live func(t *testing.T, messages, workers int, p retry.Policy, handle func(message int) error) (letters []int)

const liveMessages = 100

var livePolicy = retry.MaxRetries(2).WithBackoff(backoff.Constant(5 * time.Millisecond))

// CheckLive tests, on the real clock, what a health check promises.
func CheckLive(t *testing.T, consume Live) {
	t.Run("an outage behind skips", func(t *testing.T) { checkLiveOutage(t, consume) })
	t.Run("much poison", func(t *testing.T) {
		bare := liveDelay(t, consume, livePolicy)
		guarded := liveDelay(t, consume, livePolicy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{
			Check: func(context.Context) error { return nil },
		})))
		t.Logf("the healthy messages took %v, and %v with no breaker", guarded, bare)
		assert.LessOrEqual(t, guarded, bare+10*time.Second)
	})
}

// checkLiveOutage has the service go down at message 20, until it has failed 20 checks. That is
// far beyond both the retries and Patience.
func checkLiveOutage(t *testing.T, consume Live) {
	var began atomic.Bool
	var failedChecks atomic.Int32
	isDown := func() bool { return began.Load() && failedChecks.Load() < 20 }
	check := func(context.Context) error {
		if !isDown() {
			return nil
		}
		failedChecks.Add(1)
		return errUnknown
	}
	var handled brokertest.Journal
	b := retry.NewBreaker(retry.BreakerOptions{Check: check, Cooldown: backoff.Constant(20 * time.Millisecond), Patience: time.Millisecond})
	letters := consume(t, liveMessages, 8, livePolicy.WithBreaker(b), func(m int) error {
		began.CompareAndSwap(false, m >= 20)
		if !Skips.Skips(m) && isDown() {
			return errUnknown
		}
		handled.Note(m)
		return nil
	})
	assert.Empty(t, letters)
	assert.Equal(t, liveMessages, handled.Distinct())
	assert.EqualValues(t, 20, failedChecks.Load())
}

// liveDelay returns the time from the first call to the last success.
func liveDelay(t *testing.T, consume Live, p retry.Policy) time.Duration {
	var first, last atomic.Pointer[time.Time]
	letters := consume(t, liveMessages, 1, p, func(m int) error {
		now := time.Now()
		if first.CompareAndSwap(nil, &now); MuchPoison.Poison(m) {
			return errUnknown
		}
		last.Store(&now)
		return nil
	})
	var poison []int
	for m := range liveMessages {
		if MuchPoison.Poison(m) {
			poison = append(poison, m)
		}
	}
	assert.ElementsMatch(t, poison, letters)
	return last.Load().Sub(*first.Load())
}
