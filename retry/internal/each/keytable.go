package each

import "hash/maphash"

// keyTable finds keys by name. Most keys are added and removed for a single item, and a map
// would hash and probe three times for that.
type keyTable[T, R any] struct {
	buckets []*key[T, R] // a power of two, and never fewer than the keys
	size    int
	spares  Spares[key[T, R]]
}

var keySeed = maphash.MakeSeed()

const minBuckets = 64

// named returns the key with that name, which it adds if there is none.
func (t *keyTable[T, R]) named(name string) *key[T, R] {
	if t.size == len(t.buckets) {
		t.resize(max(2*t.size, minBuckets))
	}
	hash := maphash.String(keySeed, name)
	bucket := t.bucket(hash)
	for k := *bucket; k != nil; k = k.next {
		if k.hash == hash && k.name == name {
			return k
		}
	}
	k := t.spares.Take()
	k.name, k.hash, k.next, *bucket = name, hash, *bucket, k
	t.size++
	return k
}

func (t *keyTable[T, R]) remove(k *key[T, R]) {
	link := t.bucket(k.hash)
	for *link != k {
		link = &(*link).next
	}
	*link, *k = k.next, key[T, R]{}
	t.spares.Put(k)
	if t.size--; t.size == 0 && len(t.buckets) > maxSpares {
		t.buckets = nil
	}
}

func (t *keyTable[T, R]) bucket(hash uint64) **key[T, R] {
	return &t.buckets[hash&uint64(len(t.buckets)-1)]
}

func (t *keyTable[T, R]) resize(buckets int) {
	old := t.buckets
	t.buckets = make([]*key[T, R], buckets)
	for _, k := range old {
		for k != nil {
			next, bucket := k.next, t.bucket(k.hash)
			k.next, *bucket = *bucket, k
			k = next
		}
	}
}
