package kafkaretry

import (
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchMemory is what one broker's answer to a fetch should take once it is decompressed.
	fetchMemory = 8 << 20
	// firstFetchBytes is small, since the compression is not yet known.
	firstFetchBytes = 256 << 10
	// unchosenFetchBytes is odd, so that it can be told from a user's FetchMaxBytes.
	unchosenFetchBytes = fetchMemory + 1
)

// fetchSize fits FetchMaxBytes, which counts compressed bytes, to fetchMemory.
type fetchSize struct {
	client        *kgo.Client // nil if the user has chosen a size
	perPartition  int32
	packed, plain atomic.Int64 // fetched since the last adjustment
}

func (f *fetchSize) begin(client *kgo.Client) {
	if option[int32](client, kgo.FetchMaxBytes) == unchosenFetchBytes {
		f.client, f.perPartition = client, option[int32](client, kgo.FetchMaxPartitionBytes)
		f.set(firstFetchBytes)
	}
}

func (f *fetchSize) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	f.packed.Add(int64(batch.CompressedBytes))
	f.plain.Add(int64(batch.UncompressedBytes))
}

// adjust allows at most four times what was fetched, so that a few small batches do
// not speak for a backlog.
func (f *fetchSize) adjust() {
	packed, plain := f.packed.Swap(0), f.plain.Swap(0)
	if f.client != nil && packed > 0 {
		f.set(int32(min(fetchMemory*packed/max(plain, packed)+1, max(4*packed, firstFetchBytes))))
	}
}

func (f *fetchSize) set(limit int32) { f.client.UpdateFetchMaxBytes(limit, min(limit, f.perPartition)) }
