package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/adapters/leak"
	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/catalog"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store"
	"github.com/purser/purser/store/evidence"
)

func (c *cli) auditVerify() *cobra.Command {
	var trusted trustFlags
	var since, cert fileFlag
	cmd := command("verify FILE --key KEYFILE", "Check an export or a receipt, offline")
	cmd.Long = `Check the signature, hashes, order and transitions of an export or a receipt. No server is needed.
For a receipt, the exit status is 0 only if its state is Revoked, Blocked, Rotated, Contained or Complete,
and each part of an incident or a campaign is there, and is proven.
With --witness, the file also needs the cosignature of each log witness, which the holder of the signing
key cannot get for a rewritten log.`
	trusted.add(cmd, "the output of purser audit key")
	cmd.Flags().Var(&since, "since", "an earlier checkpoint, which the export must extend")
	cmd.Flags().Var(&cert, "cert",
		"a certificate or a kubeconfig; exit 0 only if a revoked signer issued it, or the incident has contained it")
	requireFlags(cmd, "key")
	return action(cmd, func(ctx context.Context, args []string) (err error) {
		var options evidence.Options
		if err := trusted.read(&options); err != nil {
			return err
		}
		if options.Since, err = readFile(since, evidence.ReadCheckpoint); err != nil {
			return err
		}
		certs, err := readCerts(string(cert))
		if err != nil {
			return err
		}
		result := &pb.Verification{KeyId: options.Key.ID()}
		for _, cert := range certs {
			verdict := &pb.CertificateVerdict{Subject: cert.Name(), Fingerprint: cert.Fingerprint}
			result.Certificates = append(result.Certificates, verdict)
		}
		options.Visit = func(_ *pb.Record, _ store.Entry, after fsm.Stream) error {
			if r, ok := after.Snapshot.(*pb.Revocation); ok && len(certs) > 0 && revocation.Proven(r) {
				for _, target := range r.GetTargets() {
					findIssuer(r.GetId(), target.GetCertificate(), certs, result.GetCertificates())
				}
			} else if r, ok := after.Snapshot.(*pb.Rotation); ok && fsm.In(r, rotation.Rotated) {
				findIssuer(rotation.Machine.Stream(r.GetId()), r.GetPlan().GetOldCa(), certs, result.GetCertificates())
			}
			return ctx.Err()
		}
		report, err := verifyFile(args[0], options)
		if err != nil {
			return err
		}
		result.LogId, result.Size = report.Checkpoint.LogID, report.Checkpoint.Size
		result.Records, result.Streams, result.Logbook = report.Records, uint64(len(report.Streams)), report.Logbook
		result.Origin, result.RestoreSeq = report.Checkpoint.Origin, report.Checkpoint.RestoreSeq
		result.Cosignatures = report.Cosignatures
		result.UncheckedSignatures = uint32(report.UncheckedSignatures) //nolint:gosec // a note has at most 100
		addReceipt(result, report)
		if options.Since != nil {
			result.Since = options.Since.Proto()
		}
		show := func(p *page, v *pb.Verification) { showVerification(p, v, options.Origin != "") }
		if err := printOne(c.format, result, show); err != nil {
			return err
		}
		return unproven(result)
	})
}

func verifyFile(name string, options evidence.Options) (*evidence.Report, error) {
	if name == "" {
		return nil, badInputf("name a file")
	}
	return readFile(name, func(r io.Reader) (*evidence.Report, error) { return evidence.Verify(r, options) })
}

// readCerts returns the certificates that identify would find. It skips none, since the exit status covers them all.
func readCerts(name string) (certs trust.Certs, _ error) {
	found, err := readCredentials(name)
	if err != nil || name == "" {
		return nil, err
	}
	for _, c := range found {
		switch source := cmp.Or(c.Source, "the file"); c.Kind {
		case leak.Certificate:
			certs = append(certs, c.Cert)
		case leak.Unreadable, leak.Keystore:
			return nil, badInputf("--cert has a certificate that cannot be read, in %s: "+
				"repair the file, or give the others alone", source)
		default:
			progress(fmt.Sprintf("warning: no revocation is known to end the %s in %s: see purser identify", c.Kind, source))
		}
	}
	if len(certs) == 0 {
		return nil, badInputf("--cert has no certificate: give one in PEM or DER, or a kubeconfig that has one")
	}
	return certs.Distinct(), nil
}

// findIssuer records the first end of each certificate's signer. It matches by signature, not by name.
func findIssuer(endedBy string, ended *pb.Certificate, certs trust.Certs, verdicts []*pb.CertificateVerdict) {
	signer, err := trust.ParseCert(ended.GetDer())
	for i, cert := range certs {
		if err == nil && verdicts[i].GetRevokedBy() == "" && cert.SignedBy(signer) {
			verdicts[i].RevokedBy, verdicts[i].Signer = endedBy, signer.Proto()
		}
	}
}

func unproven(result *pb.Verification) error {
	if gap := receiptGap(result); gap != "" {
		return errors.New("not proven: the receipt is intact, but " + gap)
	}
	for _, cert := range result.GetCertificates() {
		if cert.GetRevokedBy() == "" {
			return errors.New("not proven: the file is intact, but does not show that the certificate is revoked")
		}
	}
	return nil
}

func showVerification(p *page, v *pb.Verification, pinned bool) {
	kind := "export"
	if _, own := subjectOf(v); own != nil {
		kind = "receipt"
	}
	p.rowf("The %s is intact: %d records of log %s at size %d, signed by %s.",
		kind, v.GetRecords(), v.GetLogId(), v.GetSize(), v.GetKeyId())
	showCosignatures(p, v, pinned)
	if v.GetSince() != nil {
		p.rowf("It extends the earlier checkpoint of size %d.", v.GetSince().GetSize())
	}
	for _, r := range v.GetLogbook() {
		p.rowf("Note record %d, by %s at %s: %s.",
			r.GetSeq(), r.GetActor().GetName(), stamp(r.GetTime()), catalog.Describe(r))
	}
	showReceipt(p, v)
	for _, cert := range v.GetCertificates() {
		if id, rotated := strings.CutPrefix(cert.GetRevokedBy(), rotation.Machine.Stream("")); rotated {
			p.sectionf("The certificate %s was issued by %s, which rotation %s replaced.",
				cert.GetSubject(), trust.Describe(cert.GetSigner()), id)
		} else if id, contained := strings.CutPrefix(cert.GetRevokedBy(), incident.Machine.Stream("")); contained {
			p.sectionf("The certificate %s is one of the credentials that incident %s has contained. "+
				"This file does not show its signer revoked.", cert.GetSubject(), id)
		} else if cert.GetRevokedBy() == "" {
			p.sectionf("The certificate %s was not issued by a signer that this file shows revoked. It may still work.",
				cert.GetSubject())
		} else {
			p.sectionf("The certificate %s was issued by %s, which revocation %s revoked.",
				cert.GetSubject(), trust.Describe(cert.GetSigner()), cert.GetRevokedBy())
		}
	}
}
