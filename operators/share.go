package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/hub"
	"github.com/rebound-go/rebound/observable"
)

// Share lets several subscribers use one subscription to src, such as one
// retried connection. It opens with the first subscriber and closes after the
// last, whose end is reported once it has closed. After that, or after src has
// ended, the next subscriber opens it anew; two connections never overlap.
//
//	src     -a-b-c-d-
//	first   -a-b-!
//	second     ^-c-d-
//
// A subscriber gets the values from the moment it joins. It may fall 64 values
// behind; then src is paused for all. Put [KeepLatest] in front of one that
// should lose values instead. src sees the values of the first subscriber's
// context, but nobody's cancellation or deadline.
//
// Branches within one subscription get each value in turn, before any gets the
// next, unless one is paused. A subscriber that drains gets the values that were
// shared with it, and completes. When all drain, so does src. Before it completes, a
// subscriber waits for the others to look at their signals, so all that one signal
// stops get what src holds.
//
// A Share that is built within an inner stream or a group is part of that work, so a
// drain lets its source run to its end.
func Share[T any](src observable.Observable[T]) observable.Observable[T] {
	return observable.Observable[T](hub.Share(source("operators.Share", "src", src), 1, 0))
}

// ShareReplay is [Share] that gives a new subscriber the last n values as it joins, and
// then the live ones, with no gap and no duplicate.
//
//	src     -a-b-c------d-    n 2
//	first   -a-b-c------d-
//	second         (bc)-d-
//
// It forgets them when its connection closes, that is, when src ends or the last
// subscriber leaves. So unlike RxJS's shareReplay, it does not cache a finished stream.
func ShareReplay[T any](src observable.Observable[T], n int) observable.Observable[T] {
	check.AtLeast("operators.ShareReplay", "n", n, 0)
	return observable.Observable[T](hub.Share(source("operators.ShareReplay", "src", src), 1, n))
}

// ShareAfter is [Share] that connects only once it has that many subscribers, so that
// none of them misses the first values. One that leaves before then no longer counts.
// An open connection lasts until all have left, and the next one waits for as many again.
func ShareAfter[T any](src observable.Observable[T], subscribers int) observable.Observable[T] {
	check.AtLeast("operators.ShareAfter", "subscribers", subscribers, 1)
	return observable.Observable[T](hub.Share(source("operators.ShareAfter", "src", src), subscribers, 0))
}
