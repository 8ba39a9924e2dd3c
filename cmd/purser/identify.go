package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/fsm/headline"
	"github.com/purser/purser/fsm/trust"
	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

const adviceDamaged = "Find an undamaged copy and run purser identify on it, or revoke that class."

const adviceElsewhere = "Revoking this class does not affect the other clusters that trust its CA. " +
	"Take the CA out of each."

func (c *cli) identifyCommand() *cobra.Command {
	cmd := command("identify FILE", "Say which cluster and class issued a leaked kubeconfig or certificate")
	cmd.Long = `Say which cluster and class issued each credential in a file: a kubeconfig, a certificate, or a log,
manifest or archive that has them. FILE may be - for stdin. Only certificates are sent to the server,
never keys or tokens.

Exit status: 0 a class issued at least one credential; 1 none was traced to a class; 2 the file has no
readable credential.`
	return c.client(cmd, func(ctx context.Context, args []string) error {
		found, err := readCredentials(args[0])
		if err == nil && len(found) == 0 {
			err = badInputf("%s has no credential that Purser can read: "+
				"give a kubeconfig with a user, or a certificate in PEM, DER or base64", inputName(args[0]))
		}
		if len(found) == 1 && found[0].Kind == leak.Keystore {
			err = badInputf("%s holds a %s, which Purser does not open. %s", args[0], leak.Keystore,
				leak.Keystore.Advice(nil, time.Time{}))
		}
		if err != nil {
			return err
		}
		return c.identify(ctx, found)
	})
}

func (c *cli) identify(ctx context.Context, found []leak.Credential) error {
	request := &pb.IdentifyCertificatesRequest{}
	for _, credential := range found {
		if credential.Cert != nil {
			chain := &pb.CertificateChain{}
			for _, ca := range credential.Chain {
				chain.Intermediates = append(chain.Intermediates, ca.Raw)
			}
			request.Certificates = append(request.Certificates, credential.Cert.Raw)
			request.Chains = append(request.Chains, chain)
		}
	}
	response, err := c.credentials.IdentifyCertificates(ctx, request)
	if err != nil {
		return err
	}
	certificates := response.GetIdentifications()
	response.Identifications = nil
	var foreign, elsewhere, unread int
	var untold []string
	for _, credential := range found {
		each := &pb.Identification{}
		if credential.Cert != nil && len(certificates) > 0 {
			each, certificates = certificates[0], certificates[1:]
		}
		if each.Source, each.Kind = credential.Source, string(credential.Kind); len(each.GetClasses()) == 0 {
			if each.Advice = credential.Kind.Advice(credential.Cert, time.Now()); len(each.GetNamedClasses()) > 0 {
				each.Advice = adviceDamaged
			}
			if foreign++; credential.Kind.Unread() {
				unread++
			}
			if isUntold(each) {
				untold = append(untold, fmt.Sprintf("%s (%s)", each.GetKind(), cmp.Or(each.GetSource(), "in the file")))
			}
		} else if len(each.GetTrustedBy()) > 0 {
			each.Advice = adviceElsewhere
			elsewhere++
		}
		response.Identifications = append(response.Identifications, each)
	}
	switch err := printOne(c.format, response, showIdentifications); {
	case err != nil:
		return err
	case unread == len(found):
		return badInputf("%s", cannotTell(untold))
	case foreign == len(found) && len(untold) > 0:
		return errors.New(cannotTell(untold))
	case foreign == len(found):
		return errors.New("it was traced to no class of Purser's, so purser revoke cannot end it, and it may still work: " +
			"see purser contain FILE --dry-run")
	case foreign+elsewhere > 0:
		all := words.Count(len(found), "credential")
		progress(fmt.Sprintf("warning: %d of %s may still work, whatever Purser revokes", foreign+elsewhere, all))
	}
	return nil
}

// isUntold reports whether a finding that was traced to no class may still be a class's.
func isUntold(each *pb.Identification) bool {
	kind := leak.Kind(each.GetKind())
	return kind.Unread() || kind == leak.PrivateKey || kind == leak.OwnPlugin || len(each.GetNamedClasses()) > 0
}

func cannotTell(untold []string) string {
	what := "the " + untold[0]
	if len(untold) > 1 {
		what += fmt.Sprintf(" and %d more", len(untold)-1)
	}
	return "cannot tell who issued " + what + ": it may be a class's, and may still work"
}

func showIdentifications(p *page, response *pb.IdentifyCertificatesResponse) {
	for i, each := range response.GetIdentifications() {
		if i > 0 {
			p.row()
		}
		p.rowf("%s: %s %s", cmp.Or(each.GetSource(), "The file"), each.GetKind(), each.GetSubject())
		if until := each.GetCertificate().GetNotAfter(); until != nil && time.Now().After(until.AsTime()) {
			p.field("  Expired", stamp(until))
		} else {
			p.field("  Valid until", stamp(until))
		}
		for _, class := range each.GetClasses() {
			showIssuingClass(p, class)
		}
		switch {
		case len(each.GetNamedClasses()) > 0:
			p.fieldf("  Standing", "it names the signer of %s as its issuer, but its signature does not fit: "+
				"this copy is damaged or forged, and the original may still work", strings.Join(each.GetNamedClasses(), ", "))
		case each.GetKind() == string(leak.OwnPlugin):
			p.field("  Standing", "it gets a member's credentials from Purser, and may still work")
		case isUntold(each):
			p.field("  Standing", "Purser cannot tell whose it is, and it may still work")
		case len(each.GetClasses()) == 0:
			p.field("  Issuer", each.GetIssuer())
			p.field("  Standing", "no class of Purser's issued it, and it may still work")
		}
		p.field("  Trusted by", each.GetTrustedBy()...)
		if each.GetCertificate() != nil && len(each.GetClasses())+len(each.GetTrustedBy()) == 0 && !isUntold(each) {
			p.field("  Trusted by", "no cluster that Purser could ask; others may trust it")
		}
		p.field("  What to do", each.GetAdvice())
	}
	for _, note := range response.GetNotes() {
		p.section("Note: " + note)
	}
	p.section("For the narrowest remedy, which may spare the others of a class: purser contain FILE --dry-run")
}

func showIssuingClass(p *page, c *pb.IssuingClass) {
	p.field("  Cluster", c.GetCluster())
	p.field("  Class", c.GetSignerClass())
	if c.GetIsSigner() {
		p.field("  Signer", "this is the signer itself, whose key can make any certificate")
	} else {
		p.field("  Signer", trust.Describe(c.GetSigner()))
	}
	if issued := c.GetCredential(); issued != nil {
		p.fieldf("  Issued", "by %s at %s, for %s",
			headline.Actor(issued.GetIssuer()), stamp(issued.GetIssueTime()), issued.GetUser())
		p.field("  Approval", headline.Consent(issued.GetConsent()))
	}
	revocation := "revocation " + c.GetRevocation()
	ended, detail := revocation+" ended its signer", c.GetDetail()
	standing := map[string]string{
		"Trusted":          "its signer is trusted now",
		"Revoking":         revocation + " is ending its signer, and that is not proven yet",
		"Revoked":          ended,
		"Returned":         ended + ", but the signer has come back, so it may work again: " + detail,
		"Unconfirmed":      "not proven now: its signer was removed in " + revocation + ", but it may work again: " + detail,
		"TrustedElsewhere": "it may still work: " + ended + " on this cluster, but another cluster trusts that CA",
		"Retired":          "its signer has left the bundles, but nothing has proven that the replicas refuse it",
	}[c.GetStanding()]
	if c.GetUnchecked() {
		standing += " (by the log alone: the cluster was not read)"
	}
	p.field("  Standing", standing)
	if c.GetStanding() == "Revoking" {
		p.field("  To follow", c.GetCommand())
	} else {
		p.field("  To revoke", c.GetCommand())
	}
	p.field("  What to do", c.GetAdvice())
}
