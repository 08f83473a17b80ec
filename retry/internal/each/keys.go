package each

import (
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

// keys keeps the items of one key in order.
type keys[T, R any] struct {
	keyTable[T, R] // of those that an item has, and those that are abandoned
	// followers have just been given a key that is abandoned. They leave in a loop, since
	// each passes the key to the next.
	followers fifo.List[*item[T, R]]
}

type key[T, R any] struct {
	name      string
	hash      uint64
	next      *key[T, R] // in its bucket
	behind    fifo.List[*item[T, R]]
	holders   int    // the items that have it: one, or some siblings
	siblings  uint64 // theirs
	abandoned bool   // a stop has left one of its items unfinished, and so all later ones
}

// takeKey lines the item up for a worker, or behind the others of its key.
func (it *item[T, R]) takeKey(order *Order) {
	d, name := it.dispatcher, order.Key
	if !order.Given && d.opts.Key == nil {
		it.lineUp(freshQueue)
		return
	}
	if !order.Given {
		if err := fault.Contain(func() { name = d.opts.Key(it.input) }); err != nil {
			it.series.Fail(err)
			return
		}
	}
	k := d.keys.named(name)
	it.siblings = order.Siblings
	free := k.holders == 0 || k.behind.Empty() && k.admits(it)
	if !free || k.abandoned {
		it.become(BehindKey)
	}
	if free {
		d.keys.give(k, it)
	} else {
		k.behind.Push(&it.place)
	}
}

// admits reports whether the item may have the key beside those that do.
func (k *key[T, R]) admits(it *item[T, R]) bool { return it.siblings != 0 && it.siblings == k.siblings }

// give hands an item its key, now that those before it have gone.
func (ks *keys[T, R]) give(k *key[T, R], it *item[T, R]) {
	it.key, k.siblings = k, it.siblings
	k.holders++
	switch {
	case k.abandoned:
		ks.followers.Push(&it.place)
	case it.extras != nil && it.extras.unfit != nil:
		it.series.Fail(it.extras.unfit)
	case it.goesWithItsLane():
		it.parkWithLane()
	default:
		it.lineUp(freshQueue)
	}
}

// passOn takes a key, unless it is nil, from an item that has gone. The last to have it gives
// it to the next in line, and to that one's siblings, or else forgets it.
func (ks *keys[T, R]) passOn(k *key[T, R]) {
	if k == nil {
		return
	}
	if k.holders--; k.holders == 0 && k.behind.Empty() && !k.abandoned {
		ks.remove(k)
	}
	for !k.behind.Empty() && (k.holders == 0 || k.admits(k.behind.Front())) {
		ks.give(k, k.behind.Pop())
	}
}

func (ks *keys[T, R]) abandonFollowers() {
	for !ks.followers.Empty() {
		ks.followers.Pop().abandon()
	}
}
