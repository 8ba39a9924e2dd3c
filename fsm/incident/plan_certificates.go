package incident

import (
	"fmt"
	"slices"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/class"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (p *planner) certificate(leak Leak) {
	for _, issuing := range leak.Found.GetClasses() {
		p.ofClass(leak.Path[0], issuing)
	}
	switch {
	case len(leak.Found.GetClasses()) > 0:
		for _, how := range leak.Found.GetTrustedBy() {
			p.manual("", "Another cluster trusts its CA: "+how, "Take the CA out of that cluster, and end its sessions")
		}
	case len(leak.Found.GetNamedClasses()) > 0:
		p.manual("", fmt.Sprintf("It names the signer of %s as its issuer, but its signature does not fit",
			leak.Found.GetNamedClasses()[0]), "Find an undamaged copy and run purser contain on it, or revoke that class")
	default:
		p.ofNoClass(leak, nil)
	}
}

// ofNoClass plans for each cluster that may trust the certificate's CA, apart from those that are done.
func (p *planner) ofNoClass(leak Leak, done []string) {
	for _, c := range p.Clusters {
		switch {
		case slices.Contains(done, c.name()), p.retired(c, leak.Path):
		case c.Seen == nil && c.ServerCAs.IssuerOf(leak.Path) != nil:
			p.manual(c.name(), "It is of the cluster's own CA, and the cluster cannot be read",
				"See purser doctor, and run purser contain again")
		case c.Seen != nil && slices.Contains(leak.Candidates, c.name()):
			p.ofCluster(leak.Path, c)
		}
	}
}

func (p *planner) ofClass(cert *trust.Cert, issuing *pb.IssuingClass) {
	c, name := p.cluster(issuing.GetCluster()), issuing.GetSignerClass()
	index := -1
	if c != nil {
		index = slices.IndexFunc(c.Specs, func(spec trust.Spec) bool { return spec.Name == name })
	}
	ending := p.Log.Pin(issuing.GetRevocation())
	leaves := func(why string) { p.manual(issuing.GetCluster(), "It is of class "+name+", "+why, issuing.GetAdvice()) }
	switch standing := issuing.GetStanding(); {
	case index < 0:
		leaves("which is not in the config")
		return
	case standing == class.StandingReturned || standing == class.StandingUnconfirmed:
		leaves("whose revocation does not hold now: " + issuing.GetDetail())
		return
	case standing == class.StandingRevoked || standing == class.StandingTrustedElsewhere ||
		standing == class.StandingRevoking && !ending.GetRoutine():
		follows := &pb.Remedy{
			Kind: pb.Remedy_KIND_REVOKE, Cluster: c.name(), SignerClass: name, Object: ending.GetId(),
			Description: fmt.Sprintf("Revocation %s ends its signer", issuing.GetRevocation()),
			Target:      &pb.BlockTarget{User: cert.Subject.CommonName}, Leaves: leavesOf(c.Specs[index]),
		}
		p.add(follows, block.Ruling{})
		sessions := endSessions(follows, follows.GetTarget(), "a revoked signer has been back")
		planned := func(s Step) bool {
			return s.GetCluster() == c.name() && s.GetDescription() == sessions.GetDescription()
		}
		if class.Returns(c.Classes[index], ending.GetId()) > 0 && !slices.ContainsFunc(p.steps, planned) {
			p.add(sessions, block.Ruling{})
		}
	default:
		why := p.blockOwn(c, index, cert, issuing)
		if why != "" && issuing.GetCommand() == "" {
			leaves("which cannot be revoked")
			return
		} else if why != "" {
			p.revoke(c, index, why).Target = &pb.BlockTarget{User: cert.Subject.CommonName}
		}
	}
	p.hold(c, certUser(cert))
	if issuing.GetCredential().GetMember() {
		p.blockMember(c, issuing.GetCredential().GetUser(), "")
	} else if issuing.GetCredential() == nil {
		p.blockLostMember(c, cert)
	}
}

// blockOwn blocks a certificate that Purser has issued or written, or else returns why it cannot.
func (p *planner) blockOwn(c *Cluster, index int, cert *trust.Cert, issuing *pb.IssuingClass) (why string) {
	state, issued, r := c.Classes[index], issuing.GetCredential(), &pb.Remedy{}
	switch leaf := class.LeafWithID(state, c.Specs[index], cert.CredentialID()); {
	case cert.IsCA:
		return "the key of this CA can make any certificate"
	case issued != nil:
		r.Target = block.OfCredential(issued)
		r.Description = "Block " + block.Name(r.GetTarget()) + " until it expires"
	case leaf != nil && cert.Subject.CommonName == leaf.CommonName:
		r = leafRemedy(state, c.Specs[index], *leaf, cert.CredentialID())
		if r.Target.Groups = cert.Groups(); class.PredatesReset(state, leaf.Secret, cert.CredentialID()) {
			// The restore itself gives the Secret a new leaf.
			r = &pb.Remedy{Target: r.GetTarget(), Description: fmt.Sprintf(
				"Block the earlier leaf %s of Secret %s until it expires", cert.CredentialID(), leaf.Secret)}
		}
	case p.Now.After(cert.NotAfter):
		r.Target = &pb.BlockTarget{User: cert.Subject.CommonName, Until: fsm.Timestamp(cert.NotAfter)}
	case cert.CredentialID() != "" && class.HasLostLeaves(state, p.Now):
		return "the log does not have the certificate's id, which a restore may have lost"
	case !slices.Contains(cert.Groups(), trust.Masters):
		return "the certificate has no id that Purser gave it, by which it could be blocked"
	}
	if slices.Contains(cert.Groups(), trust.Masters) && !p.Now.After(cert.NotAfter) {
		return "the certificate is in system:masters, which no block can deny"
	}
	if rejection := p.block(c, r); rejection != "" {
		return "it cannot be blocked (" + rejection + ")"
	}
	return ""
}

func leafRemedy(c *pb.Class, spec trust.Spec, leaf trust.LeafSpec, id string) *pb.Remedy {
	return &pb.Remedy{
		Kind: pb.Remedy_KIND_REPLACE_LEAF, SignerClass: spec.Name, Namespace: spec.Namespace, LeafSecret: leaf.Secret,
		Target: class.LeafTarget(c, leaf, id),
		Description: fmt.Sprintf("Block the leaf %s in Secret %s, and write a new one for its users to load", id,
			leaf.Secret),
	}
}

// ofCluster is for a certificate that no class has issued. It goes by signatures, since kubeadm gives all CAs one name.
func (p *planner) ofCluster(path trust.Certs, c *Cluster) {
	cert := path[0]
	// A certificate of a running rotation's new CA leads to the old one too, and outlives that.
	coming := trust.ParseLogged(p.Log.Rotation(rotation.Running(p.Log.ClusterCA(c.name()))).GetNewCa().GetCertificate())
	trusted := slices.Concat(coming, c.Seen.APIServers.ServerCAs, c.Seen.Total.Certs)
	answers, _ := c.Ask(trust.Count{}).(*trust.Answers)
	var shared trust.DelegatedAuth
	if answers != nil && answers.Inspection != nil {
		shared = answers.Inspection.DelegatedAuth
	}
	trusted = append(trusted, shared.ClientCAs...)
	sameName := func(below *trust.Cert) bool { return append(trusted, shared.CAs()...).WithSubject(below.RawIssuer) > 0 }
	switch {
	case shared.FrontProxyCAs.IssuerOf(path) != nil:
		p.manual(c.name(), "It is of the cluster's front proxy CA, so it can name any user",
			"Replace that CA (front-proxy-ca) and its client certificate on each control plane node, and restart the "+
				"API servers")
	case trusted.IssuerOf(path) == nil && slices.ContainsFunc(path, sameName): // another cluster's CA
	case trusted.IssuerOf(path) == nil:
		p.manual(c.name(), "A replica trusts a CA with its issuer's name, and Purser cannot read that CA",
			"See purser doctor, and run purser contain again; or run purser block create --user if the certificate works")
	case cert.IsCA || !cert.ForClients():
		p.keyOfCA(c, trusted.IssuerOf(path).KeyID)
	default:
		p.blockUser(c, cert, trusted.IssuerOf(path))
		p.blockLostMember(c, cert)
	}
}

func (p *planner) blockUser(c *Cluster, cert, issuer *trust.Cert) {
	user := cert.Subject.CommonName
	target := &pb.BlockTarget{
		Kind: block.User, User: user, Groups: cert.Groups(), Kubelets: true, Until: fsm.Timestamp(cert.NotAfter),
	}
	r := &pb.Remedy{Target: target}
	r.Description = fmt.Sprintf("Block user %q, with any other certificate of that name, until this one expires", user)
	for _, leaf := range leavesOf(c.Specs...) {
		if leaf.GetUser() == user && !leaf.GetRandomSuffix() {
			r.Description += ". That locks out the users of Secret " + leaf.GetSecret() + " too"
		}
	}
	switch rejection := p.block(c, r); {
	case rejection == "":
		p.hold(c, certUser(cert))
	case p.rotate(c, issuer.KeyID):
	case block.InMasters(target) || !block.Nameable(user):
		p.manual(c.name(), fmt.Sprintf("User %q is of a CA that is no class's, and cannot be blocked", user), rejection)
	default: // the log keeps the attempt
		r.Kind, r.Cluster = pb.Remedy_KIND_BLOCK, c.name()
		p.add(r, block.Ruling{Rejection: rejection})
	}
}
