package accountfile

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	maxObjectSize = 256 << 10
	// lastApplied is kubectl's copy of an earlier version of the object.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// readAccount refuses unknown fields, since an import would lose them.
func readAccount(v yamlread.Value) (*pb.Account, error) {
	up := &pb.UpstreamFields{State: new("")}
	a := &pb.Account{Upstream: up}
	if err := object(a).read(v); err != nil {
		return nil, err
	}
	if up.GetClaimLink() != "" {
		a.Claim = claimID(up.GetClaimLinkNamespace(), up.GetClaimLink())
	} else if up.GetClaimed() {
		a.Claim = a.GetId()
	}
	state, known := account.StateOfImport(up.GetState(), a.GetClaim() != "")
	a.State, a.IamUserId = string(state), up.GetLabels()[account.UserIDLabel]
	mayLackID := state == account.Requested || state == account.Creating || state == account.Failed
	switch {
	case a.GetId() == "":
		return nil, v.Errorf("metadata.name is required")
	case !v.Field("spec").Given():
		return nil, v.Errorf("spec is required; if the file was cut short, save it again")
	case !known:
		return nil, v.Field("status", "state").Errorf("%.60q is not a state of an Account", up.GetState())
	case a.GetAwsAccountId() == "" && (!mayLackID || account.Customer(a)):
		return nil, v.Errorf("spec.awsAccountID is required for an account that is %s, or a customer's", state)
	case !tagPattern().MatchString(up.GetAnnotations()[account.TagAnnotation]):
		tag := v.Field("metadata", "annotations", account.TagAnnotation)
		return nil, tag.Errorf("must be the value of the account's tag purser/claim")
	case proto.Size(a) > maxObjectSize:
		return nil, v.Errorf("the Account is larger than %d KiB, the limit for one object", maxObjectSize>>10)
	}
	up.Digest = digest(a)
	return a, nil
}

// object is the Account format. To be written, the account must not change after this call.
func object(a *pb.Account) fields {
	return fields{
		"apiVersion": bind(yamlread.Skip, apiVersion), "kind": bind(yamlread.Skip, "Account"),
		"metadata": metadata(a), "spec": spec(a), "status": status(a),
	}
}

func metadata(a *pb.Account) field {
	up, skip := a.GetUpstream(), bind(yamlread.Skip, "")
	return mapping(fields{
		"name":                       always(checked(&a.Id, checkName)),
		"namespace":                  checked(&up.Namespace, orEmpty(checkNamespace)),
		"uid":                        text(&up.Uid),
		"resourceVersion":            text(&up.ResourceVersion),
		"generation":                 count(&up.Generation),
		"creationTimestamp":          timestamp(&up.CreationTime),
		"deletionTimestamp":          timestamp(&a.DeletionTime),
		"deletionGracePeriodSeconds": optional(&up.DeletionGracePeriodSeconds, count),
		"labels":                     textsByKey(&up.Labels, checkLabel),
		"annotations":                textsByKey(&up.Annotations, nil),
		"finalizers":                 bind(yamlread.Texts(&up.Finalizers, nil), up.Finalizers),
		"ownerReferences": list(&up.Owners, func(o *pb.OwnerReference) fields {
			return fields{
				"apiVersion": always(text(&o.ApiVersion)), "kind": always(text(&o.Kind)),
				"name": always(text(&o.Name)), "uid": always(text(&o.Uid)),
				"controller": optional(&o.Controller, flag), "blockOwnerDeletion": optional(&o.BlockOwnerDeletion, flag),
			}
		}),
		// These fields mean something only to the API server that wrote them.
		"managedFields": skip, "selfLink": skip, "generateName": skip,
	})
}

func spec(a *pb.Account) field {
	up := a.GetUpstream()
	global, regional := quotas(&a.WantedQuotas)
	entity := fields{"id": always(text(&a.LegalEntity)), "name": always(text(&a.LegalEntityName))}
	return mapping(fields{
		"accountPool":           text(&a.Pool),
		"awsAccountID":          always(checked(&a.AwsAccountId, orEmpty(CheckAccountID))),
		"byoc":                  flag(&a.Byoc),
		"manualSTSMode":         flag(&a.Sts),
		"claimLink":             always(checked(&up.ClaimLink, orEmpty(checkLink))),
		"claimLinkNamespace":    checked(&up.ClaimLinkNamespace, orEmpty(checkNamespace)),
		"iamUserSecret":         always(checked(&up.IamUserSecret, orEmpty(checkName))),
		"legalEntity":           mapping(entity),
		"globalServiceQuotas":   global,
		"regionalServiceQuotas": regional,
	})
}

func status(a *pb.Account) field {
	up := a.GetUpstream()
	global, regional := quotas(&a.Quotas)
	return mapping(fields{
		"state":                    text(up.State),
		"claimed":                  flag(&up.Claimed),
		"reused":                   flag(&a.Reused),
		"rotateCredentials":        flag(&a.RotateCredentials),
		"rotateConsoleCredentials": flag(&a.RotateConsoleCredentials),
		"supportCaseID":            text(&a.SupportCaseId),
		"globalServiceQuotas":      global,
		"regionalServiceQuotas":    regional,
		"optInRegions":             optInRegions(&a.OptInRegions),
		"conditions": list(&a.Conditions, func(c *pb.Condition) fields {
			return fields{
				"type": text(&c.Type), "status": text(&c.Status), "reason": text(&c.Reason), "message": text(&c.Message),
				"lastProbeTime": timestamp(&c.LastProbeTime), "lastTransitionTime": timestamp(&c.LastTransitionTime),
			}
		}),
	})
}

// maxEntries is far above AWS's number of regions, and of quotas in one account.
const maxEntries = 1000

func perRegion(read func(region string, v yamlread.Value) error) yamlread.Reader {
	return func(v yamlread.Value) error {
		var regions int
		return v.Entries(func(region string, regionAt, item yamlread.Value) error {
			if problem := CheckRegion(region); problem != "" && region != account.AllRegions {
				return regionAt.Errorf("each key %s", problem)
			}
			if regions++; regions > maxEntries {
				return regionAt.Errorf("there are more than %d regions", maxEntries)
			}
			return read(region, item)
		})
	}
}

func optInRegions(into *[]*pb.RegionRequest) field {
	statuses := yamlread.OneOf(account.ToDo, account.RegionEnabling, account.RegionEnabled, account.ManualAction)
	of := func(r *pb.RegionRequest) fields {
		return fields{"status": always(checked(&r.Status, orEmpty(statuses)))}
	}
	written := map[string]fields{}
	for _, r := range *into {
		written[r.GetRegion()] = of(r)
	}
	return bind(perRegion(func(region string, v yamlread.Value) error {
		r := &pb.RegionRequest{Region: region}
		*into = append(*into, r)
		slices.SortFunc(*into, func(a, b *pb.RegionRequest) int { return cmp.Compare(a.Region, b.Region) })
		return of(r).read(v)
	}), written)
}

func quota(q *pb.Quota) fields {
	statuses := yamlread.OneOf(
		account.ToDo, account.QuotaInProgress, account.QuotaCompleted, account.QuotaDenied, account.ManualAction)
	return fields{"status": always(checked(&q.Status, orEmpty(statuses))), "value": always(count(&q.Value))}
}

// quotas binds one list to two fields: the global quotas by code, and the others by region and code.
func quotas(into *[]*pb.Quota) (global, regional field) {
	read := func(region string, v yamlread.Value) error {
		defer func() { account.SortQuotas(*into) }()
		return v.Entries(func(code string, codeAt, item yamlread.Value) error {
			q := &pb.Quota{Region: region, Code: code}
			if *into = append(*into, q); len(*into) > maxEntries {
				return codeAt.Errorf("there are more than %d quotas", maxEntries)
			}
			return quota(q).read(item)
		})
	}
	written := map[string]map[string]fields{}
	for _, q := range *into {
		if written[q.GetRegion()] == nil {
			written[q.GetRegion()] = map[string]fields{}
		}
		written[q.GetRegion()][q.GetCode()] = quota(q)
	}
	global = bind(func(v yamlread.Value) error { return read("", v) }, written[""])
	delete(written, "")
	return global, bind(perRegion(read), written)
}
