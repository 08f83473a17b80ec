package limit

// places limits the attempts that run at once. It is pure.
type places struct {
	most      int
	adaptive  bool
	limit     float64 // if it is adaptive: from 1 to most
	successes int     // since that last changed
	taken     int
}

func (p *places) allowed() int {
	if p.adaptive {
		return int(p.limit + 1e-9)
	}
	return p.most
}

// lower takes a sign that the service has too much to do.
func (p *places) lower() { p.limit, p.successes = max(p.limit*0.9, 1), 0 }

// succeed raises the limit by one for each limit's worth of successes.
func (p *places) succeed() {
	if p.successes++; p.successes >= p.allowed() {
		p.limit, p.successes = min(p.limit+1, float64(p.most)), 0
	}
}
