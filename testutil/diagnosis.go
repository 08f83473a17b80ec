package testutil

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

// addClue registers a function that says what something is waiting for.
func (h *Harness) addClue(clue func() string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clues = append(h.clues, clue)
}

// diagnosis lists what a test that cannot finish is waiting for.
func (h *Harness) diagnosis(bubble string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var text strings.Builder
	fmt.Fprintf(&text, "  %s\n", describeTimers(h.clock.Timers()))
	for _, clue := range h.clues {
		if line := clue(); line != "" {
			fmt.Fprintf(&text, "  %s\n", line)
		}
	}
	for _, line := range h.clock.Stages() {
		text.WriteString("  at " + line)
	}
	return text.String() + goroutines(bubble)
}

func describeTimers(due []time.Duration) string {
	switch len(due) {
	case 0:
		return "no timer is set"
	case 1:
		return fmt.Sprintf("a timer is still set for %v", due[0])
	}
	return fmt.Sprintf("%d timers are still set, the first for %v", len(due), slices.Min(due))
}

// caller names the line that called the function that calls it.
func caller() string {
	_, file, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s:%d", file[strings.LastIndexByte(file, '/')+1:], line)
}

var (
	bubbleTag = regexp.MustCompile(`synctest bubble \d+\b`)
	// A frame is a line with the function and a line with its file.
	frame       = regexp.MustCompile(`(?m)^(\S.*)\(.*\)\n\t(\S+:\d+)`)
	harnessOnly = regexp.MustCompile(`^(testing|runtime|internal/synctest)[./]|/rebound/(internal/virtual\.|testutil\.(run|\(\*Harness\)\.host))`)
)

func currentBubble() string {
	header := make([]byte, 128)
	return string(bubbleTag.Find(header[:runtime.Stack(header, false)]))
}

// goroutines describes where each goroutine of the test is blocked.
func goroutines(bubble string) string {
	dump := make([]byte, 8<<20)
	var text strings.Builder
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		header, frames, _ := strings.Cut(stack, "\n")
		if bubbleTag.FindString(header) != bubble || strings.Contains(header, "[running") || strings.Contains(header, "[synctest.Run") {
			continue
		}
		var calls strings.Builder
		for _, f := range frame.FindAllStringSubmatch(frames, -1) {
			if !harnessOnly.MatchString(f[1]) {
				fmt.Fprintf(&calls, "    %s\n      %s\n", f[1], f[2])
			}
		}
		if calls.Len() > 0 {
			_, state, _ := strings.Cut(header, "[")
			state, _, _ = strings.Cut(strings.ReplaceAll(state, " (durable)", ""), ",")
			fmt.Fprintf(&text, "  a goroutine waits (%s) in\n%s", state, calls.String())
		}
	}
	return text.String()
}

// runPattern returns the -run flag that selects the named test alone.
func runPattern(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(part), "'", `\x27`) + "$"
	}
	return strings.Join(parts, "/")
}
