package signing

import (
	"context"
	"crypto/tls"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// resumer answers the nth resumption.
type resumer struct {
	APIServers
	calls  atomic.Int32
	answer func(n int32) (bool, error)
}

func (r *resumer) Resumes(context.Context, *pb.Replica, *tls.ClientSessionState) (bool, error) {
	return r.answer(r.calls.Add(1))
}

func confirmAt(t *testing.T, address string, answer func(n int32) (bool, error)) (steady bool, calls int32, err error) {
	servers := &resumer{answer: answer}
	in := interview{answers: &pb.ReplicaAnswers{Replica: &pb.Replica{Address: address}}}
	steady, err = (&cluster{servers: servers}).confirm(t.Context(), trust.Probe{}, in, &ticket{})
	return steady, servers.calls.Load(), err
}

func TestConfirmationsOfANameShareNoLookup(t *testing.T) {
	var open atomic.Int32
	steady, calls, err := confirmAt(t, "api.example.com:6443", func(int32) (bool, error) {
		defer open.Add(-1)
		alone := open.Add(1) == 1
		runtime.Gosched()
		return alone, nil
	})
	if !steady || calls != confirmations || err != nil {
		t.Errorf("after %d calls, steady is %t (error: %v)", calls, steady, err)
	}
}

func TestAnotherProcessCountsEvenIfAConnectionFails(t *testing.T) {
	for _, alternates := range []bool{false, true} {
		steady, _, err := confirmAt(t, "[::1]:6443", func(n int32) (bool, error) {
			if n == 1 {
				return false, errors.New("it is closed")
			}
			return n < confirmations || !alternates, nil
		})
		if steady || (err == nil) != alternates {
			t.Errorf("where alternates is %t, steady is %t (error: %v)", alternates, steady, err)
		}
	}
}
