package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// output writes the lines that were not delivered, the messages and the progress.
type output struct {
	stdout, stderr io.Writer
	onTerminal     bool

	broken error    // why standard output failed
	rescue *os.File // takes its place from then on
}

func newOutput(stdout, stderr io.Writer) output {
	file, ok := stderr.(*os.File)
	return output{stdout: stdout, stderr: stderr, onTerminal: ok && isDevice(file)}
}

// keep writes text to standard output. Once that has failed, it writes to both
// standard error and a file: the one may be closed too, and the other may vanish
// with its container.
func (o *output) keep(l line, text []byte) {
	if o.broken == nil {
		_, o.broken = o.stdout.Write(text)
	}
	if o.broken == nil {
		if !bytes.HasSuffix(text, []byte("\n")) {
			_, _ = fmt.Fprintln(o.stderr) // Where the outputs meet, the next message would join or erase it.
		}
		return
	}
	o.print(fmt.Sprintf("%v: could not be written out, so it follows here\n%s", l, trimEnding(text)))
	if err := o.save(text); err != nil {
		o.print(fmt.Sprintf("%v: could not be saved: %v", l, err))
	}
}

func (o *output) save(text []byte) (err error) {
	if o.rescue == nil {
		o.rescue, err = os.CreateTemp("", "relay-*.jsonl")
		if err != nil {
			return err
		}
	}
	_, err = o.rescue.Write(text)
	return err
}

func (o *output) close() {
	if o.rescue == nil {
		return
	}
	o.print(fmt.Sprintf("standard output failed (%v), so its lines are in %s", o.broken, o.rescue.Name()))
	if err := o.rescue.Close(); err != nil {
		o.print(err.Error())
	}
}

func (o *output) print(message string) {
	o.showProgress("")
	_, _ = fmt.Fprintln(o.stderr, message)
}

func (o *output) showProgress(progress string) {
	if o.onTerminal {
		_, _ = io.WriteString(o.stderr, "\r\x1b[K"+progress)
	}
}
