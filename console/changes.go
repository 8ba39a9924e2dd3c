package console

import (
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	// gather makes one event of the records that come close together.
	gather = 50 * time.Millisecond
	// heartbeat keeps proxies from closing the stream, and refreshes what the log does not hold, such as the time left.
	heartbeat = 10 * time.Second
)

// sendChanges sends an event at once, and then after each record that the visitor may see. An event has no content: the
// page is fetched again. The stream ends when the server goes.
func (c *console) sendChanges(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	changed, err := c.follow(ctx)
	if status.Code(err) == codes.PermissionDenied {
		changed, err = nil, nil // a member has no history, and gets only the heartbeat
	}
	if err != nil {
		sendError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // for an nginx in front
	for open := true; open; {
		if _, err := io.WriteString(w, "data: changed\n\n"); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case _, open = <-changed:
			time.Sleep(gather)
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return
		}
	}
}

// follow returns once no later record can be missed. The channel is closed when the stream ends.
func (c *console) follow(ctx context.Context) (<-chan struct{}, error) {
	stream, err := c.history.ReadHistory(ctx, &pb.ReadHistoryRequest{Follow: true, FromEnd: true})
	if err != nil {
		return nil, err
	}
	if header, _ := stream.Header(); header == nil { // Recv has the status
		_, err := stream.Recv()
		return nil, err
	}
	changed := make(chan struct{}, 1)
	go func() {
		defer close(changed)
		_ = receive(stream, func(*pb.Record) error { // the page connects again, and learns the cause then
			select {
			case changed <- struct{}{}:
			default:
			}
			return nil
		})
	}()
	return changed, nil
}
