package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/probe"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/incident"
	pb "github.com/purser/purser/proto/purser/v1"
)

const containHelp = `End each credential in a leaked file, and nobody else's. FILE is a kubeconfig, a certificate,
a token, or a log, manifest or archive that has them, and may be - for stdin. No key or token is sent to the server.

For each credential, Purser takes the narrowest remedy that really ends it:
  - a credential that Purser issued, or a bound token: block it. For a member, block the user too
  - a certificate of the cluster's own CA: block its user, after giving the nodes a new admin.conf if need be
  - a legacy token: delete its Secret
  - a class's certificate in system:masters, a signer's key, or where the cluster cannot block: revoke the class
  - a certificate of the cluster's own CA that no block can deny, such as super-admin.conf: with --rotate-ca, replace
    that CA. See purser rotation start
It also replaces the leaves that the holder could read, and closes every client's connections, one replica at a time.
--dry-run shows the remedies, and whom they affect.

With --wait, the command then tries the leaked credentials on each replica that it can reach, and exits 0 only if the
incident is Contained and none was accepted. Without --wait, exit 0 means only that each credential has a remedy under
way. Exit status 1 says what a person must do, and 2 that the file has no readable credential.

Tokens, role bindings and workloads that the holder made stay: see purser incident trace.`

func (c *cli) containCommand() *cobra.Command {
	request := &pb.CreateIncidentRequest{}
	cmd := command("contain FILE", "End the credentials in a leaked file, and prove it")
	cmd.Long = containHelp
	cmd.Example = `  purser contain leaked.kubeconfig --dry-run
  purser contain leaked.kubeconfig --reason "laptop stolen" --wait`
	flags := cmd.Flags()
	flags.StringVar(&request.Id, "id", "", "the incident's id; a repeat starts nothing (default: a new id)")
	flags.StringVar(&request.Reason, "reason", "", reasonUsage)
	flags.BoolVar(&request.ValidateOnly, "dry-run", false, "show the remedies; change and record nothing")
	flags.BoolVar(&request.RotateCa, "rotate-ca", false,
		"replace a cluster's own CA if nothing less will do (needs admin)")
	wait := flags.Bool("wait", false, "show each step, and exit 0 only once the incident is Contained")
	timeout := timeoutFlag(cmd)
	return c.client(cmd, func(ctx context.Context, args []string) error {
		found, err := readLeak(args[0])
		if err == nil {
			request.Credentials, err = c.publicParts(ctx, found)
		}
		if err != nil {
			return err
		}
		request.Id = cmp.Or(request.GetId(), newID())
		i, err := starter[*pb.CreateIncidentRequest, *pb.Incident]{
			"incident", c.incidents.CreateIncident, c.getIncident,
		}.run(ctx, c, cmd, request, timeout)
		switch {
		case err != nil:
			return err
		case request.GetValidateOnly():
			return cmp.Or(printOne(c.format, i, showPlan), errNeedsPerson(i))
		case *wait:
			return c.awaitIncident(ctx, i.GetId(), *timeout, found)
		}
		return cmp.Or(printOne(c.format, i, showIncidentResult), errNeedsPerson(i))
	})
}

// readLeak refuses a file that has nothing but public CAs, or nothing that can be read.
func readLeak(name string) ([]leak.Credential, error) {
	found, err := readCredentials(name)
	if err != nil {
		return nil, err
	}
	isPublic := func(c leak.Credential) bool { return c.Cert != nil && c.Cert.IsCA && c.Secret == nil && c.Source == "" }
	found = slices.DeleteFunc(found, isPublic)
	if len(found) == 0 {
		return nil, badInputf("%s has no credential that Purser can read, and a CA's certificate without its key is none: "+
			"give a kubeconfig with a user, a client certificate or a token", inputName(name))
	}
	if first := found[0]; !slices.ContainsFunc(found, func(c leak.Credential) bool { return !c.Kind.Unread() }) {
		return nil, badInputf("nothing was done, since Purser cannot read the %s (%s), and it may still work. %s",
			first.Kind, cmp.Or(first.Source, "in the file"), first.Kind.Advice(nil, time.Now()))
	}
	return found, nil
}

// publicParts returns what the server may know of each credential. It checks the tokens' signatures here.
func (c *cli) publicParts(ctx context.Context, found []leak.Credential) (parts []*pb.LeakedCredential, err error) {
	var keys *pb.ListTokenKeysResponse
	if slices.ContainsFunc(found, func(c leak.Credential) bool { return c.Kind == leak.Token && c.Secret != nil }) {
		if keys, err = c.incidents.ListTokenKeys(ctx, &pb.ListTokenKeysRequest{}); err != nil {
			return nil, err
		}
		progressEach("warning", keys.GetNotes())
	}
	for _, each := range found {
		part := &pb.LeakedCredential{Source: each.Source, Kind: string(each.Kind), KeyId: each.KeyID}
		if part.Token = each.Secret.Claims(keys.GetClusters()); each.Cert != nil {
			part.Certificate, part.Intermediates = each.Cert.Proto(), each.Chain.Protos()
		}
		parts = append(parts, part)
	}
	return parts, nil
}

const (
	trialTimeout = 3 * time.Second
	trialsAtOnce = 32
)

// tryLeaked presents each credential that has ended to the servers of Purser's config, and records their answers.
func (c *cli) tryLeaked(ctx context.Context, i *pb.Incident, found []leak.Credential) (*pb.Incident, error) {
	if len(incident.Clusters(i)) == 0 || fsm.In(i, incident.Closed) {
		return i, nil
	}
	servers, err := c.incidents.ListTrialServers(ctx, &pb.ListTrialServersRequest{Id: i.GetId()})
	if err != nil {
		return nil, err
	}
	t := &trials{ctx: ctx}
	t.group.SetLimit(trialsAtOnce)
	for index, credential := range found {
		if credential.Secret == nil || !incident.HasEnded(i, index) {
			continue
		}
		for _, cluster := range servers.GetClusters() {
			t.addCluster(cluster, index, credential, incident.For(i, index))
		}
	}
	if _ = t.group.Wait(); len(t.all) == 0 {
		return i, nil
	}
	return c.incidents.RecordTrials(ctx, &pb.RecordTrialsRequest{Id: i.GetId(), Trials: t.all})
}

type trials struct {
	ctx   context.Context
	group errgroup.Group
	all   []*pb.Trial
}

func (t *trials) add(trial *pb.Trial, run func(context.Context) (pb.Trial_Outcome, int)) {
	t.all = append(t.all, trial)
	t.group.Go(func() error {
		ctx, cancel := context.WithTimeout(t.ctx, trialTimeout)
		defer cancel()
		outcome, status := run(ctx)
		if status == 0 { // an agent may just have closed the connection
			outcome, status = run(ctx)
		}
		trial.Outcome, trial.HttpStatus = outcome, int32(status) //nolint:gosec // three digits
		return nil
	})
}

func (t *trials) addCluster(cluster *pb.TrialServers, index int, credential leak.Credential, remedies []*pb.Remedy) {
	remedies = slices.DeleteFunc(remedies, func(r *pb.Remedy) bool { return r.GetCluster() != cluster.GetCluster() })
	if len(remedies) == 0 {
		return
	}
	leaked := probe.Leaked{Token: credential.Secret.Token}
	if credential.Cert != nil {
		leaked.Client = &tls.Certificate{Certificate: [][]byte{credential.Cert.Raw}, PrivateKey: credential.Secret.Key}
		for _, ca := range credential.Chain {
			leaked.Client.Certificate = append(leaked.Client.Certificate, ca.Raw)
		}
	}
	server := probe.Server{Name: cluster.GetTlsServerName()}
	if len(cluster.GetServerCas()) > 0 {
		server.Roots = x509.NewCertPool()
		server.Roots.AppendCertsFromPEM(cluster.GetServerCas())
	}
	kubelets := leaked.Client != nil &&
		slices.ContainsFunc(remedies, func(r *pb.Remedy) bool { return r.GetTarget().GetKubelets() })
	trial := func(address string) *pb.Trial {
		number := uint32(index) //nolint:gosec // an index
		return &pb.Trial{Credential: number, Cluster: cluster.GetCluster(), Address: address}
	}
	for _, address := range cluster.GetAddresses() {
		replica := server
		replica.Address = address
		t.add(trial(address),
			func(ctx context.Context) (pb.Trial_Outcome, int) { return probe.TryAPIServer(ctx, replica, leaked) })
		// A replica on loopback is behind a tunnel, and the kubelet there would be another cluster's.
		if host, _, _ := net.SplitHostPort(address); kubelets && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			t.add(trial(probe.KubeletAt(host)), func(ctx context.Context) (pb.Trial_Outcome, int) {
				return probe.TryKubelet(ctx, host, leaked.Client)
			})
		}
	}
}
