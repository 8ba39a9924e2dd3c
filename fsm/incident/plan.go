package incident

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file picks the narrowest remedy that really ends each credential.

// Leak is a leaked credential, and what the server has found out about it.
type Leak struct {
	*pb.LeakedCredential
	// Path is the certificate, and then the intermediates above it. It is nil for any other credential.
	Path trust.Certs
	// Found is as from purser identify, and Candidates has the clusters that may trust a CA which is no class's.
	Found      *pb.Identification
	Candidates []string
	// Advice is what a person can do about this kind of credential.
	Advice string
}

// Cluster is what a plan knows of one cluster.
type Cluster struct {
	block.Cluster
	// Observations is in the order of Classes. A class that could not be read has nil.
	Observations []*trust.Observation
	// ServerCAs are those of its kubeconfig, which are known even if it cannot be read.
	ServerCAs trust.Certs
	// MayRotate allows the rotation of its own CA.
	MayRotate bool
	// FindPurserKey names a Secret of the classes' namespace that holds Purser's signing key, or returns "".
	FindPurserKey func() (string, error)
}

func (c *Cluster) name() string { return c.Specs[0].Cluster }

// Evidence is what a plan rests on.
type Evidence struct {
	Leaks []Leak
	// Clusters has those that the caller may act on, ordered by name.
	Clusters []*Cluster
	// Hidden has the classes of all other clusters.
	Hidden []*pb.Class
	// Contained has the incidents in that state.
	Contained []*pb.Incident
	Log       Log
	Now       time.Time
}

// Step is a remedy that is yet to start, with the ruling on its block.
type Step struct {
	*pb.Remedy
	Ruling block.Ruling
}

type planner struct {
	Evidence
	steps []Step
	// current is the index of the credential that the next steps are for.
	current uint32
	// holders has, by cluster, the users whose credentials the steps end.
	holders map[string][]holder
	// lifted reads all blocks, so a plan calls Log.Lifted at most once.
	lifted  func() map[string][]*pb.BlockTarget
	holding holding
}

// Plan returns at least one step for each credential.
func Plan(e Evidence) []Step {
	p := &planner{Evidence: e, holders: map[string][]holder{}, lifted: sync.OnceValue(e.Log.Lifted), holding: holding{}}
	for _, leak := range e.Leaks {
		before := len(p.steps)
		switch earlier := p.earlier(leak.LeakedCredential); {
		case earlier != nil && leak.Path != nil && len(leak.Found.GetClasses()) == 0:
			// That incident may have been blind to a cluster.
			p.ofNoClass(leak, Clusters(earlier))
		case earlier != nil:
		case leak.Path != nil:
			p.certificate(leak)
		case leak.GetToken() != nil:
			p.token(leak.GetToken())
		case leak.GetKeyId() != "":
			p.key(leak)
		}
		if len(p.steps) == before {
			p.manual("", "Purser cannot end this "+leak.GetKind(), leak.Advice)
		}
		p.current++
	}
	for _, c := range e.Clusters {
		p.exposure(c)
	}
	return p.steps
}

// Identity is the same for two copies of a credential, however they are encoded. It is empty if that is not known.
func Identity(c *pb.LeakedCredential) string {
	if cert, err := trust.ParseCert(c.GetCertificate().GetDer()); err == nil {
		return fmt.Sprintf("%x", sha256.Sum256(cert.RawTBSCertificate))
	}
	if t := c.GetToken(); t != nil {
		return fmt.Sprint(t.GetClusters(), t.GetServiceAccountUid(), t.GetJti(), t.GetSecret())
	}
	return c.GetKeyId()
}

// earlier follows an incident that has contained the credential, so that the same file disturbs nobody twice.
func (p *planner) earlier(c *pb.LeakedCredential) *pb.Incident {
	identity := Identity(c)
	for _, earlier := range p.Contained {
		for index, old := range earlier.GetCredentials() {
			if identity == "" || Identity(old) != identity ||
				For(earlier, index)[0].GetKind() == pb.Remedy_KIND_EARLIER_INCIDENT || !p.holding.holds(earlier, p.Log) {
				continue
			}
			for _, cluster := range Clusters(&pb.Incident{Remedies: For(earlier, index)}) {
				p.add(&pb.Remedy{
					Kind: pb.Remedy_KIND_EARLIER_INCIDENT, Cluster: cluster, Object: earlier.GetId(),
					Description: "Incident " + earlier.GetId() + " has contained this credential",
				}, block.Ruling{})
			}
			return earlier
		}
	}
	return nil
}

func (p *planner) add(r *pb.Remedy, ruling block.Ruling) {
	r.Credential = p.current
	p.steps = append(p.steps, Step{r, ruling})
}

func (p *planner) manual(cluster, description, message string) *pb.Remedy {
	r := &pb.Remedy{Kind: pb.Remedy_KIND_MANUAL, Cluster: cluster, Description: description, Message: message}
	p.add(r, block.Ruling{})
	return r
}

func (p *planner) cluster(name string) *Cluster {
	if i := slices.IndexFunc(p.Clusters, func(c *Cluster) bool { return c.name() == name }); i >= 0 {
		return p.Clusters[i]
	}
	return nil
}

// block adds the step unless the block would be rejected, and otherwise returns why.
func (p *planner) block(c *Cluster, r *pb.Remedy) (rejection string) {
	if p.Now.After(r.GetTarget().GetUntil().AsTime()) && r.GetTarget().GetUntil() != nil {
		r.Target.Kind, r.Target.Id = block.Sessions, ""
		r.Kind, r.Description = pb.Remedy_KIND_BLOCK,
			"It has expired, but a watch or an exec may outlive it: end all sessions"
	}
	ruling := c.Rule(r.GetTarget(), p.Now)
	if ruling.Rejection != "" {
		return ruling.Rejection
	}
	if ruling.ReplaceAdmin {
		r.Description += ". Each control plane node first gets a new admin.conf, and copies of the old one stop working"
	}
	if r.GetTarget().GetKubelets() {
		r.Description += ". The kubelets restart one at a time, and their containers keep running"
	}
	r.Kind, r.Cluster = cmp.Or(r.GetKind(), pb.Remedy_KIND_BLOCK), c.name()
	p.add(r, ruling)
	return ""
}

func (p *planner) revoke(c *Cluster, index int, why string) *pb.Remedy {
	name := c.Specs[index].Name
	r := &pb.Remedy{Kind: pb.Remedy_KIND_REVOKE, Cluster: c.name(), SignerClass: name, Leaves: leavesOf(c.Specs[index])}
	r.Description = fmt.Sprintf("Revoke class %s, since %s. Its leaves are reissued, and each issued credential stops "+
		"working (%d now)", name, why, len(class.Credentials(c.Classes[index], p.Now)))
	p.add(r, block.Ruling{})
	return r
}

func leavesOf(specs ...trust.Spec) (leaves []*pb.EndedLeaf) {
	for _, spec := range specs {
		for _, leaf := range spec.Leaves {
			leaves = append(leaves, &pb.EndedLeaf{
				Secret: spec.Namespace + "/" + leaf.Secret, User: leaf.CommonName, RandomSuffix: leaf.RandomSuffix,
				Groups: leaf.Groups,
			})
		}
	}
	return leaves
}

// tokenLeeway is for how long an API server accepts a token that has expired.
const tokenLeeway = time.Minute

func (p *planner) token(t *pb.TokenClaims) {
	user := &pb.KubernetesUser{
		Name:   trust.ServiceAccountPrefix + t.GetNamespace() + ":" + t.GetServiceAccount(),
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + t.GetNamespace()},
	}
	for _, name := range t.GetClusters() {
		c, target := p.cluster(name), &pb.BlockTarget{Kind: block.Token, Id: t.GetJti(), User: user.GetName()}
		if c == nil {
			p.manual(name, "The token is of a cluster that has left the config", "Delete its service account")
			continue
		}
		r := &pb.Remedy{Target: target}
		if expiry := t.GetExpireTime(); expiry != nil {
			target.Until = fsm.Timestamp(expiry.AsTime().Add(tokenLeeway))
		}
		r.Description = "Block " + block.Name(target) + " until it expires. The service account's other tokens go on working"
		if t.GetSecret() != "" {
			target.Kind, target.Id = block.TokenSecret, t.GetNamespace()+"/"+t.GetSecret()
			target.ServiceAccountUid = t.GetServiceAccountUid()
			r.Description = "Delete Secret " + target.GetId() + ", which ends its token for all who use it"
		}
		target.Kubelets = c.mayUseKubelets(user)
		rejection := "it has no id, as before Kubernetes 1.30: delete its pod or its service account"
		if target.GetId() != "" {
			rejection = p.block(c, r)
		}
		if rejection != "" {
			p.manual(name, "The token of "+user.GetName()+" cannot be blocked", rejection)
		} else {
			p.hold(c, user)
		}
	}
}

// key is for a private key whose certificate is not in the file.
func (p *planner) key(leak Leak) {
	for _, c := range p.Clusters {
		for index, state := range c.Classes {
			signs := func(s *pb.ClassSigner) bool {
				return s.GetCertificate().GetKeyId() == leak.GetKeyId() && !class.Revoked(s)
			}
			if slices.ContainsFunc(state.GetSigners(), signs) {
				p.revoke(c, index, "this is the key of its signer").Target = &pb.BlockTarget{}
				p.hold(c, superuser)
			}
		}
		successors := p.Log.ClusterCA(c.name()).GetRetired()
		isSuccessor := func(r *pb.RetiredCA) bool { return r.GetSuccessor().GetCertificate().GetKeyId() == leak.GetKeyId() }
		if c.Seen != nil && c.Seen.APIServers.ServerCAs.HasKey(leak.GetKeyId()) ||
			slices.ContainsFunc(successors, isSuccessor) {
			p.keyOfCA(c, leak.GetKeyId())
		}
	}
}
