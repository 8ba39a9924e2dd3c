package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/purser/purser/test/lab"
)

// onAPair returns running replicas that have both hosts in their URL. They leave a revocation as it was requested.
func onAPair(t *testing.T) (r *replicas, standby *lab.Postgres) {
	r = newReplicas(newSite(t))
	standby = r.postgres.NewSynchronousStandby(t)
	r.hosts = append(r.hosts, standby)
	r.configure(hyperShift + "  - {name: gone, kubeconfig: purser.kubeconfig, namespace: missing, " +
		"layout: hypershift, signing: managed, apiServers: {endpoints: $ENDPOINTS}}\n")
	r.serve()
	r.a.must(r.a.AwaitTrusted(r.a.ctx, "prod"))
	return r, standby
}

func (s site) request(id string) lab.Result {
	return s.Run(s.ctx, "revoke", "--cluster", "gone", "--class", customer, "--id", id)
}

func TestARequestIsAcknowledgedOnlyOnceTheStandbyHasIt(t *testing.T) {
	t.Parallel()
	r, standby := onAPair(t)
	s := r.a
	leader, follower := r.roles()
	s.must(leader.request("kept").Err())
	// With no leader, no renewal is first in the queue for the standby, so the request's own commit is.
	r.sql("UPDATE purser_lease SET holder = 'another', expires = 'infinity'")
	leader.awaitLog("this replica no longer leads", 1)
	s.eventually(func() error { return errors.Join(leader.request("kept").Err(), follower.request("kept").Err()) })

	standby.Crash()
	for _, through := range []site{leader, leader, follower} {
		result := through.request("doubtful")
		if result.Exit == 0 {
			t.Fatalf("the request is acknowledged, and only the primary has it:\n%s", result.Stdout)
		}
		s.contains(result.Stderr, "synchronous standby has not confirmed", "synchronous_standby_names")
		s.must(r.postgres.Await(s.ctx, r.database,
			"EXISTS (SELECT FROM purser_records WHERE position('doubtful' IN data) > 0)"))
	}

	// Neither replica has seen or signed what the failover loses, so both go on.
	r.postgres.Crash()
	s.must(errors.Join(standby.Start(s.ctx), standby.Promote(s.ctx)))
	s.must(standby.Exec(s.ctx, r.database, "UPDATE purser_lease SET expires = now()"))
	s.eventually(func() error { return follower.request("doubtful").Err() })
	s.eventually(func() error { return leader.Run(s.ctx, "revocation", "get", "doubtful").Err() })
	r.stop()
	r.serve()
	s.contains(s.out(0, "revocation list"), "kept", "doubtful")
	s.revoke(0, "r1", customer, "--wait")
}

func TestReplicasFollowASwitchover(t *testing.T) {
	t.Parallel()
	r, standby := onAPair(t)
	s := r.a
	s.must(s.request("before").Err())
	s.must(r.postgres.Set(s.ctx, "default_transaction_read_only", "on"))
	s.contains(s.request("after").Stderr, "no PostgreSQL host of the URL takes writes", r.postgres.Address(),
		standby.Address())
	s.must(errors.Join(standby.AwaitReplay(s.ctx, r.postgres), standby.Promote(s.ctx)))

	s.eventually(func() error { return r.b.request("after").Err() })
	s.eventually(func() error { return s.Run(s.ctx, "revocation", "get", "after").Err() })
	s.revoke(0, "r1", customer, "--wait")
	s.must(r.postgres.Await(s.ctx, r.database,
		"NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'purser')"))
	if list := r.b.out(0, "revocation list"); !strings.Contains(list, "before") {
		t.Errorf("a request is lost:\n%s", list)
	}
	r.stop()
}
