package kafkaretry_test

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func withHeader(r *kgo.Record, key, value string) *kgo.Record {
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	return r
}

// groupsLetter returns dead letter n, as c's group would store it.
func (c *cluster) groupsLetter(n int) *kgo.Record {
	return withHeader(withHeader(c.letterFrom("0", n), "Rebound-Origin-Offset", strconv.Itoa(n)), "Rebound-Origin-Group", c.group)
}

func (c *cluster) sendLetters(n int) {
	for i := range n {
		c.send(c.groupsLetter(i))
	}
}

func listAll(ctx context.Context, client *kgo.Client, topic string) (letters []kafkaretry.Letter, _ error) {
	ctx, cancel := context.WithTimeout(ctx, brokertest.Patience)
	defer cancel()
	for letter, err := range kafkaretry.ListDeadLetters(ctx, client, topic) {
		if err != nil {
			return letters, err
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

func (c *cluster) list() []kafkaretry.Letter {
	letters, err := listAll(c.t.Context(), c.producer, c.dead)
	require.NoError(c.t, err)
	return letters
}

func (c *cluster) listed() (all []int) {
	for _, letter := range c.list() {
		all = append(all, number(letter.Record))
	}
	return all
}

func TestListingHasTheLettersThatWereThereWhenItBegan(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	assert.Empty(t, c.list())
	require.NoError(t, c.admin.GrowTopic(t.Context(), c.dead, 3))
	c.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	add := func(n int, partition int32) {
		letter := c.groupsLetter(n)
		letter.Partition, letter.Key = partition, noise(400_000) // A partition takes several fetches.
		c.send(letter)
	}
	for n := range 8 {
		add(n, int32(n/4*2))
	}
	var seen []int
	for letter, err := range kafkaretry.ListDeadLetters(t.Context(), c.producer, c.dead) {
		require.NoError(t, err)
		seen = append(seen, number(letter.Record))
		add(100, int32(len(seen)%3))
	}
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, seen)
	assert.Len(t, c.list(), 16, "a listing consumes nothing")
	for _, err := range kafkaretry.ListDeadLetters(t.Context(), c.producer, c.dead) {
		require.NoError(t, err)
		break
	}
	_, err := c.admin.Partitions(t.Context(), c.dead+".replayed")
	require.ErrorIs(t, err, kerr.UnknownTopicOrPartition, "and writes nothing")
	_, err = listAll(t.Context(), c.producer, c.dead+"-mistyped")
	assert.ErrorContains(t, err, "no such topic")
}

func TestReplayToAllIsCountedAndRecorded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.send(&kgo.Record{Topic: c.in, Partition: 1, Value: []byte("7"), Headers: traced})
	c.join(retry.Policy{}, c.toDead(), fail)
	for replays := range 3 {
		c.awaitCommit(1, int64(replays+1))
		letters := c.list()
		require.Len(t, letters, 1)
		assert.Equal(t, replays, letters[0].Replays)
		require.NoError(t, letters[0].ReplayToAll(t.Context()))
		require.NoError(t, letters[0].ReplayToAll(t.Context()))
	}
	records := c.read(c.in)
	require.Len(t, records, 4)
	assert.Equal(t, []string{"traceparent=" + traceparent, "Rebound-Replays=3"}, lines(records[3].Headers))
}

func TestReplayToGroupHasFreshRetriesAndReachesNoOtherGroup(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	var attempts, bystander journal
	c.as(c.group+"-other", c.in).join(quickly, c.parking(), bystander.handle)
	c.join(every(10*time.Millisecond, 1), c.parking(), func(ctx context.Context, _ *kgo.Record) (int, error) {
		attempts.Note(retry.AttemptFrom(ctx).Number)
		return 0, errFlaky
	})
	c.poll("the letter", func() bool { return len(c.list()) == 1 })
	first := c.list()[0]
	require.NoError(t, first.ReplayToGroup(t.Context(), "parked"))
	c.poll("the next letter", func() bool { return len(c.list()) == 1 })

	second := c.list()[0]
	assert.Equal(t, first.Origin, second.Origin)
	assert.Equal(t, []int{1, 2}, []int{second.Replays, second.Attempts})
	assert.Equal(t, []int{1, 2, 1, 2}, attempts.All())
	c.produce(0, 1)
	c.poll("the other group", func() bool { return bystander.Distinct() == 2 })
	assert.Equal(t, []int{0, 1}, bystander.All())
}

func TestLetterThatCannotBeReplayedStopsNoListingAndIsKept(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.createTopic(c.tier("1s"), 1, map[string]string{"max.message.bytes": "2000"})
	large := c.groupsLetter(6)
	large.Key = noise(1900)
	c.send(&kgo.Record{Topic: c.dead}, withHeader(c.groupsLetter(1), "Rebound-Format", "2"), c.letterFrom("0", 2),
		withHeader(c.groupsLetter(3), "Rebound-Origin-Group", "other"), withHeader(c.groupsLetter(4), "Rebound-Origin-Offset", "x"),
		withHeader(c.groupsLetter(5), "Rebound-Origin-Partition", "x"), large, c.groupsLetter(7))
	letters := c.list()
	require.Len(t, letters, 8)
	for i, want := range []string{"Origin is missing", "only format 1", "names no group", `no parking of group "other"`, "not a position", "not a number", "MESSAGE_TOO_LARGE"} {
		require.ErrorContains(t, letters[i].ReplayToGroup(t.Context(), "parked"), want)
		assert.Equal(t, i < 2, letters[i].Damage != nil)
	}
	require.NoError(t, letters[7].ReplayToGroup(t.Context(), "parked"))
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6}, c.listed())
	assert.Equal(t, []int{7}, numbers(c.read(c.tier("1s"))))
	assert.Empty(t, c.read(c.in))
}

func TestLetterWithNoRoomForItsCountIsReplayedWithoutIt(t *testing.T) {
	t.Parallel()
	const limit, overhead = 20_000, 72
	c := newCluster(t, 1)
	c.in += "-tight"
	c.createTopic(c.in, 1, map[string]string{"max.message.bytes": strconv.Itoa(limit)})
	letter := c.groupsLetter(0)
	letter.Key, letter.Value = nil, noise(limit-overhead)
	c.send(letter)
	require.NoError(t, c.list()[0].ReplayToAll(t.Context()))
	replayed := c.read(c.in)[0]
	assert.True(t, bytes.Equal(letter.Value, replayed.Value))
	assert.Empty(t, replayed.Headers)
}

func TestListingEndsAtTransactions(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	writer, dead := c.client(kgo.TransactionalID(c.group)), c.as(c.group, c.dead)
	dead.transact(writer, kgo.TryCommit, "1")
	dead.transact(writer, kgo.TryAbort, "2")
	require.NoError(t, writer.BeginTransaction())
	require.NoError(t, writer.ProduceSync(t.Context(), c.groupsLetter(3)).FirstErr())
	assert.Equal(t, []int{1, 1, 1}, c.listed())
}

func TestListingEndsWhereCompactionHasRemovedTheLastRecords(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.sendLetters(1)
	// The broker says that the log ends at 5, and has nothing after the letter.
	c.fake.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.fake.KeepControl()
		req := r.(*kmsg.ListOffsetsRequest)
		resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: c.dead, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 5}}}}
		return resp, nil, req.Topics[0].Partitions[0].Timestamp == -1
	})
	assert.Equal(t, []int{0}, c.listed())
}

func TestListingGoesOnWhenRetentionOrALeaderMoves(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1, kfake.NumBrokers(2))
	for n := range 6 {
		letter := c.groupsLetter(n)
		letter.Key = noise(900_000) // Each takes a fetch.
		c.send(letter)
	}
	var seen []int
	for letter, err := range kafkaretry.ListDeadLetters(t.Context(), c.producer, c.dead) {
		require.NoError(t, err)
		switch seen = append(seen, number(letter.Record)); len(seen) {
		case 1:
			require.NoError(t, c.fake.DeleteRecords(c.dead, 0, 2))
		case 2:
			require.NoError(t, c.fake.MoveTopicPartition(c.dead, 0, 1-c.fake.LeaderFor(c.dead, 0)))
		case 3:
			require.NoError(t, c.fake.DeleteRecords(c.dead, 0, 6))
		}
	}
	assert.Equal(t, []int{0, 2, 3}, seen)
	assert.Empty(t, c.list())
}

func TestReplayThatIsNotRecordedIsADuplicateAndTheNextIsRefused(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1)
	c.sendLetters(3)
	letters := c.list()
	require.NoError(t, letters[0].ReplayToAll(t.Context()))
	fault := c.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: c.dead + ".replayed", Err: kerr.TopicAuthorizationFailed, Count: -1})
	require.NoError(t, letters[1].ReplayToAll(t.Context()))
	require.ErrorIs(t, letters[2].ReplayToAll(t.Context()), kerr.TopicAuthorizationFailed)
	assert.Equal(t, []int{0, 1}, numbers(c.read(c.in)))

	fault.Remove()
	for _, letter := range c.list() {
		require.NoError(t, letter.ReplayToAll(t.Context()))
	}
	assert.Equal(t, []int{0, 1, 1, 2}, numbers(c.read(c.in)))
	assert.Empty(t, c.list())
}

func TestTwoRunsAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	const n = 20
	c := newCluster(t, 1)
	c.sendLetters(n)
	late := c.list()
	var runs sync.WaitGroup
	for _, letters := range [][]kafkaretry.Letter{c.list(), c.list()} {
		runs.Go(func() {
			for _, letter := range letters {
				assert.NoError(t, letter.ReplayToAll(t.Context()))
			}
		})
	}
	runs.Wait()
	replayed := numbers(c.read(c.in))
	t.Logf("%d replays of %d letters", len(replayed), n)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(replayed))), n)
	assert.Empty(t, c.list())

	require.NoError(t, late[0].ReplayToAll(t.Context()))
	assert.Len(t, c.read(c.in), len(replayed), "a run that is behind repeats nothing")
}

func TestRecordOfReplaysFormat1(t *testing.T) {
	t.Parallel()
	c := documented(t)
	for n := range 3 {
		letter := c.groupsLetter(n)
		letter.Timestamp = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		c.send(letter)
	}
	c.createTopic("dead.replayed", 1, nil)
	want := fixture(t, "replays-format-1.json")
	c.send(want...)
	assert.Equal(t, []int{0, 2}, c.listed())

	c.send(&kgo.Record{Topic: "dead.replayed", Key: want[1].Key})
	require.Equal(t, []int{0, 1, 2}, c.listed(), "a tombstone takes a record back")
	require.NoError(t, c.list()[1].ReplayToAll(t.Context()))
	written := c.read("dead.replayed")[3:]
	require.Len(t, written, len(want))
	for i, r := range written {
		assert.Equal(t, want[i].Key, r.Key)
		assert.Equal(t, want[i].Headers, r.Headers)
		_, err := time.Parse(time.RFC3339, string(r.Value))
		assert.NoError(t, err)
	}
}

func TestPatternPassesOverTheRecordOfReplays(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1).beside("dead.replayed")
	c.send(fixture(t, "replays-format-1.json")...)
	var j journal
	c.join(quickly, options{}, j.handle, byPattern...)
	c.awaitCommit(0, 2)
	assert.Empty(t, j.All())
}

func TestDocumentedPermissionsSufficeForLetters(t *testing.T) {
	slow(t)
	const topic = kmsg.ACLResourceTypeTopic
	guarded, err := kgo.NewClient(kgo.SeedBrokers(sharedBroker(t).SASLAddr()), login("secret"))
	require.NoError(t, err)
	defer guarded.Close()
	c := newCluster(t, 1)
	c.createTopic(c.tier("1s"), 1, nil)
	c.sendLetters(1)
	letters, err := listAll(t.Context(), guarded, c.dead)
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)

	c.allow(topic, c.tier("1s"), kmsg.ACLOperationWrite)
	c.allow(topic, c.dead, kmsg.ACLOperationRead)
	c.poll("leave to list", func() bool {
		letters, err = listAll(t.Context(), guarded, c.dead)
		return err == nil
	})
	require.ErrorContains(t, letters[0].ReplayToGroup(t.Context(), "parked"), "cannot record replays")
	assert.Empty(t, c.read(c.tier("1s")))

	c.allow(topic, c.dead+".replayed", kmsg.ACLOperationWrite, kmsg.ACLOperationCreate)
	c.poll("leave to replay", func() bool { return letters[0].ReplayToGroup(t.Context(), "parked") == nil })
	assert.Len(t, c.read(c.tier("1s")), 1)
	assert.Empty(t, c.list())
}
