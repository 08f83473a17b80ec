package kafkaretry

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitByName keeps a commit to the versions that name topics. Later ones have only their ids.
type commitByName struct{ *kmsg.OffsetCommitRequest }

func (commitByName) MaxVersion() int16 { return 9 }

// sendCommit suits a broker that gives no topic ids, yet offers commits by id. The client
// has no way to limit one request's version, and does not route a request of our type.
func sendCommit(ctx context.Context, client *kgo.Client, req *kmsg.OffsetCommitRequest) (*kmsg.OffsetCommitResponse, error) {
	if !slices.ContainsFunc(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.TopicID == noTopicID }) {
		return req.RequestWith(ctx, client)
	}
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey = req.Group
	coordinator, err := find.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(coordinator.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	answer, err := client.Broker(int(coordinator.NodeID)).RetriableRequest(ctx, commitByName{req})
	resp, _ := answer.(*kmsg.OffsetCommitResponse)
	return resp, err
}
