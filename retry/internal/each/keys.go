package each

import (
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

// keys keeps the items of one key in order.
type keys[T, R any] struct {
	byName map[string]*key[T, R] // those that an item has, and those that are abandoned
	// followers have just been given a key that is abandoned. They leave in a loop, since
	// each passes the key to the next.
	followers fifo.List[*item[T, R]]
}

type key[T, R any] struct {
	name      string
	behind    fifo.List[*item[T, R]]
	taken     bool
	abandoned bool // a stop has left one of its items unfinished, and so all later ones
}

// takeKey lines the item up for a worker, or behind the others of its key.
func (it *item[T, R]) takeKey() {
	d := it.dispatcher
	if d.opts.Key == nil {
		it.lineUp(freshQueue)
		return
	}
	var name string
	if err := fault.Contain(func() { name = d.opts.Key(it.input) }); err != nil {
		it.series.Fail(err)
		return
	}
	k := d.keys.named(name)
	if k.taken || k.abandoned {
		it.become(BehindKey)
	}
	if k.taken {
		k.behind.Push(&it.place)
	} else {
		d.keys.give(k, it)
	}
}

func (ks *keys[T, R]) named(name string) *key[T, R] {
	k := ks.byName[name]
	if k == nil {
		if ks.byName == nil {
			ks.byName = map[string]*key[T, R]{}
		}
		k = &key[T, R]{name: name}
		ks.byName[name] = k
	}
	return k
}

// give hands an item its key, now that those before it have gone.
func (ks *keys[T, R]) give(k *key[T, R], it *item[T, R]) {
	it.key, k.taken = k, true
	switch {
	case k.abandoned:
		ks.followers.Push(&it.place)
	case it.goesWithItsLane():
		it.parkWithLane()
	default:
		it.lineUp(freshQueue)
	}
}

// passOn gives a key, unless it is nil, to the next item behind it, or forgets it.
func (ks *keys[T, R]) passOn(k *key[T, R]) {
	switch {
	case k == nil:
	case !k.behind.Empty():
		ks.give(k, k.behind.Pop())
	case k.abandoned:
		k.taken = false
	default:
		delete(ks.byName, k.name)
	}
}

func (ks *keys[T, R]) abandonFollowers() {
	for !ks.followers.Empty() {
		ks.followers.Pop().abandon()
	}
}
