// Package authz renders an API server's --authorization-config, and serves the webhook in it.
//
// The webhook always denies. The API server asks it only about requests that match a CEL expression, and denies those
// itself while the webhook is down. So nobody else depends on the agent.
//
// kube-apiserver ignores a bad file while it runs, and then fails to start. So the file is rendered from types, and
// each name becomes a CEL string of plain ASCII.
package authz

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/purser/purser/adapters/yamltree"
)

const (
	kind     = "AuthorizationConfiguration"
	apiGroup = "apiserver.config.k8s.io/"
	// ownPrefix starts the names of Purser's authorizers.
	ownPrefix = "purser-blocks-"
	// DefaultModes is what kubeadm gives --authorization-mode.
	DefaultModes = "Node,RBAC"
)

// File is an AuthorizationConfiguration.
type File struct {
	APIVersion  string       `json:"apiVersion"`
	Kind        string       `json:"kind"`
	Authorizers []authorizer `json:"authorizers"`
}

type authorizer struct {
	Type string `json:"type"`
	Name string `json:"name"`
	// Webhook stays as the cluster's owner has written it.
	Webhook json.RawMessage `json:"webhook,omitempty"`
}

type webhook struct {
	Timeout                                  string      `json:"timeout"`
	FailurePolicy                            string      `json:"failurePolicy"`
	SubjectAccessReviewVersion               string      `json:"subjectAccessReviewVersion"`
	MatchConditionSubjectAccessReviewVersion string      `json:"matchConditionSubjectAccessReviewVersion"`
	ConnectionInfo                           connection  `json:"connectionInfo"`
	MatchConditions                          []condition `json:"matchConditions"`
}

type connection struct {
	Type           string `json:"type"`
	KubeConfigFile string `json:"kubeConfigFile"`
}

type condition struct {
	Expression string `json:"expression"`
}

// FromModes returns the file that stands for a value of --authorization-mode. The other modes need further flags.
func FromModes(modes string) (*File, error) {
	f := &File{APIVersion: apiGroup + "v1", Kind: kind}
	for mode := range strings.SplitSeq(modes, ",") {
		if mode != "Node" && mode != "RBAC" {
			return nil, fmt.Errorf("the authorizer %.40q is neither Node nor RBAC: put the authorizers into an %s file",
				mode, kind)
		}
		f.Authorizers = append(f.Authorizers, authorizer{Type: mode, Name: strings.ToLower(mode)})
	}
	return f, f.check()
}

// Parse returns a file without Purser's authorizers, and the expressions of those.
func Parse(data []byte) (f *File, expressions []string, err error) {
	if err := yamltree.NodeFile.Check(data); err != nil {
		return nil, nil, err
	}
	if err := yaml.UnmarshalStrict(data, &f); err != nil {
		return nil, nil, err
	}
	if f == nil || f.Kind != kind ||
		!slices.Contains([]string{apiGroup + "v1", apiGroup + "v1beta1", apiGroup + "v1alpha1"}, f.APIVersion) {
		return nil, nil, errors.New("it is not an " + kind + " of " + apiGroup + "v1")
	}
	f.Authorizers = slices.DeleteFunc(f.Authorizers, func(a authorizer) bool {
		var hook webhook
		own := strings.HasPrefix(a.Name, ownPrefix)
		if own && json.Unmarshal(a.Webhook, &hook) == nil && len(hook.MatchConditions) == 1 {
			expressions = append(expressions, hook.MatchConditions[0].Expression)
		}
		return own
	})
	return f, expressions, f.check()
}

func (f *File) check() error {
	for i, a := range f.Authorizers {
		repeats := func(earlier authorizer) bool {
			return earlier.Name == a.Name || earlier.Type == a.Type && a.Webhook == nil
		}
		switch {
		case !slices.Contains([]string{"Node", "RBAC", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny"}, a.Type):
			return fmt.Errorf("authorizer %d has the unknown type %.40q", i+1, a.Type)
		case len(validation.IsDNS1123Subdomain(a.Name)) > 0 || slices.ContainsFunc(f.Authorizers[:i], repeats):
			return fmt.Errorf("authorizer %d has no valid name, or repeats a name or a type", i+1)
		case (a.Type == "Webhook") != (a.Webhook != nil):
			return fmt.Errorf("authorizer %d must have the field webhook if its type is Webhook, and only then", i+1)
		case a.Webhook != nil:
			if err := checkWebhook(a.Webhook); err != nil {
				return fmt.Errorf("the webhook of authorizer %d: %w", i+1, err)
			}
		}
	}
	if len(f.Authorizers) == 0 {
		return errors.New("it has no authorizer but Purser's, and would deny everyone")
	}
	return nil
}

// checkWebhook has kube-apiserver's rules, apart from those for CEL.
func checkWebhook(text json.RawMessage) error {
	const maxTimeout = 30 * time.Second
	var w struct {
		webhook
		AuthorizedTTL             metav1.Duration `json:"authorizedTTL"`
		UnauthorizedTTL           metav1.Duration `json:"unauthorizedTTL"`
		CacheAuthorizedRequests   bool            `json:"cacheAuthorizedRequests"`
		CacheUnauthorizedRequests bool            `json:"cacheUnauthorizedRequests"`
	}
	if strict, err := kjson.UnmarshalStrict(text, &w); err != nil || len(strict) > 0 {
		return errors.Join(append(strict, err)...)
	}
	timeout, _ := time.ParseDuration(w.Timeout)
	switch c := w.ConnectionInfo; {
	case timeout <= 0 || timeout > maxTimeout || w.AuthorizedTTL.Duration < 0 || w.UnauthorizedTTL.Duration < 0:
		return errors.New("timeout must be up to 30s, and no TTL may be negative")
	case w.FailurePolicy != "Deny" && w.FailurePolicy != "NoOpinion":
		return errors.New("failurePolicy must be Deny or NoOpinion")
	case w.SubjectAccessReviewVersion != "v1" && w.SubjectAccessReviewVersion != "v1beta1":
		return errors.New("subjectAccessReviewVersion must be v1 or v1beta1")
	case len(w.MatchConditions) > 0 && w.MatchConditionSubjectAccessReviewVersion != "v1":
		return errors.New("matchConditionSubjectAccessReviewVersion must be v1")
	case (c.Type != "KubeConfigFile" || !filepath.IsAbs(c.KubeConfigFile)) && c != connection{Type: "InClusterConfig"}:
		return errors.New("connectionInfo must have the type KubeConfigFile, and an absolute kubeConfigFile")
	}
	return nil
}

// Equal reports whether two files have the same authorizers. f may be nil.
func (f *File) Equal(other *File) bool { return reflect.DeepEqual(f, other) }

// Render puts an authorizer for each expression before those of f. An API server reads the webhook's kubeconfig only
// when this file changes, so the names have the webhook's id.
func (f *File) Render(expressions []string, kubeconfig, webhookID string) ([]byte, error) {
	rendered := File{APIVersion: f.APIVersion, Kind: f.Kind}
	for i, expression := range expressions {
		hook, err := json.Marshal(webhook{
			Timeout: "3s", FailurePolicy: "Deny", SubjectAccessReviewVersion: "v1",
			MatchConditionSubjectAccessReviewVersion: "v1",
			ConnectionInfo:                           connection{"KubeConfigFile", kubeconfig},
			MatchConditions:                          []condition{{expression}},
		})
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("%s%s-%d", ownPrefix, webhookID, i+1)
		rendered.Authorizers = append(rendered.Authorizers, authorizer{"Webhook", name, hook})
	}
	rendered.Authorizers = append(rendered.Authorizers, f.Authorizers...)
	return yaml.Marshal(rendered)
}
