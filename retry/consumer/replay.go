package consumer

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rebound-go/rebound/retry"
)

// replaysKey is not a dead letter's header but the message's own. So it passes through
// parking and into the next letter, even at a consumer of a release that does not know it.
const replaysKey = "Rebound-Replays"

// ReplayHeader returns the header that counts one more replay of the letter's message.
func (l DeadLetter) ReplayHeader() Header { return Header{replaysKey, strconv.Itoa(l.Replays + 1)} }

// readReplays takes what is not a count for none. Any producer can set the header, and
// that must not keep a letter from being replayed.
func readReplays(header func(key string) string) int {
	n, err := strconv.ParseUint(header(replaysKey), 10, 30)
	if err != nil {
		return 0
	}
	return int(n)
}

// ParkedReplay returns what to store beside a dead letter's message, to replay it through the
// parking of the group that gave up on it. It is due now, and has never run. ParkedReplay
// fails for an origin that lacks the group, or the position that the handler is to see.
func ParkedReplay(from Origin, now time.Time) (Parked, error) {
	if from.Group == "" {
		return Parked{}, errors.New("the dead letter names no group")
	}
	if _, err := strconv.ParseUint(from.Offset, 10, 63); err != nil || from.Partition == "" {
		return Parked{}, fmt.Errorf("the dead letter's partition %.40q and offset %.40q are not a position", from.Partition, from.Offset)
	}
	return Parked{Origin: from, Progress: retry.Progress{Due: now}}, nil
}
