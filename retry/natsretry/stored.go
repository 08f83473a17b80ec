package natsretry

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// storedMsg is a message as its stream has it.
type storedMsg struct {
	Sequence uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	Header   []byte    `json:"hdrs"`
	Data     []byte    `json:"data"`
}

// firstStored returns a stream's first message on subject from a sequence on, or nil if
// there is none. It needs no consumer, which a work queue would refuse.
//
// The client's GetMsg would not do. It may ask a replica that is behind, and it fails for
// a message whose headers it cannot read, without saying which that was.
func firstStored(ctx context.Context, js jetstream.JetStream, stream, subject string, from uint64) (*storedMsg, error) {
	request, err := json.Marshal(map[string]any{"seq": from, "next_by_subj": subject})
	if err != nil {
		return nil, err
	}
	reply, err := ask(ctx, js, func(ctx context.Context) (reply getReply, _ error) {
		msg, err := js.Conn().RequestWithContext(ctx, apiSubject(js, "STREAM.MSG.GET."+stream), request)
		if err == nil {
			err = json.Unmarshal(msg.Data, &reply)
		}
		if err == nil && reply.Error != nil {
			err = reply.Error
		}
		return reply, err
	})
	if errorCode(err) == jetstream.JSErrCodeMessageNotFound {
		return nil, nil
	}
	return reply.Message, err
}

type getReply struct {
	Message *storedMsg          `json:"message"`
	Error   *jetstream.APIError `json:"error"`
}

func (m *storedMsg) headers() (nats.Header, error) {
	if len(m.Header) == 0 {
		return nil, nil
	}
	return nats.DecodeHeadersMsg(m.Header)
}

// apiSubject is the subject on which js would make a request.
func apiSubject(js jetstream.JetStream, request string) string {
	switch opts := js.Options(); {
	case opts.APIPrefix != "":
		return strings.TrimSuffix(opts.APIPrefix, ".") + "." + request
	case opts.Domain != "":
		return "$JS." + opts.Domain + ".API." + request
	}
	return jetstream.DefaultAPIPrefix + request
}
