// Package accountfile reads and writes aws-account-operator's Account format.
package accountfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
)

const (
	group      = "aws.managed.openshift.io"
	apiVersion = group + "/v1alpha1"
)

// object leaves out the same empty fields as the operator does. Its keys are in kubectl's order.
type object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Annotations                map[string]string `json:"annotations,omitempty"`
		CreationTimestamp          string            `json:"creationTimestamp,omitempty"`
		DeletionGracePeriodSeconds *int64            `json:"deletionGracePeriodSeconds,omitempty"`
		DeletionTimestamp          string            `json:"deletionTimestamp,omitempty"`
		Finalizers                 []string          `json:"finalizers,omitempty"`
		Generation                 int64             `json:"generation,omitempty"`
		Labels                     map[string]string `json:"labels,omitempty"`
		Name                       string            `json:"name"`
		Namespace                  string            `json:"namespace,omitempty"`
		OwnerReferences            []owner           `json:"ownerReferences,omitempty"`
		ResourceVersion            string            `json:"resourceVersion,omitempty"`
		UID                        string            `json:"uid,omitempty"`
	} `json:"metadata"`
	Spec struct {
		AccountPool         string `json:"accountPool,omitempty"`
		AWSAccountID        string `json:"awsAccountID"`
		BYOC                bool   `json:"byoc,omitempty"`
		ClaimLink           string `json:"claimLink"`
		ClaimLinkNamespace  string `json:"claimLinkNamespace,omitempty"`
		GlobalServiceQuotas quotas `json:"globalServiceQuotas,omitempty"`
		IAMUserSecret       string `json:"iamUserSecret"`
		LegalEntity         struct {
			ID   string `json:"id"`
			Name string `json:"name"`
		} `json:"legalEntity"`
		ManualSTSMode         bool              `json:"manualSTSMode,omitempty"`
		RegionalServiceQuotas map[string]quotas `json:"regionalServiceQuotas,omitempty"`
	} `json:"spec"`
	Status struct {
		Claimed                  bool              `json:"claimed,omitempty"`
		Conditions               []condition       `json:"conditions,omitempty"`
		GlobalServiceQuotas      quotas            `json:"globalServiceQuotas,omitempty"`
		OptInRegions             map[string]optIn  `json:"optInRegions,omitempty"`
		RegionalServiceQuotas    map[string]quotas `json:"regionalServiceQuotas,omitempty"`
		Reused                   bool              `json:"reused,omitempty"`
		RotateConsoleCredentials bool              `json:"rotateConsoleCredentials,omitempty"`
		RotateCredentials        bool              `json:"rotateCredentials,omitempty"`
		State                    string            `json:"state,omitempty"`
		SupportCaseID            string            `json:"supportCaseID,omitempty"`
	} `json:"status"`
}

type owner struct {
	APIVersion         string `json:"apiVersion"`
	BlockOwnerDeletion *bool  `json:"blockOwnerDeletion,omitempty"`
	Controller         *bool  `json:"controller,omitempty"`
	Kind               string `json:"kind"`
	Name               string `json:"name"`
	UID                string `json:"uid"`
}

type condition struct {
	LastProbeTime      string `json:"lastProbeTime,omitempty"`
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
	Message            string `json:"message,omitempty"`
	Reason             string `json:"reason,omitempty"`
	Status             string `json:"status,omitempty"`
	Type               string `json:"type,omitempty"`
}

type optIn struct {
	Status string `json:"status"`
}

// quotas is keyed by quota code.
type quotas map[string]quota

type quota struct {
	Status string `json:"status"`
	Value  int64  `json:"value"`
}

func stamp(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339Nano)
}

func byRegion(list []*pb.Quota) (global quotas, regional map[string]quotas) {
	regional = map[string]quotas{}
	for _, q := range list {
		if regional[q.GetRegion()] == nil {
			regional[q.GetRegion()] = quotas{}
		}
		regional[q.GetRegion()][q.GetCode()] = quota{Status: q.GetStatus(), Value: q.GetValue()}
	}
	global = regional[""]
	delete(regional, "")
	return global, regional
}

func toObject(a *pb.Account) *object {
	o, up := &object{APIVersion: apiVersion, Kind: "Account"}, a.GetUpstream()
	meta, spec, status := &o.Metadata, &o.Spec, &o.Status

	meta.Name, meta.Namespace, meta.UID = a.GetId(), up.GetNamespace(), up.GetUid()
	meta.ResourceVersion, meta.Generation = up.GetResourceVersion(), up.GetGeneration()
	meta.Labels, meta.Annotations, meta.Finalizers = up.GetLabels(), up.GetAnnotations(), up.GetFinalizers()
	meta.CreationTimestamp, meta.DeletionTimestamp = stamp(up.GetCreationTime()), stamp(a.GetDeletionTime())
	meta.DeletionGracePeriodSeconds = up.DeletionGracePeriodSeconds
	if up.GetDigest() == "" && a.GetCreateTime() != nil {
		meta.CreationTimestamp = a.GetCreateTime().AsTime().Format(time.RFC3339)
	}
	if t := a.GetTenancy(); t.GetTagged() { // so that another Purser can tell this tenant from the next
		meta.Annotations = map[string]string{}
		maps.Copy(meta.Annotations, up.GetAnnotations())
		meta.Annotations[account.TagAnnotation] = t.GetTag()
	}
	for _, r := range up.GetOwners() {
		meta.OwnerReferences = append(meta.OwnerReferences,
			owner{r.GetApiVersion(), r.BlockOwnerDeletion, r.Controller, r.GetKind(), r.GetName(), r.GetUid()})
	}

	spec.AccountPool, spec.AWSAccountID, spec.IAMUserSecret = a.GetPool(), a.GetAwsAccountId(), up.GetIamUserSecret()
	spec.BYOC, spec.ManualSTSMode = a.GetByoc(), a.GetSts()
	spec.ClaimLink, spec.ClaimLinkNamespace = up.GetClaimLink(), up.GetClaimLinkNamespace()
	spec.LegalEntity.ID, spec.LegalEntity.Name = a.GetLegalEntity(), a.GetLegalEntityName()
	spec.GlobalServiceQuotas, spec.RegionalServiceQuotas = byRegion(a.GetWantedQuotas())

	status.State, status.Claimed = account.StateOfExport(a), up.GetClaimed()
	status.Reused, status.SupportCaseID = a.GetReused(), a.GetSupportCaseId()
	// The tenant has left. With the link, an import would treat the claim as live, and never finish the cleanup.
	if state := fsm.State(a.GetState()); state == account.Cleaning || state == account.Deleting {
		spec.ClaimLink, spec.ClaimLinkNamespace, status.Claimed = "", "", false
	}
	status.RotateCredentials, status.RotateConsoleCredentials = a.GetRotateCredentials(), a.GetRotateConsoleCredentials()
	status.GlobalServiceQuotas, status.RegionalServiceQuotas = byRegion(a.GetQuotas())
	status.OptInRegions = map[string]optIn{}
	for _, r := range a.GetOptInRegions() {
		status.OptInRegions[r.GetRegion()] = optIn{r.GetStatus()}
	}
	for _, c := range a.GetConditions() {
		probed, changed := stamp(c.GetLastProbeTime()), stamp(c.GetLastTransitionTime())
		status.Conditions = append(status.Conditions, condition{probed, changed, c.Message, c.Reason, c.Status, c.Type})
	}
	return o
}

// digest hashes an account's object, ignoring its resourceVersion.
func digest(a *pb.Account) string {
	o := toObject(a)
	o.Metadata.ResourceVersion = ""
	data, _ := json.Marshal(o) // it has only strings, numbers and booleans
	return account.Digest(string(data))
}

// Same reports whether an account from a file equals the existing account, either as imported or as it is now.
func Same(existing, read *pb.Account) bool {
	is := read.GetUpstream().GetDigest()
	return is == existing.GetUpstream().GetDigest() || is == digest(existing)
}

// Write writes the accounts as one List, in JSON.
func Write(w io.Writer, accounts iter.Seq[*pb.Account]) error {
	_, err := io.WriteString(w, `{"apiVersion":"v1","items":[`)
	separator := ""
	for a := range accounts {
		data, marshalErr := json.Marshal(toObject(a))
		if err = cmp.Or(err, marshalErr); err != nil {
			return err
		}
		_, err = fmt.Fprintf(w, "%s%s", separator, data)
		separator = ","
	}
	if err == nil {
		_, err = io.WriteString(w, `],"kind":"List","metadata":{"resourceVersion":""}}`)
	}
	return err
}
