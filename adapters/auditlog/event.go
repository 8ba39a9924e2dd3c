package auditlog

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/purser/purser/fsm/words"
)

// event is the part of an audit.k8s.io/v1 Event that a trace needs. It has no field for a Secret's data or a token.
type event struct {
	AuditID          string    `json:"auditID"`
	Verb             string    `json:"verb"`
	RequestURI       string    `json:"requestURI"`
	Received         string    `json:"requestReceivedTimestamp"`
	Time             time.Time `json:"-"`
	User             user      `json:"user"`
	ImpersonatedUser *user     `json:"impersonatedUser"`
	SourceIPs        texts     `json:"sourceIPs"`
	ObjectRef        struct {
		APIGroup    string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
	ResponseStatus struct {
		Code json.Number `json:"code"` // a log shipper may have quoted it
	} `json:"responseStatus"`
	Annotations struct {
		// Issued is the credential id of the token that a request has made.
		Issued string `json:"authentication.kubernetes.io/issued-credential-id"`
	} `json:"annotations"`
	RequestObject  object `json:"requestObject"`
	ResponseObject object `json:"responseObject"`
}

type user struct {
	Username string `json:"username"`
	Groups   texts  `json:"groups"`
	Extra    struct {
		CredentialIDs texts `json:"authentication.kubernetes.io/credential-id"`
		PodNames      texts `json:"authentication.kubernetes.io/pod-name"`
	} `json:"extra"`
}

// texts is a list that is allocated once: one that grows to millions of items leaves five times as much garbage.
type texts []string

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// UnmarshalJSON skips what is of another type.
func (t *texts) UnmarshalJSON(list []byte) error {
	*t = make(texts, 0, bytes.Count(list, []byte(`"`))/2)
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(list), lenient...); list[0] == '['; {
		token, err := decoder.ReadToken()
		if err != nil {
			break // the end, since the line is valid
		}
		if token.Kind() == '"' && decoder.StackDepth() == 1 {
			*t = append(*t, token.String())
		}
	}
	return nil
}

// object is logged only at the levels Request and RequestResponse.
type object struct {
	Metadata struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Annotations  struct {
			ServiceAccount string `json:"kubernetes.io/service-account.name"`
		} `json:"annotations"`
	} `json:"metadata"`
	RoleRef  named    `json:"roleRef"`
	Subjects subjects `json:"subjects"`
	Spec     struct {
		Request []byte `json:"request"`
	} `json:"spec"`
}

type named struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (n named) String() string { return n.Kind + " " + n.Name }

// subjects keeps the first few and counts the rest, since a line has room for millions.
type subjects struct {
	first [5]named
	all   []struct{}
}

// UnmarshalJSON skips what is of another type, as it may be in a custom resource.
func (s *subjects) UnmarshalJSON(list []byte) error {
	_, _ = json.Unmarshal(list, &s.first), json.Unmarshal(list, &s.all)
	return nil
}

func (s *subjects) String() string {
	return words.FirstOf(s.first[:min(len(s.first), len(s.all))], len(s.all), ", ", named.String)
}

// The kinds of finding.
const (
	KindBinding  = "role binding"
	KindRole     = "role"
	KindToken    = "token"
	KindCSR      = "CSR"
	KindAccount  = "service account"
	KindWorkload = "workload"
	KindWebhook  = "webhook"
	KindExec     = "exec"
	KindSecret   = "Secret"
	KindOther    = "other change"
)

var kinds = map[string]string{
	"rolebindings": KindBinding, "clusterrolebindings": KindBinding, "roles": KindRole, "clusterroles": KindRole,
	"certificatesigningrequests": KindCSR, "serviceaccounts": KindAccount, "secrets": KindSecret,

	"pods": KindWorkload, "deployments": KindWorkload, "daemonsets": KindWorkload, "statefulsets": KindWorkload,
	"replicasets": KindWorkload, "replicationcontrollers": KindWorkload, "jobs": KindWorkload, "cronjobs": KindWorkload,

	"mutatingwebhookconfigurations": KindWebhook, "validatingwebhookconfigurations": KindWebhook,
	"mutatingadmissionpolicies": KindWebhook, "mutatingadmissionpolicybindings": KindWebhook,
	"validatingadmissionpolicies": KindWebhook, "validatingadmissionpolicybindings": KindWebhook,
	"apiservices": KindWebhook,
}

// received also reads a time that a log shipper has written with a space, or with no colon in its zone. It is zero
// for any other.
func (e *event) received() time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if t, err := time.Parse(layout, strings.Replace(e.Received, " ", "T", 1)); err == nil {
			if _, err := t.MarshalText(); err == nil { // Parse takes zones that cannot be printed as JSON
				return t
			}
		}
	}
	return time.Time{}
}

// status is 0 for a request that has no answer yet.
func (e *event) status() int64 {
	code, _ := e.ResponseStatus.Code.Float64() // a log shipper may have made it 201.0
	return int64(code)
}

func (e *event) writes() bool { return e.Verb == "create" || e.Verb == "update" || e.Verb == "patch" }

func (e *event) reads() bool { return e.Verb == "get" || e.Verb == "list" || e.Verb == "watch" }

// kind returns "" unless the request has succeeded, and what it made or read can outlive its credential.
func (e *event) kind() string {
	ref, code := e.ObjectRef, e.status()
	query := e.query()
	switch {
	case code != http.StatusSwitchingProtocols && code/100 != 2, ref.Resource == "":
		return ""
	case slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, ref.Subresource):
		return KindExec
	case ref.Resource == "secrets" && e.reads():
		return KindSecret
	case !e.writes() || strings.HasSuffix(ref.Resource, "reviews"):
		return ""
	case ref.Resource == "serviceaccounts" && ref.Subresource == "token":
		return KindToken
	case query.Has("dryRun"):
		return ""
	}
	return cmp.Or(kinds[ref.Resource], KindOther)
}

func (e *event) query() url.Values {
	_, text, _ := strings.Cut(e.RequestURI, "?")
	values, _ := url.ParseQuery(text) // it returns what it could read
	return values
}

// name is empty for a list, and for a generated name that the log lacks.
func (e *event) name() string { return cmp.Or(e.ObjectRef.Name, e.ResponseObject.Metadata.Name) }

func (e *event) object() string {
	ref, name := e.ObjectRef, e.name()
	if name == "" {
		name = e.RequestObject.Metadata.GenerateName + "*"
	}
	resource := strings.TrimSuffix(ref.Resource+"/"+ref.Subresource, "/")
	return resource + " " + strings.TrimPrefix(ref.Namespace+"/"+name, "/")
}

// requested returns the subject that a CSR asks for, or nil.
func (e *event) requested() *user {
	if block, _ := pem.Decode(e.RequestObject.Spec.Request); block != nil {
		if csr, err := x509.ParseCertificateRequest(block.Bytes); err == nil {
			return &user{Username: csr.Subject.CommonName, Groups: csr.Subject.Organization}
		}
	}
	return nil
}

// detail leaves an exec's arguments out, which may have a secret.
func (e *event) detail(kind string) string {
	switch made := e.RequestObject; {
	case kind == KindToken:
		return e.Annotations.Issued
	case kind == KindBinding && made.RoleRef.Name != "":
		return fmt.Sprintf("%s to %s", made.RoleRef, &made.Subjects)
	case kind == KindCSR && e.requested() != nil:
		return fmt.Sprintf("for user %s in groups %v", e.requested().Username, e.requested().Groups)
	}
	return ""
}
