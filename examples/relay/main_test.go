package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
)

var bulkLines = flag.Int("lines", 20_000, "lines for the test of flat memory")

const childFlag = "REBOUND_RELAY_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childFlag) != "" {
		main()
	}
	os.Exit(m.Run())
}

// sink is an endpoint that answers as decide says, and notes what it accepts.
type sink struct {
	*httptest.Server
	mu       sync.Mutex
	tries    map[string]int // by idempotency key
	accepted []string
}

func newSink(t *testing.T, decide func(body string, try int, w http.ResponseWriter, r *http.Request) int) *sink {
	s := &sink{tries: map[string]int{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		key := r.Header.Get("Idempotency-Key")
		s.mu.Lock()
		s.tries[key]++
		try := s.tries[key]
		s.mu.Unlock()
		code := decide(string(body), try, w, r)
		if code == http.StatusOK {
			s.mu.Lock()
			s.accepted = append(s.accepted, string(body))
			s.mu.Unlock()
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(s.Close)
	return s
}

func acceptAll(string, int, http.ResponseWriter, *http.Request) int { return http.StatusOK }

func relayText(t *testing.T, input string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(t.Context(), args, strings.NewReader(input), &out, &errs)
	return code, out.String(), errs.String()
}

func TestDemonstration(t *testing.T) {
	code, stdout, stderr := relayText(t, "")
	assert.Equal(t, 0, code)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "retrying in")
	assert.Contains(t, stderr, "24 delivered, 0 failed, 8 retries\n")
}

func TestEveryKindOfFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for an attempt to time out")
	}
	defer func(d time.Duration) { attemptTimeout = d }(attemptTimeout)
	attemptTimeout = time.Second
	s := newSink(t, func(body string, try int, w http.ResponseWriter, r *http.Request) int {
		switch {
		case body == `"rejected"`:
			return http.StatusBadRequest
		case body == `"moved"`:
			w.Header().Set("Location", "/elsewhere")
			return http.StatusFound
		case body == `"down"`, body == `"flaky"` && try == 1:
			return http.StatusServiceUnavailable
		case body == `"hangs"` && try == 1:
			<-r.Context().Done()
			return http.StatusGatewayTimeout
		case body == `"reset"` && try == 1:
			panic(http.ErrAbortHandler)
		}
		return http.StatusOK
	})
	input := "\"flaky\"\n\"rejected\"\n{ broken \n\"moved\"\n\"down\"\n\"hangs\"\n\"reset\"\n 1 \n 1 \n"
	code, stdout, stderr := relayText(t, input, "-to", s.URL, "-retries", "1", "-patience", "2s")
	assert.Equal(t, 1, code)
	assert.ElementsMatch(t, []string{`"flaky"`, `"hangs"`, `"reset"`, " 1 ", " 1 "}, s.accepted)
	assert.Len(t, s.tries, 8, "one key for each line, whatever its retries")
	assert.ElementsMatch(t, []string{"\"rejected\"\n", "{ broken \n", "\"moved\"\n", "\"down\"\n"}, slices.Collect(strings.Lines(stdout)))
	for _, want := range []string{"line 2: HTTP 400", "line 3: not JSON", "line 4: HTTP 302", "line 5: retries exhausted", "5 delivered, 4 failed"} {
		assert.Contains(t, stderr, want)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	s := newSink(t, acceptAll)
	path := filepath.Join(t.TempDir(), "events.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(bom+"{}\r\n\r\n \t\r\nnope\r\n[1]"), 0o600))
	_, stdout, stderr := relayText(t, "", "-to", s.URL, path)
	assert.ElementsMatch(t, []string{"{}", "[1]"}, s.accepted)
	assert.Equal(t, "nope\n", stdout)
	assert.Contains(t, stderr, "line 4: not JSON")

	code, _, stderr := relayText(t, "", "-to", s.URL, path+".missing")
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "events.jsonl.missing")
}

func TestBrokenInputOrOutputIsReported(t *testing.T) {
	s := newSink(t, acceptAll)
	var stderr strings.Builder
	input := io.MultiReader(strings.NewReader("1\n"), iotest.ErrReader(errors.New("bad disk")))
	assert.Equal(t, 1, run(t.Context(), []string{"-to", s.URL}, input, io.Discard, &stderr))
	assert.Contains(t, stderr.String(), "line 2: bad disk")

	t.Setenv("TMPDIR", t.TempDir())
	unread, stdout := io.Pipe()
	require.NoError(t, unread.Close())
	assert.Equal(t, 1, run(t.Context(), []string{"-to", s.URL}, strings.NewReader("nope\n"), stdout, &stderr))
	assert.Contains(t, stderr.String(), "line 1: could not be written out")
}

func TestBadUsage(t *testing.T) {
	for _, args := range [][]string{
		{"-nope"}, {"-workers", "0"}, {"-retries", "-1"}, {"-patience", "0"}, {"file"}, {"-key", "a"}, {"-to", ""}, {"-to", "127.0.0.1"},
		{"-to", "http://u:secret@127.0.0.1:x"}, {"-to", "http://127.0.0.1", "a", "b"},
	} {
		code, _, stderr := relayText(t, "", args...)
		assert.Equal(t, 2, code, args)
		assert.Contains(t, stderr, "usage: relay")
		assert.NotContains(t, stderr, "secret")
	}
}

func TestSecretsInTheURLAreSentAndNeverShown(t *testing.T) {
	s := newSink(t, func(body string, _ int, w http.ResponseWriter, r *http.Request) int {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, "secret1 secret2 /secret3?token=secret4", user+" "+password+" "+r.RequestURI)
		if body == "1" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "http://127.0.0.1:x"+r.RequestURI)
		return http.StatusFound
	})
	to := strings.Replace(s.URL, "//", "//secret1:secret2@", 1) + "/secret3?token=secret4"
	_, _, stderr := relayText(t, "1\n2", "-retries", "0", "-patience", "1ms", "-to", to)
	assert.Contains(t, stderr, "line 1: ")
	assert.Contains(t, stderr, "line 2: HTTP 302")
	assert.NotContains(t, stderr, "secret")
}

func TestKeyKeepsOrder(t *testing.T) {
	s := newSink(t, func(body string, try int, _ http.ResponseWriter, _ *http.Request) int {
		if strings.Contains(body, `"n":0`) && try == 1 {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	var input strings.Builder
	for n := range 6 {
		fmt.Fprintf(&input, `{"user":%s,"n":%d}`+"\n"+`{"user":7,"n":%[2]d}`+"\n", []string{`"a"`, `"\u0061"`}[n%2], n)
	}
	code, _, _ := relayText(t, input.String()+"[]\n{}\n", "-to", s.URL, "-key", "user")
	require.Equal(t, 0, code)
	order := map[string][]int{}
	for _, body := range s.accepted {
		var event struct {
			User json.RawMessage
			N    int
		}
		if json.Unmarshal([]byte(body), &event) == nil && event.User != nil {
			isSeven := fmt.Sprint(string(event.User) == "7")
			order[isSeven] = append(order[isSeven], event.N)
		}
	}
	assert.Equal(t, map[string][]int{"true": {0, 1, 2, 3, 4, 5}, "false": {0, 1, 2, 3, 4, 5}}, order)
}

func TestCtrlCWritesOutAllThatWasRead(t *testing.T) {
	var hanging atomic.Int32
	s := newSink(t, func(body string, _ int, _ http.ResponseWriter, r *http.Request) int {
		if body != "0" {
			hanging.Add(1)
			<-r.Context().Done()
			return http.StatusGatewayTimeout
		}
		return http.StatusOK
	})
	var rest, stdout, stderr bytes.Buffer
	for n := 1; n < 1500; n++ { // more than the pipeline takes in, and less than one read
		fmt.Fprintln(&rest, n%9+1)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-to", s.URL, "-workers", "2")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), childFlag+"=1"), &stdout, &stderr
	stdin, err := child.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	_, err = io.WriteString(stdin, "0\n"+rest.String())
	require.NoError(t, err)
	require.Eventually(t, func() bool { return hanging.Load() == 2 }, time.Minute, time.Millisecond)

	require.NoError(t, child.Process.Signal(os.Interrupt))
	_ = child.Wait()
	assert.Equal(t, 130, child.ProcessState.ExitCode())
	assert.Equal(t, rest.String(), stdout.String())
	assert.Contains(t, stderr.String(), "reading stopped after line 1500\n1 delivered, 1499 failed, 0 retries\n")
}

// tally counts how often each numbered line was seen.
type tally []atomic.Int32

func (c tally) Write(line []byte) (int, error) {
	var event struct{ N int }
	if err := json.Unmarshal(line, &event); err != nil {
		return 0, err
	}
	c[event.N].Add(1)
	return len(line), nil
}

func TestBulkInputTakesFlatMemoryAndLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it posts thousands of lines")
	}
	seen := make(tally, *bulkLines)
	var calls atomic.Int64
	var serving sync.RWMutex // Garbage that is made during a collection would count as live.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serving.RLock()
		defer serving.RUnlock()
		if calls.Add(1)%10 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if body, err := io.ReadAll(r.Body); assert.NoError(t, err) {
			_, _ = seen.Write(body)
		}
	}))
	defer server.Close()

	input, feed := io.Pipe()
	before, most := testkit.LiveHeap(), int64(0)
	go func() {
		for n := range len(seen) {
			if n%(len(seen)/10) == 0 {
				serving.Lock()
				runtime.GC()
				most = max(most, testkit.LiveHeap()-before)
				serving.Unlock()
			}
			_, _ = fmt.Fprintf(feed, `{"n":%d,"padding":"%400d"}`+"\n", n, 0)
		}
		_ = feed.Close()
	}()
	var stderr strings.Builder
	run(t.Context(), []string{"-to", server.URL, "-retries", "2", "-patience", "1s"}, input, seen, &stderr)
	for n := range seen {
		require.EqualValues(t, 1, seen[n].Load(), "line %d", n+1)
	}
	assert.Less(t, most, int64(4<<20))
	log := strings.TrimSpace(stderr.String())
	t.Logf("%s; the heap grew by at most %d KiB", log[strings.LastIndexByte(log, '\n')+1:], most>>10)
}
