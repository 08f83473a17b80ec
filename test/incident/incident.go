// Package incident defines what can go wrong with a service, and plays it to a consumer on
// the virtual clock. Its tests hold Rebound to its promises, and test/bench gives the same
// incidents to its peers.
package incident

import (
	"math/rand/v2"
	"time"
)

// Incident is some traffic, and what goes wrong with it. Messages are numbered from 0.
type Incident struct {
	Name     string
	Messages int
	Gap      time.Duration // between messages; with 0 they are a backlog
	// The trouble lasts from From to Until. It is a total outage, unless Fails is set.
	From, Until time.Duration
	// Fails picks the calls that fail in the trouble.
	Fails func(Call) bool
	// Fragile has the service go down for half a minute whenever more than 16 calls run at once.
	Fragile bool
	// Poison picks the messages that always fail, and Skips those for which the handler calls nothing.
	Poison, Skips func(message int) bool
	// Refuses has a known error be a refused connection, and not HTTP 503.
	Refuses bool
	// Clients has each message stand for a client, which has a worker of its own and never gives up.
	Clients bool
}

// Call is one call to the service.
type Call struct {
	At      time.Duration
	Message int     // or Ping
	Luck    float64 // drawn anew for each call, from [0, 1)
}

// Ping is the message of a health check.
const Ping = -1

const (
	minute = time.Minute
	steady = 100 * time.Millisecond
)

// The incidents. docs/outages.md describes them too.
var (
	Busy    = Incident{Name: "busy outage", Messages: 24_000, Gap: steady, From: 2 * minute, Until: 32 * minute, Poison: oneInAThousand}
	Quiet   = Incident{Name: "quiet outage", Messages: 240, Gap: 10 * time.Second, From: 2 * minute, Until: 32 * minute}
	Backlog = Incident{Name: "backlog outage", Messages: 3000, Until: 30 * minute}
	Skips   = Incident{Name: "skips", Messages: 4800, Gap: 500 * time.Millisecond, From: 2 * minute, Until: 32 * minute, Skips: Share(0.5)}

	Brownout = Incident{Name: "brownout", Messages: 4800, Gap: steady, From: minute, Until: 6 * minute,
		Fails: func(c Call) bool { return c.Luck < 0.6 }}
	Shard = Incident{Name: "shard down", Messages: 4800, Gap: steady, From: minute, Until: 6 * minute, Refuses: true,
		Fails: func(c Call) bool { return c.Message%4 == 0 }} // The health check does not see it.
	CrashLoop = Incident{Name: "crash loop", Messages: 6000, Gap: steady, From: minute, Until: 9 * minute, Refuses: true,
		Fails: func(c Call) bool { return c.At%minute < 45*time.Second }}

	RarePoison  = Incident{Name: "rare poison", Messages: 4800, Gap: steady, Poison: oneInAThousand}
	PoisonInRow = Incident{Name: "poison in a row", Messages: 1200, Gap: steady, Poison: func(m int) bool { return 100 <= m && m < 160 }}
	MuchPoison  = Incident{Name: "much poison", Messages: 3000, Poison: Share(0.4)}

	Herd     = Incident{Name: "herd", Messages: 1000, Until: 10 * time.Second, Fragile: true, Clients: true, Refuses: true}
	Collapse = Incident{Name: "collapse", Messages: 4800, Gap: steady, From: minute, Until: 6 * minute, Fragile: true}
)

func oneInAThousand(message int) bool { return message%1000 == 500 }

// Share picks about that share of the messages, at random but always the same ones.
func Share(share float64) func(message int) bool {
	return func(message int) bool { return rand.New(rand.NewPCG(uint64(message), 1)).Float64() < share }
}

// Times returns the incident with n times the traffic.
func (in Incident) Times(n int) Incident {
	in.Messages, in.Gap = in.Messages*n, in.Gap/time.Duration(n)
	return in
}

// Workers is how many calls a consumer may make at once.
func (in Incident) Workers() int {
	if in.Clients {
		return in.Messages
	}
	return 32
}

// Retries is how often a consumer retries a message.
func (in Incident) Retries() int {
	if in.Clients {
		return 1 << 30
	}
	return 2
}

func (in Incident) arrival(message int) time.Duration { return time.Duration(message) * in.Gap }

func (in Incident) isPoison(message int) bool {
	return message != Ping && in.Poison != nil && in.Poison(message)
}

func (in Incident) fails(c Call) bool {
	return in.From <= c.At && c.At < in.Until && (in.Fails == nil || in.Fails(c))
}
