package each

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
)

// CancelVoid cancels the items in scope, of any dispatcher, that Options.Void picks. It returns
// how many of them are on a goroutine, and calls returned as each of those comes back.
func CancelVoid(scope *engine.Scope, returned func()) (running int) {
	for _, owned := range slices.Collect(scope.Owned()) {
		if it, ok := owned.(interface{ cancelIfVoid(func()) bool }); ok && it.cancelIfVoid(returned) {
			running++
		}
	}
	return running
}

func (it *item[T, R]) cancelIfVoid(returned func()) (running bool) {
	if it.isVoided() || !it.dispatcher.opts.Void(it.input) {
		return false
	}
	if running = it.task != nil; running {
		it.more().voided = returned
		it.task.Stop()
	}
	it.Stop()
	return running
}

func (it *item[T, R]) isVoided() bool { return it.extras != nil && it.extras.voided != nil }
