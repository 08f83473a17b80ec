package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry/httpretry"
)

type event struct{ id, data string }

// connect is one connection's events, from the one after lastID.
func connect(url, lastID string) observable.Observable[event] {
	return observable.Create(func(ctx context.Context, emit func(event) error) error {
		err := listen(ctx, url, lastID, emit)
		if ctx.Err() != nil {
			return nil // A live feed that is told to stop has not failed.
		}
		return err
	})
}

// listen gives ctx to the request, so that its end interrupts a read. Otherwise a silent
// connection could never be replaced: a retry waits until the last attempt has returned.
func listen(ctx context.Context, url, lastID string, emit func(event) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "text/event-stream")
	if lastID != "" {
		req.Header.Set("Last-Event-ID", lastID)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := httpretry.Check(resp); err != nil {
		return err
	}
	return readEvents(resp.Body, lastID, emit)
}

// readEvents emits an event only at its closing blank line, so one that the
// connection cut short is never seen.
func readEvents(stream io.Reader, id string, emit func(event) error) error {
	var data []string
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case field == "id":
			id = value
		case field == "data":
			data = append(data, value)
		case lines.Text() == "" && data != nil:
			if err := emit(event{id, strings.Join(data, "\n")}); err != nil {
				return err
			}
			data = nil
		}
	}
	return lines.Err()
}
