package rpc

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/adapters/signing"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/command"
)

// This file reads the clusters for an incident.

const (
	maxLeaks = 500
	// readWithin keeps one cluster that hangs from delaying the remedies in all others for long.
	readWithin = 5 * time.Second
)

var (
	keyIDPattern   = regexp.MustCompile(`^([0-9a-f]{64})?$`)
	tokenIDPattern = regexp.MustCompile(`^[\w.-]{0,128}$`)
)

// checkLeaks keeps of a request only what is fit for the log.
func (s incidentService) checkLeaks(ctx context.Context, given []*pb.LeakedCredential) ([]incident.Leak, error) {
	if len(given) == 0 || len(given) > maxLeaks {
		return nil, invalidf("there are %d credentials, and an incident has 1 to %d: split the file", len(given), maxLeaks)
	}
	leaks := make([]incident.Leak, len(given))
	for i, c := range given {
		kind := leak.Kind(c.GetKind())
		if kind.Advice(nil, s.Now()) == "" || !keyIDPattern.MatchString(c.GetKeyId()) ||
			len(c.GetSource()) > maxReasonLength ||
			keyLike.MatchString(c.GetSource()) || len(c.GetIntermediates()) > trust.MaxIntermediates {
			return nil, invalidf("credential %d has an unknown kind, or a source, key id or chain that is not valid", i+1)
		}
		kept := &pb.LeakedCredential{Source: c.GetSource(), Kind: c.GetKind(), KeyId: c.GetKeyId(), Token: c.GetToken()}
		leaks[i] = incident.Leak{LeakedCredential: kept, Advice: kind.Advice(nil, s.Now())}
		if err := s.checkClaims(ctx, c.GetToken()); err != nil {
			return nil, err
		}
		if c.GetCertificate() == nil {
			continue
		}
		cert, err := trust.ParseCert(c.GetCertificate().GetDer())
		if err != nil {
			return nil, invalidf("the certificate of credential %d is not one in DER", i+1)
		}
		path := cert.Path(func(*trust.Cert) trust.Certs { return trust.ParseLogged(c.GetIntermediates()...) })
		kept.Certificate, kept.Intermediates = cert.Proto(), path[1:].Protos()
		leaks[i].Path, leaks[i].Advice = path, kind.Advice(cert, s.Now())
	}
	return leaks, nil
}

func (s incidentService) checkClaims(ctx context.Context, t *pb.TokenClaims) error {
	if t == nil {
		return nil
	}
	isName := func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
	if !isName(t.GetNamespace()) || !isName(t.GetServiceAccount()) || t.GetSecret() != "" && !isName(t.GetSecret()) ||
		!tokenIDPattern.MatchString(t.GetJti()) || !tokenIDPattern.MatchString(t.GetServiceAccountUid()) ||
		t.GetExpireTime() != nil && !t.GetExpireTime().IsValid() || len(t.GetClusters()) > len(s.Fleet.Names()) {
		return invalidf("a token's claims are not those of a service account token")
	}
	for _, name := range t.GetClusters() {
		if _, err := s.findCluster(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

type findings struct {
	evidence incident.Evidence
	notes    []string
	classes  []*signers
}

// loggedNotes name only the incident's own clusters, since whoever may see those may read the incident.
func (f *findings) loggedNotes(steps []incident.Step) []string {
	others := map[string]bool{}
	for _, each := range f.classes {
		isIn := func(step incident.Step) bool { return step.GetCluster() == each.class.GetCluster() }
		if each.failure != nil && !slices.ContainsFunc(steps, isIn) {
			others[each.unreadNote()] = true
		}
	}
	if len(others) == 0 {
		return f.notes
	}
	return append(slices.DeleteFunc(slices.Clone(f.notes), func(note string) bool { return others[note] }),
		"other clusters could not be read in full, and may trust these credentials too: purser contain --dry-run names them")
}

func (s incidentService) investigate(ctx context.Context, leaks []incident.Leak) (*findings, error) {
	credentials := credentialService{API: s.API}
	all, found := credentials.loggedSigners(ctx), &findings{}
	found.classes = all
	var paths []trust.Certs
	for _, l := range leaks {
		if l.Path != nil {
			paths = append(paths, l.Path)
		}
	}
	reading, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	found.notes = credentials.readClusters(reading, all, paths)
	for _, l := range leaks {
		if l.Path = pathOf(l, all); l.Path != nil {
			var err error
			if l.Found, err = credentials.identify(ctx, all, l.Path); err != nil {
				return nil, err
			}
			l.Candidates = candidates(all, l.Path)
		}
		found.evidence.Leaks = append(found.evidence.Leaks, l)
	}
	s.addClusters(ctx, &found.evidence, all)
	for _, stream := range s.Projection.Names(incident.Machine.Name()) {
		i, _ := s.Projection.Peek(stream).Snapshot.(*pb.Incident)
		if fsm.In(i, incident.Contained) && s.Covers(s.Rights(ctx).May, i) {
			found.evidence.Contained = append(found.evidence.Contained, i)
		}
	}
	return found, nil
}

// pathOf also finds the certificate of a leaf's key that came alone.
func pathOf(l incident.Leak, all []*signers) trust.Certs {
	for _, each := range all {
		if each.snapshot == nil {
			continue
		}
		for _, leaf := range each.snapshot.Leaves {
			if leaf.Cert != nil && leaf.Cert.KeyID == l.GetKeyId() {
				return trust.Certs{leaf.Cert}
			}
		}
	}
	return l.Path
}

func candidates(all []*signers, path trust.Certs) (names []string) {
	for _, each := range all {
		if name := each.class.GetCluster(); each.trusts(path) != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (s incidentService) addClusters(ctx context.Context, e *incident.Evidence, all []*signers) {
	snapshots := map[string]*signing.Snapshot{}
	for _, each := range all {
		snapshots[each.class.GetId()] = each.snapshot
	}
	may := s.Rights(ctx).May
	for _, name := range s.Fleet.Names() {
		cluster := s.Fleet.Cluster(name)
		if cluster == nil || !may.Cluster(cluster.Labels) {
			continue
		}
		c := &incident.Cluster{}
		var first *signing.Snapshot
		for _, adapter := range cluster.Classes {
			snapshot, seen := snapshots[adapter.Spec().ID()], (*trust.Observation)(nil)
			if snapshot != nil {
				seen = &snapshot.Observation
			}
			if c.Observations = append(c.Observations, seen); first == nil {
				first = snapshot
			}
		}
		c.Cluster, c.FindPurserKey = s.ruler(ctx, cluster, first), func() (string, error) {
			result, err := askTwice(ctx, first, trust.ScanSecrets{})
			if scan, ok := result.(*trust.Scan); ok {
				return scan.PurserKey, nil
			}
			return "", err
		}
		if first == nil {
			c.ServerCAs = serverCAs(ctx, cluster.Classes[0])
		}
		e.Clusters = append(e.Clusters, c)
	}
	for _, stream := range s.Projection.Names(class.Machine.Name()) {
		if c, _ := s.Projection.Peek(stream).Snapshot.(*pb.Class); !s.Covers(may, c) {
			e.Hidden = append(e.Hidden, c)
		}
	}
}

// serverCAs takes what a survey knows without asking the cluster.
func serverCAs(ctx context.Context, adapter *signing.Class) trust.Certs {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	snapshot, _ := adapter.Apart().Survey(ctx)
	return snapshot.APIServers.ServerCAs
}

// eachCluster reads the named clusters, and returns a note on each that visit has failed for.
func (s incidentService) eachCluster(ctx context.Context, names []string,
	visit func(context.Context, int, *signing.Snapshot) error) (notes []string) {
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	notes = make([]string, len(names))
	s.Fleet.Each(ctx, len(names), func(ctx context.Context, i int) {
		cluster := s.Fleet.Cluster(names[i])
		if cluster == nil {
			return
		}
		snapshot, err := cluster.Classes[0].Apart().Survey(ctx)
		if err == nil {
			err = visit(ctx, i, snapshot)
		}
		if err != nil {
			notes[i] = fmt.Sprintf("cluster %s could not be asked: %v", names[i], err)
		}
	})
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

func (s incidentService) ListTokenKeys(ctx context.Context,
	_ *pb.ListTokenKeysRequest) (*pb.ListTokenKeysResponse, error) {
	may := s.Rights(ctx).May
	names := slices.DeleteFunc(s.Fleet.Names(), func(name string) bool { return !s.coversCluster(may, name) })
	keys := make([]*pb.TokenKeys, len(names))
	notes := s.eachCluster(ctx, names, func(ctx context.Context, i int, snapshot *signing.Snapshot) error {
		jwks, err := snapshot.TokenKeys(ctx)
		if err == nil {
			keys[i] = &pb.TokenKeys{Cluster: names[i], Jwks: jwks}
		}
		return err
	})
	return &pb.ListTokenKeysResponse{Clusters: withoutNil(keys), Notes: notes}, nil
}

func withoutNil[M proto.Message](all []M) []M {
	return slices.DeleteFunc(all, func(m M) bool { return !m.ProtoReflect().IsValid() })
}

func (s incidentService) ListTrialServers(ctx context.Context,
	req *pb.ListTrialServersRequest) (*pb.ListTrialServersResponse, error) {
	i, err := command.Get(ctx, s.Dispatcher, s.findIncident, req.GetId())
	if err != nil {
		return nil, err
	}
	names := incident.Clusters(i)
	servers := make([]*pb.TrialServers, len(names))
	// The client tries those that are listed, and says which it has tried.
	_ = s.eachCluster(ctx, names, func(_ context.Context, i int, snapshot *signing.Snapshot) error {
		found := snapshot.APIServers
		servers[i] = &pb.TrialServers{
			Cluster: names[i], ServerCas: []byte(pki.EncodeCerts(found.ServerCAs)), TlsServerName: found.ServerName,
		}
		for _, replica := range trust.KubeAPIServers(found.Replicas) {
			if replica.GetPod() == "" { // a pod's address is the cluster's word, and not the config's
				servers[i].Addresses = append(servers[i].Addresses, replica.GetAddress())
			}
		}
		return nil
	})
	return &pb.ListTrialServersResponse{Clusters: withoutNil(servers)}, nil
}
