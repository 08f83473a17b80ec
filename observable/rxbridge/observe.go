package rxbridge

import (
	"context"
	"reflect"
	"sync"

	"github.com/reactivex/rxgo/v2"
)

// observe is chain.Observe with ctx for the stages that have no context. A stage
// that has one keeps it, and is stopped by ctx as well. own is that context, or ctx.
func observe(ctx context.Context, chain rxgo.Observable) (items <-chan rxgo.Item, own context.Context) {
	s := &stages{ctx: ctx, own: ctx, joined: map[<-chan struct{}]context.Context{}}
	items = chain.Observe(withContextFrom(s.contextFor))
	// The chain is set up now. Contexts that show later belong to inner streams, which may end them.
	s.mu.Lock()
	defer s.mu.Unlock()
	return items, s.own
}

// stages gives out the contexts of one observation.
type stages struct {
	ctx context.Context

	mu     sync.Mutex
	own    context.Context
	joined map[<-chan struct{}]context.Context // by Done, so that inner streams do not pile up
}

func (s *stages) contextFor(own context.Context) context.Context {
	if own == nil {
		return s.ctx
	}
	done := own.Done()
	if done == s.ctx.Done() {
		return own
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.own = own
	if s.joined[done] == nil {
		joined, cancel := context.WithCancel(own)
		release := context.AfterFunc(s.ctx, cancel)
		context.AfterFunc(joined, func() {
			release()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.joined, done)
		})
		s.joined[done] = joined
	}
	return withValues{s.joined[done], own}
}

type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any { return c.values.Value(key) }

// withContextFrom is an rxgo.WithContext that sees the context that it replaces,
// which is nil if there is none. RxGo applies an observer's options after those of
// each stage, and exports no way to write one, so this sets two private fields.
func withContextFrom(choose func(own context.Context) context.Context) rxgo.Option {
	option := rxgo.WithContext(context.Background())
	apply := field(reflect.ValueOf(option), "f")
	apply.Set(reflect.MakeFunc(apply.Type(), func(settings []reflect.Value) []reflect.Value {
		ctx := field(settings[0], "ctx")
		own, _ := reflect.TypeAssert[context.Context](ctx)
		ctx.Set(reflect.ValueOf(choose(own)))
		return nil
	}))
	return option
}

func field(pointer reflect.Value, name string) reflect.Value {
	private := pointer.Elem().FieldByName(name)
	return reflect.NewAt(private.Type(), private.Addr().UnsafePointer()).Elem()
}
