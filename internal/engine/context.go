package engine

import (
	"context"
	"sync/atomic"
	"time"
)

// Context is context.WithCancel, built only if somebody looks. Many tasks never
// ask for Done, and then it costs no channel and no lock in the parent. It is
// safe for concurrent use.
type Context struct {
	Parent context.Context
	state  atomic.Pointer[builtContext]
}

type builtContext struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// cancelledUnbuilt is the state of a Context that ended before anybody looked.
var cancelledUnbuilt = new(builtContext)

// Cancel ends the context.
func (c *Context) Cancel() {
	if c.state.CompareAndSwap(nil, cancelledUnbuilt) {
		return
	}
	if b := c.state.Load(); b != cancelledUnbuilt {
		b.cancel()
	}
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.Parent.Deadline() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.build().Done() }

// Err implements context.Context.
func (c *Context) Err() error {
	if c.state.Load() == nil && c.Parent.Err() == nil {
		return nil
	}
	return c.build().Err()
}

// Value implements context.Context. Package context calls Done or Err before it
// looks through Value for its own type, so it finds the built context, and
// children attach to that without a goroutine.
func (c *Context) Value(key any) any {
	if b := c.state.Load(); b != nil && b != cancelledUnbuilt {
		return b.ctx.Value(key)
	}
	return c.Parent.Value(key)
}

func (c *Context) build() context.Context {
	for {
		was := c.state.Load()
		if was != nil && was != cancelledUnbuilt {
			return was.ctx
		}
		b := new(builtContext)
		b.ctx, b.cancel = context.WithCancel(c.Parent)
		if was == cancelledUnbuilt {
			b.cancel()
		}
		if c.state.CompareAndSwap(was, b) {
			return b.ctx
		}
		b.cancel()
	}
}
