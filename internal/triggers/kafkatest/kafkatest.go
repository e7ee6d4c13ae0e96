// Package kafkatest is a broker for tests that speaks Kafka's protocol, and holds offsets but no messages.
package kafkatest

import (
	"sync"
	"testing"

	"github.com/IBM/sarama"
)

// Topic and Group are the only ones that the broker knows.
const (
	Topic = "orders"
	Group = "workers"
)

// NoCommit is the committed offset of a partition that the group has never read.
const NoCommit = -1

// Partition is the offsets of the oldest message, of the group's commit and of the next message.
type Partition struct{ Start, Committed, End int64 }

// Broker listens on loopback until the test ends.
type Broker struct {
	t    testing.TB
	mock *sarama.MockBroker
	// Kill closes the broker and its connections.
	Kill func()
}

// tolerant lets clients hang up in mid-request, as one that is stopped does.
type tolerant struct{ testing.TB }

func (tolerant) Errorf(string, ...any) {}

// Start starts a Broker.
func Start(t testing.TB, partitions ...Partition) *Broker {
	t.Helper()
	b := &Broker{t: t, mock: sarama.NewMockBroker(tolerant{t}, 1)}
	b.Kill = sync.OnceFunc(b.mock.Close)
	t.Cleanup(b.Kill)
	b.Set(partitions...)
	return b
}

// Address is the host and port.
func (b *Broker) Address() string { return b.mock.Addr() }

// Set replaces the topic's partitions.
func (b *Broker) Set(partitions ...Partition) {
	metadata := sarama.NewMockMetadataResponse(b.t).SetBroker(b.mock.Addr(), b.mock.BrokerID()).SetController(b.mock.BrokerID())
	offsets, commits := sarama.NewMockOffsetResponse(b.t), sarama.NewMockOffsetFetchResponse(b.t)
	for i, p := range partitions {
		id := int32(i)
		metadata.SetLeader(Topic, id, b.mock.BrokerID())
		offsets.SetOffset(Topic, id, sarama.OffsetOldest, p.Start).SetOffset(Topic, id, sarama.OffsetNewest, p.End)
		commits.SetOffset(Group, Topic, id, p.Committed, "", sarama.ErrNoError)
	}
	b.mock.SetHandlerByMap(map[string]sarama.MockResponse{
		"ApiVersionsRequest":     sarama.NewMockApiVersionsResponse(b.t),
		"MetadataRequest":        metadata,
		"FindCoordinatorRequest": sarama.NewMockFindCoordinatorResponse(b.t).SetCoordinator(sarama.CoordinatorGroup, Group, b.mock),
		"OffsetRequest":          offsets,
		"OffsetFetchRequest":     commits,
	})
}
