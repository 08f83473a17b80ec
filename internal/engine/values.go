package engine

// Emit sends values to out, and then completes. A drain that ends sources of the
// given kind leaves the rest unsent.
func Emit[T any](s *Scope, out Sink[T], kind Kind, values []T) {
	outer := s.sub.current
	s.sub.current = s
	rest, ended := emitSome(s, out, kind, values)
	s.sub.current = outer
	if !ended && !s.stopped {
		emitLater(s, out, kind, rest)
	}
}

func emitLater[T any](s *Scope, out Sink[T], kind Kind, rest []T) {
	var pump Pump
	pump.Init(s, func() {
		var ended bool
		rest, ended = emitSome(s, out, kind, rest)
		if !ended {
			pump.Suspend()
		}
	})
	pump.Suspend()
}

func emitSome[T any](s *Scope, out Sink[T], kind Kind, values []T) (rest []T, ended bool) {
	if s.Drains(kind) {
		out.End(nil)
		return nil, true
	}
	for ; s.step(); values = values[1:] {
		if len(values) == 0 {
			out.End(nil)
			return nil, true
		}
		out.Next(values[0])
	}
	return values, false
}

// Count sends count integers to out, from start upwards, and then completes.
func Count(s *Scope, out Sink[int], start, count int) {
	var pump Pump
	sent := 0
	pump.Start(s, func() {
		if s.Drains(Finite) {
			out.End(nil)
			return
		}
		i := sent // a local, so that the loop writes no memory of its own
		for ; s.step(); i++ {
			if i == count {
				out.End(nil)
				return
			}
			out.Next(start + i)
		}
		sent = i
		pump.Suspend()
	})
}

// Open calls begin once s is ready, to start a source's work. If a drain ends
// sources of that kind first, it completes out instead.
func Open[T any](s *Scope, out Sink[T], kind Kind, begin func()) {
	if !s.Drains(kind) && s.step() {
		begin()
		return
	}
	var pump Pump
	pump.Start(s, func() {
		if s.Drains(kind) {
			out.End(nil)
		} else if pump.Next() {
			begin()
		}
	})
}
