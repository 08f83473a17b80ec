package engine

import "github.com/rebound-go/rebound/internal/fifo"

// Pump drives a function that emits for as long as Next allows. When Next says
// no, the function returns, and is called again when it can go on.
type Pump struct {
	scope  *Scope
	emit   func()
	queued bool
	inLine fifo.Link[*Pump]
	tie    Tie
}

// Init readies p without calling emit.
func (p *Pump) Init(s *Scope, emit func()) { p.scope, p.emit = s, emit }

// Start readies p and calls emit.
func (p *Pump) Start(s *Scope, emit func()) {
	p.Init(s, emit)
	p.Wake()
}

// Wake calls emit, unless a call is already arranged.
func (p *Pump) Wake() {
	if !p.queued {
		p.run()
	}
}

// Next reports whether one more value, or the end, may be sent now.
func (p *Pump) Next() bool {
	if p.scope.step() {
		return true
	}
	p.Suspend()
	return false
}

// Suspend arranges a call of emit for when the scope is next ready.
func (p *Pump) Suspend() {
	if !p.queued {
		p.await(p.scope.gate.blocker())
	}
}

// await lines p up at g, or queues it as a job if g is nil.
func (p *Pump) await(g *gate) {
	s := p.scope
	if p.queued || s.Stopped() {
		return
	}
	p.queued = true
	if g == nil {
		s.sub.gaveWay = true
		s.sub.jobs.Push(p)
		return
	}
	if !p.tie.Linked() {
		p.inLine.Value = p
		s.Own(&p.tie, p)
	}
	g.line.Push(&p.inLine)
}

// Stop implements Stopper.
func (p *Pump) Stop() { p.inLine.Remove() }

// recall has emit called soon, even if p is lined up at a gate.
func (p *Pump) recall() {
	if p.inLine.Linked() {
		p.inLine.Remove()
		p.scope.sub.jobs.Push(p)
	}
}

// DrainTo implements Drainer: a source that is paused may now have an end to give.
func (p *Pump) DrainTo(kind Kind, _ *Wave) {
	if kind >= Live {
		p.recall()
	}
}

func (p *Pump) run() {
	p.queued = false
	if s := p.scope; !s.stopped {
		outer := s.sub.current
		s.sub.current = s
		p.emit()
		s.sub.current = outer
	}
}

// WhenReady calls f once, as soon as s is ready and the job has fuel.
func (s *Scope) WhenReady(f func()) {
	if s.step() {
		f()
		return
	}
	var p Pump
	p.Start(s, func() {
		if p.Next() {
			f()
		}
	})
}
