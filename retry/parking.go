package retry

import (
	"context"
	"time"
)

// Progress is how far an item had got when it was parked. Its count, its backoff and
// [Policy.WithMaxElapsed] go on from there, in whichever process gets it.
type Progress struct {
	Attempts int           // those that count toward MaxRetries
	Since    time.Time     // the first failure; zero if there has been none
	Due      time.Time     // the next attempt
	Previous time.Duration // what the backoff returned last
}

// Parking keeps items outside the process through their long waits. The brokers'
// packages each have one, called ParkIn.
type Parking[T any] interface {
	// Park returns nil once the item is stored, to come back through the source when it
	// is due. One that comes back early still does not run before then: Each holds
	// it, and a consumer parks it again if ParkAfter or more of its wait is left.
	Park(ctx context.Context, item T, p Progress) error
	// Progress returns what was stored with the item, or the zero Progress for a fresh one.
	Progress(item T) Progress
}
