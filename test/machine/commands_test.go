package machine

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/fsm/trust"
)

// The commands of a transcript.

func (s *script) do(words []string) {
	for _, commands := range []func(string, []string) bool{s.drive, s.ask, s.meddle, s.show} {
		if commands(words[0], words[1:]) {
			return
		}
	}
	s.t.Fatalf("unknown command %q", words)
}

func (s *script) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	s.must(err)
	return d
}

// drive runs the server.
func (s *script) drive(command string, args []string) bool {
	switch command {
	case "boot": // a minute in silence, after which the time counts from 0
		s.quiet = true
		s.run(time.Minute)
		s.quiet, s.start = false, s.Now()
	case "delegated":
		s.begin(newWorld(s.t, delegated, 1))
		s.operator.onWrite = func(name string) { s.printEvent("        the operator writes " + name) }
	case "operator": // stop, start, delay DURATION, or leaf SECRET
		switch o := s.operator; args[0] {
		case "delay":
			o.delay = s.duration(args[1])
		case "leaf":
			o.Classes[0].Leaves, o.restedAt = append(o.Classes[0].Leaves, args[1]), 0
		default:
			o.down = args[0] == "stop"
		}
	case "quietly":
		s.quiet = true
		s.do(args)
		s.readLog()
		s.quiet = false
	case "hide":
		s.hide = args
	case "run":
		s.run(s.duration(args[0]))
	case "until": // ID STATE
		for until := s.Now().Add(time.Hour); s.Revocation(args[0]).GetState() != args[1]; {
			if !s.step(until) {
				s.t.Fatalf("%s never gets to %s", args[0], args[1])
			}
		}
	case "jump":
		s.Jump(s.duration(args[0]))
	case "crash":
		s.must(s.Restart())
	case "reconfigure": // [OLD NEW]
		s.must(s.Reconfigure(strings.NewReplacer(args...).Replace(twoClasses)))
	case "unconfigure":
		s.must(s.Reconfigure(""))
	case "notices":
		s.DropNotices = args[0] == "off"
	case "deny": // VERB KIND NAME
		s.denied = strings.Join(args, " ")
	case "before": // VERB KIND NAME COMMAND...
		s.hooks[strings.Join(args[:3], " ")] = args[3:]
	default:
		return false
	}
	return true
}

// ask calls the API.
func (s *script) ask(command string, args []string) bool {
	var err error
	switch command {
	case "revoke": // ID CLASS [emergency]
		err = s.revoke(args[0], args[1], len(args) > 2)
	case "force":
		err = s.force(args[0])
	case "cancel":
		err = s.cancel(args[0])
	default:
		return false
	}
	if err != nil {
		s.printf("%s: %s", status.Code(err), status.Convert(err).Message())
	}
	return true
}

// meddle is everyone else who touches the cluster.
func (s *script) meddle(command string, args []string) bool {
	c := s.cluster
	switch command {
	case "replica": // NAME ACTION [DURATION]
		s.changeReplica(c.Replicas()[args[0][0]-'a'], args[1:])
	case "leak": // NAME SECRET
		s.pocket[args[0]] = string(c.Secret(args[1])["tls.crt"])
	case "forge": // NAME SIGNER
		s.pocket[args[0]] = string(pki.EncodeCert(s.issue(s.pair(args[1])).Cert))
	case "save": // BUNDLE
		s.pocket[args[0]] = c.Bundle(args[0])
	case "write-back": // BUNDLE, which is no doing of Purser's
		c.SetBundle(args[0], s.pocket[args[0]])
		clear(s.revoked)
	case "flicker": // BUNDLE: the saved one is back for a moment, between two of Purser's reads
		now := c.Bundle(args[0])
		c.SetBundle(args[0], s.pocket[args[0]])
		s.Jump(10 * time.Second)
		c.SetBundle(args[0], now)
	case "foreign-ca":
		s.printf("%s", s.addForeignCA())
	case "plant": // OBJECT...: one new CA in each, with the name of the ops signer if there is one
		s.plant(args)
	case "recertify":
		s.recertify(args[0])
	case "drop-signer": // CLASS
		s.dropSigner(args[0])
	case "delete":
		c.SetSecret(args[0], nil)
	case "copy": // FROM TO
		c.SetSecret(args[1], c.Secret(args[0]))
	case "clone": // FROM TO, with its annotations
		secret, err := c.Objects().GetSecret(s.t.Context(), args[0])
		s.must(err)
		secret.Name, secret.ResourceVersion = args[1], ""
		s.must(c.Objects().PutSecret(s.t.Context(), secret))
	case "unask": // SECRET: a date takes the place of Purser's annotation, and the certificate stays
		secret, err := c.Objects().GetSecret(s.t.Context(), args[0])
		s.must(err)
		secret.Annotations["auth.openshift.io/certificate-not-after"] = s.Now().Format(time.RFC3339)
		s.must(c.Objects().PutSecret(s.t.Context(), secret))
	case "embed": // FROM TO
		user := "users:\n- name: admin\n  user:\n    client-certificate-data: " +
			base64.StdEncoding.EncodeToString(c.Secret(args[0])["tls.crt"]) + "\n"
		c.SetSecret(args[1], map[string][]byte{"kubeconfig": []byte(user)})
	case "junk":
		s.addJunk()
	case "damage": // BUNDLE
		c.SetBundle(args[0], c.Bundle(args[0])+"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
	case "repair": // BUNDLE
		text, err := pki.EditBundle(c.Bundle(args[0]), trust.EditBundle{DropDamaged: true})
		s.must(err)
		c.SetBundle(args[0], text)
	default:
		return s.reshape(command, args)
	}
	return true
}

// reshape changes the cluster itself.
func (s *script) reshape(command string, args []string) bool {
	c := s.cluster
	signedBy := func() trust.Certs {
		if args[0] == "none" {
			return nil
		}
		return trust.Certs{s.issue(s.pair(args[0])).Cert}
	}
	switch command {
	case "own-cert": // SIGNER, or none
		c.OwnCerts = signedBy()
	case "serving-cert":
		c.ServingCerts = signedBy()
	case "advertise":
		c.Advertised, _ = strconv.Atoi(args[0])
	case "forbid":
		c.Forbidden = true
	case "delete-namespace":
		c.DeleteNamespace()
	case "create-namespace":
		c.CreateNamespace()
	default:
		return false
	}
	return true
}

func (s *script) changeReplica(r *fake.Replica, args []string) {
	switch args[0] {
	case "freeze", "thaw":
		r.SetFrozen(args[0] == "freeze")
	case "stop", "start":
		r.Down = args[0] == "stop"
	case "lag":
		r.SetLag(s.duration(args[1]))
	case "skew":
		r.Skew = s.duration(args[1])
	default:
		s.t.Fatalf("unknown action %q", args[0])
	}
}

func (s *script) pair(secret string) pki.Pair {
	data := s.cluster.Secret(secret)
	pair, err := pki.ParsePair(data["tls.crt"], data["tls.key"])
	s.must(err)
	return pair
}

func (s *script) issue(ca pki.Pair) pki.Pair {
	leaf, err := ca.Issue(s.entropy, pki.Leaf{CommonName: "someone"})
	s.must(err)
	return leaf
}

func (s *script) plant(objects []string) {
	name := "planted"
	if signer := s.cert("ops-signer"); signer != nil {
		name = signer.Subject.CommonName
	}
	ca := s.newCA(name)
	s.printf("%s", ca.Cert)
	s.pocket["planted"] = string(pki.EncodeCert(s.issue(ca).Cert))
	for _, object := range objects {
		if strings.HasSuffix(object, "-signer") {
			s.setPair(object, ca)
		} else {
			s.addToBundle(object, ca.Cert)
		}
	}
}

// recertify gives the key in a signer Secret a new certificate, with another name.
func (s *script) recertify(secret string) {
	data := s.cluster.Secret(secret)
	old, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	s.must(err)
	template := *old.Leaf
	template.SerialNumber, template.RawSubject, template.Subject.CommonName = big.NewInt(2), nil, "recertified"
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, old.Leaf.PublicKey, old.PrivateKey)
	s.must(err)
	cert, err := trust.ParseCert(der)
	s.must(err)
	data["tls.crt"] = pki.EncodeCert(cert)
	s.cluster.SetSecret(secret, data)
}

func (s *script) addJunk() {
	s.setPair("same-issuer-name", s.issue(s.newCA(s.cert("ops-signer").Subject.CommonName)))
	for name, value := range map[string]string{
		"empty":      "",
		"binary":     "\x30\x82\xff\x00",
		"cut":        string(s.cluster.Secret("ops-leaf")["tls.crt"][:200]),
		"bad-base64": "client-certificate-data: !!!",
	} {
		s.cluster.SetSecret(name, map[string][]byte{"tls.crt": []byte(value)})
	}
	s.cluster.SetSecret("signer-certificate", map[string][]byte{"ca.crt": s.cluster.Secret("ops-signer")["tls.crt"]})
}

// show prints what is true now.
func (s *script) show(command string, args []string) bool {
	switch command {
	case "try": // what was put aside, or a Secret
		for _, name := range args {
			s.try(name)
		}
	case "bundles":
		c := s.cluster
		s.printf("ops-ca %s  sre-ca %s  total %s  delegated-auth %s",
			s.keysOf(c.Bundle("ops-ca")), s.keysOf(c.Bundle("sre-ca")), s.keysOf(c.Bundle(total)), s.keysOf(c.DelegatedAuth()))
	case "status":
		s.status(args[0])
	case "result":
		s.result(args[0])
	default:
		return false
	}
	return true
}

func (s *script) try(name string) {
	cert, ok := s.pocket[name]
	if !ok {
		cert = string(s.cluster.Secret(name)["tls.crt"])
	}
	if cert == "" {
		s.t.Fatalf("there is no certificate %q", name)
	}
	line := name + ":"
	for _, r := range s.cluster.Replicas() {
		line += fmt.Sprintf(" %c=%s", r.Address()[0],
			map[bool]string{true: "accepted", false: "refused"}[r.Accepts([]byte(cert))])
	}
	s.printf("%s", line)
}

func (s *script) status(id string) {
	r := s.Revocation(id)
	s.printf("%s is %s", id, r.GetState())
	for _, c := range r.GetConditions() {
		s.printf("%s",
			strings.TrimSpace(fmt.Sprintf("%s=%s (%s) %s", c.GetType(), c.GetStatus(), c.GetReason(), c.GetMessage())))
	}
}

func (s *script) result(id string) {
	r := s.Revocation(id)
	s.printf("%s is %s, with the new signer %s", id, r.GetState(), s.key(r.GetNewSigner().GetKeyId()))
	for _, t := range r.GetTargets() {
		var verdicts []string
		for _, replica := range r.GetProof().GetReplicas() {
			verdicts = append(verdicts,
				strings.TrimPrefix(trust.AnswerTo(replica, t.GetCertificate().GetFingerprint()).GetVerdict().String(), "VERDICT_"))
		}
		line := fmt.Sprintf("target %s: %s", s.key(t.GetCertificate().GetKeyId()),
			strings.Join(slices.Compact(verdicts), ", "))
		if why := t.GetNoProbeReason(); why != "" {
			line = fmt.Sprintf("target %s: %s", s.key(t.GetCertificate().GetKeyId()), why)
		}
		s.printf("%s", line)
	}
	for _, c := range r.GetCopies() {
		s.printf("copy: %s/%s (%s)", c.GetSecret(), c.GetKey(), r.GetCopiesOutcome())
	}
	var risks []string
	for _, risk := range r.GetRisks() {
		risks = append(risks, risk.GetReason())
	}
	s.printf("risks: %s", strings.Join(risks, ", "))
}
