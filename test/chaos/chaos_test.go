package chaos

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
)

func TestASeedGivesOneDrawWithEveryKind(t *testing.T) {
	for _, kinds := range []kind{queueKinds, logKinds} {
		s := settings{seed: 1, faults: int(kinds), members: 5, hold: time.Second}
		faults := draw(s, kinds)
		assert.Equal(t, faults, draw(s, kinds))
		seen := map[kind]bool{}
		for _, f := range faults {
			seen[f.kind] = true
			assert.Less(t, f.kind, kinds)
			assert.Less(t, f.hold, s.hold)
			if f.onBroker() {
				assert.Less(t, f.target, Nodes)
			}
		}
		assert.Len(t, seen, int(kinds))
		s.seed++
		assert.NotEqual(t, faults, draw(s, kinds))
	}
}

func TestOnlyBusyPartitionsGetTraffic(t *testing.T) {
	var flow traffic
	next := func() (partitions []int) {
		for n := range 4 {
			partitions = append(partitions, flow.partitionFor(n))
		}
		return partitions
	}
	assert.Equal(t, []int{0, 0, 0, 0}, next())
	flow.wake([]int{4, 5, 6, 7}, 0)
	resting := flow.rest()
	assert.Equal(t, []int{4, 6, 4, 6}, next())
	flow.wake(resting, 0)
	assert.ElementsMatch(t, []int{4, 5, 6, 7}, next())
}

func TestTheLedgerAccountsForEveryMessage(t *testing.T) {
	l := newLedger()
	require.ErrorContains(t, l.account().check(), "nothing was published")
	l.published, l.stored = 4, map[int][rowsEach]int{0: {1, 1, 1}, 1: {1, 3, 2}, 3: {1, 0, 2}}
	require.NoError(t, l.setDeadLetters([][]byte{[]byte("2"), []byte("57"), []byte("57")}))
	assert.Equal(t, account{published: 4, handled: 2, duplicates: 2, poison: 1, healthy: 1, duplicateLetters: 1, lost: []int{3}}, l.account())
	require.ErrorContains(t, l.account().check(), "lack a row and have no dead letter, such as [3]")

	l.store(item{Number: 3, Rows: []int{1}})
	require.NoError(t, l.account().check())
	assert.ErrorContains(t, l.setDeadLetters([][]byte{[]byte("x")}), "damaged")
}

func TestTheServiceNotesOnlyWhatSucceeds(t *testing.T) {
	s := newService(newLedger())
	server := httptest.NewServer(s)
	defer server.Close()
	m := &Member{serviceURL: server.URL}

	all := allRows()
	both := retry.BatchError{1: errRefused, 2: errRefused}
	for _, want := range []retry.BatchError{both, both, {2: errRefused}} {
		assert.Equal(t, want, m.call(t.Context(), []item{{Number: 0, Rows: all}, {Number: 3, Rows: all}, {Number: 157, Rows: all}}))
	}
	require.Equal(t, errRefused, m.call(t.Context(), []item{{Number: 1, Rows: all}, {Number: 57, Rows: all}}))
	require.NoError(t, m.call(t.Context(), []item{{Number: 57}, {Number: 57, Rows: []int{0}}}), "only one of its rows is bad")
	s.down.Store(true)
	err := m.call(t.Context(), []item{{Number: 2, Rows: all, Parked: true, Early: true}})
	require.ErrorIs(t, err, errDown)

	a := s.ledger.account()
	assert.Equal(t, account{handled: 2, duplicates: 2, parked: 1, separate: 1, early: []int{2}}, a)
	assert.ErrorContains(t, a.check(), "before they were due")
}

func TestAProcessThatEndsUnaskedIsReported(t *testing.T) {
	died := make(chan error)
	_, err := start("member-0", exec.Command(os.Args[0], "-test.list=^$"), filepath.Join(t.TempDir(), "log"), func(err error) { died <- err })
	require.NoError(t, err)
	assert.ErrorContains(t, <-died, "member-0 ended by itself")
}
