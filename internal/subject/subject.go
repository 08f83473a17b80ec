// Package subject lets an entry point outside package retry say, in a policy's log
// lines, what its work is.
package subject

import "log/slog"

// Key finds a Subject in a context.
type Key struct{}

// Subject is a piece of work. It is asked only when a line is written.
type Subject interface{ LogAttrs() []slog.Attr }
