package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
)

// The driver tells a member what it needs in these variables.
const (
	addressVariable = "REBOUND_CHAOS_ADDRESS"
	serviceVariable = "REBOUND_CHAOS_SERVICE"
)

var (
	errDown    = errors.New("the service is down")
	errRefused = errors.New("the service refuses the message")
)

// Member is one consuming process.
type Member struct {
	// Address is what [Cluster.Prepare] returned.
	Address string
	// Stop is closed when the member should stop gracefully.
	Stop <-chan struct{}

	serviceURL string
}

func memberCommand(address, serviceURL string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), addressVariable+"="+address, serviceVariable+"="+serviceURL)
	return cmd, nil
}

// memberOfThisProcess reports whether a driver started this process as a member. A
// member stops when its standard input ends, so it does not outlive a killed driver.
func memberOfThisProcess() (*Member, bool) {
	serviceURL, ok := os.LookupEnv(serviceVariable)
	if !ok {
		return nil, false
	}
	stop := make(chan struct{})
	go func() {
		defer close(stop)
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
	}()
	return &Member{Address: os.Getenv(addressVariable), Stop: stop, serviceURL: serviceURL}, true
}

// call sends rows to the service, and returns the indexes of those that it names as failed.
func (m *Member) call(ctx context.Context, rows []row) (failed []int, _ error) {
	body, err := json.Marshal(rows)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.serviceURL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDown, err)
	}
	defer func() { _ = reply.Body.Close() }()
	switch reply.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(reply.Body).Decode(&failed)
		return failed, err
	case http.StatusServiceUnavailable:
		return nil, errDown
	default:
		return nil, errRefused
	}
}
