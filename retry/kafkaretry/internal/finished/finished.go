// Package finished reads and writes a commit's metadata, which says what is finished beyond
// the committed offset. It is stored data, and docs/kafka.md describes its format.
package finished

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
	"strings"

	"github.com/rebound-go/rebound/retry/consumer"
)

const prefix = "rebound:1:"

var encoding = base64.RawURLEncoding

// Partition is what the metadata belongs to, along with an offset.
type Partition struct {
	TopicID [16]byte
	Number  int32
}

func (p Partition) header(offset int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(p.TopicID[:], uint32(p.Number)), uint64(offset))
}

// Encode returns the metadata for as many of c's spans as fit in room bytes, or "" if none does.
// Without a topic's id or an epoch, a reader could not tell that it has the same records.
func Encode(p Partition, c consumer.Checkpoint, room int) string {
	if p.TopicID == [16]byte{} || c.LastEpoch < 0 {
		return ""
	}
	room = encoding.DecodedLen(max(room-len(prefix), 0)) - crc32.Size
	data := binary.BigEndian.AppendUint32(p.header(c.Offset), uint32(c.LastEpoch))
	empty, at := len(data), c.Offset
	for _, s := range c.Beyond {
		longer := binary.AppendUvarint(binary.AppendUvarint(data, uint64(s.From-at)), uint64(s.To-s.From))
		if len(longer) > room {
			break
		}
		data, at = longer, s.To
	}
	if len(data) == empty {
		return ""
	}
	return prefix + encoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// Recognises reports whether metadata claims to be of a format that Decode reads.
func Recognises(metadata string) bool { return strings.HasPrefix(metadata, prefix) }

// Decode returns the checkpoint of a commit. It has no spans unless the metadata is whole, and
// was written for that partition and offset.
func Decode(p Partition, committed consumer.Position, metadata string) consumer.Checkpoint {
	bare := consumer.Checkpoint{Position: committed}
	text, ours := strings.CutPrefix(metadata, prefix)
	data, err := encoding.DecodeString(text)
	end := len(data) - crc32.Size
	if !ours || err != nil || end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return bare
	}
	body, belongs := bytes.CutPrefix(data[:end], p.header(committed.Offset))
	if !belongs || len(body) < 4 {
		return bare
	}
	c := consumer.Checkpoint{Position: committed, LastEpoch: int32(binary.BigEndian.Uint32(body))}
	for at, rest := committed.Offset, bytes.NewReader(body[4:]); rest.Len() > 0; {
		from, fromOK := advance(at, rest)
		to, toOK := advance(from, rest)
		if !fromOK || !toOK {
			return bare
		}
		c.Beyond, at = append(c.Beyond, consumer.Span{From: from, To: to}), to
	}
	return c
}

func advance(offset int64, r *bytes.Reader) (_ int64, ok bool) {
	step, err := binary.ReadUvarint(r)
	return offset + int64(step), err == nil && step <= uint64(math.MaxInt64-offset)
}
