package kafkaretry

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

type parkingLot struct {
	client *kgo.Client
	prefix string

	mu   sync.Mutex
	read []*parkingTopics // one for each subscription that is reading
}

// open lets records be parked in topics, until the function that it returns is called.
func (l *parkingLot) open(topics *parkingTopics) (shut func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.read = append(l.read, topics)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.read = slices.DeleteFunc(l.read, func(t *parkingTopics) bool { return t == topics })
	}
}
